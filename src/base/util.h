/* Small tools that every module uses: scope-bound clean-up, arrays and bounded strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define TEXT_OF(macro) TEXT_AS_IS(macro)
#define TEXT_AS_IS(value) #value
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

/*
 * Points `item` at each of the first `count` elements. `array` may be NULL. `count` is read once,
 * before the loop.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FOR_EACH(item, array, count)                                                             \
	for (__typeof__((array)[0]) *item = (array), *item##_end = item ? item + (count) : item; \
	     item != item##_end; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* AUTO(thing_free) struct thing *t = ...; releases `t` when it leaves scope, unless MOVEd. */
#define AUTO(destructor) __attribute__((cleanup(destructor##_at_exit)))
#define DEFINE_AUTO(type, destructor)                                      \
	static inline void destructor##_at_exit(__typeof__(type) *pointer) \
	{                                                                  \
		if (*pointer)                                              \
			destructor(*pointer);                              \
	}
#define MOVE(pointer)                                   \
	({                                              \
		__typeof__(pointer) moved_ = (pointer); \
		(pointer) = NULL;                       \
		moved_;                                 \
	})
#define MOVE_FD(fd)                \
	({                         \
		int moved_ = (fd); \
		(fd) = -1;         \
		moved_;            \
	})

#define AUTO_FREE __attribute__((cleanup(free_pointer)))
static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

/* Closes the descriptor unless it is negative, and keeps errno. */
#define AUTO_CLOSE __attribute__((cleanup(close_fd)))
void close_fd(int *fd);
/* Closes every descriptor but those in `kept`, which is ascending. It is safe after fork. */
void close_fds_except(const int *kept, size_t count);

/*
 * Appends a zeroed element to a malloc'd array that grows only through this macro, and returns
 * it; NULL when memory ran out. The capacity follows from the count, so none is stored.
 */
#define ARRAY_PUSH(array, count) \
	((__typeof__(array))array_push((void **)&(array), &(count), sizeof(__typeof__(*(array)))))
void *array_push(void **array, size_t *count, size_t element_size);

/* qsort that accepts an empty array whose pointer is NULL. */
#define ARRAY_SORT(array, count, compare)                                     \
	do {                                                                  \
		if ((count) > 1)                                              \
			qsort((array), (count), sizeof(*(array)), (compare)); \
	} while (0)
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Copy or print into a char array, cutting what does not fit. */
#define STR_COPY(array, text) str_copy((array), sizeof(array), (text))
#define STR_FORMAT(array, ...) str_format((array), sizeof(array), __VA_ARGS__)
void str_copy(char *out, size_t size, const char *text);
PRINTF_LIKE(3, 4) void str_format(char *out, size_t size, const char *format, ...);

bool str_equal(const char *a, const char *b);
/* Returns what follows `prefix` in `text`, or NULL if the text does not start with it. */
const char *str_after(const char *text, const char *prefix);
/* Whether `word` is one of the blank-separated words of `list`. */
bool str_has_word(const char *list, const char *word);

/* A number from the kernel's generator, or from the clock while that is not yet seeded. */
uint64_t random_u64(void);

/* Reads decimal digits and moves `*cursor` past them. False if there are none, or too many. */
bool scan_u64(const char **cursor, uint64_t *out);
/* Reads the whole of `text` as a decimal number from `min` to `max`. */
bool parse_i64(const char *text, int64_t min, int64_t max, int64_t *out);
