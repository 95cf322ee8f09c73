/*
 * A growing byte string. A failed allocation is remembered, so a writer appends freely and checks
 * `failed` once. Start from `{ 0 }`.
 */
#pragma once

#include <stdarg.h>

#include "base/util.h"

struct buf {
	char *data; /* ends with a NUL that `length` does not count; NULL while empty */
	size_t length;
	size_t capacity;
	bool failed;
};

#define AUTO_BUF __attribute__((cleanup(buf_free)))
void buf_free(struct buf *buf);
void buf_clear(struct buf *buf);
/* Truncates the text to `length`, and clears `failed`. */
void buf_cut(struct buf *buf, size_t length);
/*
 * Empties `buf`, and hands its memory to `spare` for reuse. The memory is freed instead if `spare`
 * has some already, or if an earlier burst has made it far too large.
 */
void buf_retire(struct buf *buf, struct buf *spare);

/*
 * Makes room for `extra` more bytes and a NUL, and returns where they go, or NULL. The caller
 * writes there, and then calls buf_end_at.
 */
char *buf_reserve(struct buf *buf, size_t extra);
static inline void buf_end_at(struct buf *buf, char *end)
{
	*end = '\0';
	buf->length = end - buf->data;
}

void buf_add(struct buf *buf, const void *bytes, size_t length);
void buf_puts(struct buf *buf, const char *text);
/* Appends a decimal number. This is many times faster than printf with cold caches. */
void buf_add_u64(struct buf *buf, uint64_t value);
void buf_repeat(struct buf *buf, char byte, long count);
PRINTF_LIKE(2, 3) void buf_printf(struct buf *buf, const char *format, ...);
PRINTF_LIKE(2, 0) void buf_vprintf(struct buf *buf, const char *format, va_list args);

/* The text so far; never NULL. */
const char *buf_str(const struct buf *buf);
/* Hands the text over and empties the buffer. NULL if an allocation failed. */
char *buf_take(struct buf *buf);

/* Appends the rest of a file. -EFBIG if the buffer would pass `limit` bytes. */
int buf_read_fd(struct buf *buf, int fd, size_t limit);
/* Writes all of it, or returns a negated errno. */
int buf_write_fd(const struct buf *buf, int fd);
