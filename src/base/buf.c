/* Grows a byte string, formats into it, and moves it to and from descriptors. */
#include "base/buf.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

static void set_length(struct buf *buf, size_t length)
{
	buf->length = length;
	if (buf->data)
		buf->data[length] = '\0';
}

void buf_cut(struct buf *buf, size_t length)
{
	set_length(buf, length);
	buf->failed = false;
}

void buf_clear(struct buf *buf)
{
	buf_cut(buf, 0);
}

void buf_retire(struct buf *buf, struct buf *spare)
{
	if (spare->data || buf->capacity > MAX(64U << 10, 4 * buf->length))
		buf_free(buf);
	else
		*spare = *buf;
	*buf = (struct buf){ 0 };
}

char *buf_reserve(struct buf *buf, size_t extra)
{
	if (buf->failed)
		return NULL;
	if (!buf->data || buf->length + extra >= buf->capacity) {
		size_t capacity = MAX(buf->capacity * 2, buf->length + extra + 64);
		char *grown = memory_resize(buf->data, capacity, 1);

		if (!grown) {
			buf->failed = true;
			return NULL;
		}
		buf->data = grown;
		buf->capacity = capacity;
	}
	return buf->data + buf->length;
}

void buf_add(struct buf *buf, const void *bytes, size_t length)
{
	char *end = buf_reserve(buf, length);

	if (end) {
		memcpy(end, bytes, length);
		set_length(buf, buf->length + length);
	}
}

void buf_puts(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_add_u64(struct buf *buf, uint64_t value)
{
	char digits[20], *first = digits + sizeof(digits);

	do
		*--first = (char)('0' + value % 10);
	while (value /= 10);
	buf_add(buf, first, digits + sizeof(digits) - first);
}

void buf_repeat(struct buf *buf, char byte, long count)
{
	char *end = count > 0 ? buf_reserve(buf, count) : NULL;

	if (end) {
		memset(end, byte, count);
		set_length(buf, buf->length + count);
	}
}

void buf_vprintf(struct buf *buf, const char *format, va_list args)
{
	va_list again;

	va_copy(again, args);

	char *end = buf_reserve(buf, 0);
	size_t room = buf->capacity - buf->length;
	int length = end ? vsnprintf(end, room, format, args) : -1;
	if (length >= 0 && (size_t)length >= room) {
		end = buf_reserve(buf, length);
		length = end ? vsnprintf(end, (size_t)length + 1, format, again) : -1;
	}
	set_length(buf, buf->length + MAX(length, 0));
	va_end(again);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	buf_vprintf(buf, format, args);
	va_end(args);
}

const char *buf_str(const struct buf *buf)
{
	return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
	buf_add(buf, "", 0);

	char *text = buf->failed ? NULL : MOVE(buf->data);
	buf_free(buf);
	return text;
}

int buf_read_fd(struct buf *buf, int fd, size_t limit)
{
	for (;;) {
		char *end = buf_reserve(buf, 4096);
		if (!end)
			return -ENOMEM;

		ssize_t got = TEMP_FAILURE_RETRY(read(fd, end, buf->capacity - buf->length - 1));
		set_length(buf, buf->length + MAX(got, 0));
		if (got <= 0)
			return got < 0 ? -errno : 0;
		if (buf->length > limit)
			return -EFBIG;
	}
}

int buf_write_fd(const struct buf *buf, int fd)
{
	if (buf->failed)
		return -ENOMEM;
	for (size_t done = 0; done < buf->length;) {
		ssize_t wrote = write(fd, buf->data + done, buf->length - done);

		if (wrote >= 0)
			done += wrote;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}
