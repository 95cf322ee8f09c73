/* Implements the small tools of util.h. */
#include "base/util.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static void close_fds_between(unsigned first, unsigned end)
{
	/* close_range came with Linux 5.9. */
	if (first >= end || syscall(SYS_close_range, first, end - 1, 0) == 0)
		return;

	long limit = MIN(sysconf(_SC_OPEN_MAX), 65536);
	for (long fd = first; fd < MIN(limit, end); fd++)
		close((int)fd);
}

void close_fds_except(const int *kept, size_t count)
{
	unsigned first = 0;

	FOR_EACH(fd, kept, count) {
		close_fds_between(first, *fd);
		first = *fd + 1;
	}
	close_fds_between(first, INT_MAX);
}

void *array_push(void **array, size_t *count, size_t element_size)
{
	/* The array is full when its count is 0 or a power of two. */
	if ((*count & (*count - 1)) == 0) {
		void *grown = memory_resize(*array, *count ? *count * 2 : 1, element_size);

		if (!grown)
			return NULL;
		*array = grown;
	}
	return memset((char *)*array + (*count)++ * element_size, 0, element_size);
}

void str_copy(char *out, size_t size, const char *text)
{
	size_t length = strnlen(text, size - 1);

	memmove(out, text, length);
	out[length] = '\0';
}

void str_format(char *out, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(out, size, format, args);
	va_end(args);
}

bool str_equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

const char *str_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool str_has_word(const char *list, const char *word)
{
	size_t length = strlen(word);

	if (!length)
		return false;
	for (const char *at = list; (at = strstr(at, word)); at++)
		if ((at == list || isspace((unsigned char)at[-1])) &&
		    (!at[length] || isspace((unsigned char)at[length])))
			return true;
	return false;
}

bool scan_u64(const char **cursor, uint64_t *out)
{
	const char *at = *cursor;
	uint64_t value = 0;

	for (; *at >= '0' && *at <= '9'; at++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *at - '0', &value))
			return false;
	if (at == *cursor)
		return false;
	*cursor = at;
	*out = value;
	return true;
}

bool parse_i64(const char *text, int64_t min, int64_t max, int64_t *out)
{
	bool negative = *text == '-';
	uint64_t magnitude;

	text += negative;
	if (!scan_u64(&text, &magnitude) || *text || magnitude > INT64_MAX)
		return false;

	int64_t value = negative ? -(int64_t)magnitude : (int64_t)magnitude;
	if (value < min || value > max)
		return false;
	*out = value;
	return true;
}

uint64_t random_u64(void)
{
	struct timespec now;
	uint64_t value;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value))
		return value;
	clock_gettime(CLOCK_REALTIME, &now);
	return ((uint64_t)now.tv_sec << 30 ^ now.tv_nsec) * 0x9e3779b97f4a7c15 ^ getpid();
}
