/* Writes whole lines to files and pipes. */
#include "base/lines.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"

static void remove_cut_line(int fd, off_t size_before, const char *lines, size_t length)
{
	struct stat file;

	if (fstat(fd, &file) < 0 || file.st_size <= size_before ||
	    (size_t)(file.st_size - size_before) > length)
		return;

	const char *last = memrchr(lines, '\n', file.st_size - size_before);
	off_t size = size_before + (last ? last + 1 - lines : 0);
	if (ftruncate(fd, size) == 0)
		lseek(fd, size, SEEK_SET);
}

static size_t piece_for_pipe(const char *lines, size_t length)
{
	if (length <= PIPE_BUF)
		return length;

	const char *last = memrchr(lines, '\n', PIPE_BUF);
	return last ? (size_t)(last + 1 - lines) : PIPE_BUF;
}

ssize_t lines_write_some(int fd, bool is_file, const char *lines, size_t length)
{
	struct stat before = { 0 };

	if (is_file)
		fstat(fd, &before);
	else
		length = piece_for_pipe(lines, length);

	int rc = buf_write_fd(&(struct buf){ .data = (char *)lines, .length = length }, fd);
	if (rc < 0 && is_file)
		remove_cut_line(fd, before.st_size, lines, length);
	return rc < 0 ? rc : (ssize_t)length;
}
