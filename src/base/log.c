/* Formats log lines, and writes them so that a stalled reader never holds up a measurement. */
#include "base/log.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/output.h"
#include "base/text.h"

#define WRITE_TIMEOUT_MS 100
/* Messages are still added to a full queue, up to this size. Later ones are dropped. */
#define UNREAD_LIMIT_BYTES (1U << 20)

static int nonblocking_fd = -1;
static enum log_level least_level = LOG_LEVEL_INFO;
static int log_fd = STDERR_FILENO;
static atomic_int progress_width; /* of the progress line on screen; 0 if there is none */
static atomic_ulong dropped_lines;

void log_progress_clear(void)
{
	AUTO_BUF struct buf line = { 0 };
	int width = atomic_exchange(&progress_width, 0);

	if (!width)
		return;
	buf_printf(&line, "\r%*s\r", width, "");
	output_write_transient(output_standard(STDERR_FILENO), &line);
}

static void report_dropped_lines(void)
{
	AUTO_BUF struct buf line = { 0 };
	unsigned long count = atomic_exchange(&dropped_lines, 0);

	if (!count)
		return;
	buf_printf(&line,
		   "quietcore: %lu messages were dropped here, because standard error was not "
		   "being read\n",
		   count);
	output_write(output_standard(STDERR_FILENO), &line);
}

/* A large result can fill the queue too, and the messages that follow it must not be lost. */
static void write_to_standard_error(const struct buf *line)
{
	static atomic_size_t unread_bytes;
	struct output *output = output_standard(STDERR_FILENO);

	if (!output_is_full(output))
		unread_bytes = 0;
	unread_bytes += line->length;
	if (atomic_load(&unread_bytes) > UNREAD_LIMIT_BYTES) {
		dropped_lines++;
		return;
	}
	report_dropped_lines();
	output_write(output, line);
}

static void write_to(int fd, const struct buf *line)
{
	if (fd == STDERR_FILENO)
		write_to_standard_error(line);
	else
		buf_write_fd(line, fd);
}

static void write_or_drop(const struct buf *line)
{
	static atomic_bool was_full;
	size_t length = MIN(line->length, PIPE_BUF);

	poll(&(struct pollfd){ nonblocking_fd, POLLOUT }, 1, was_full ? 0 : WRITE_TIMEOUT_MS);
	line->data[length - 1] = '\n';
	was_full = (nonblocking_fd == STDERR_FILENO
			    ? send(nonblocking_fd, line->data, length, MSG_DONTWAIT)
			    : write(nonblocking_fd, line->data, length)) < 0;
}

void log_never_block(void)
{
	struct stat stream = { 0 };

	/*
	 * A pipe or a terminal that is opened again has flags of its own, which affect nobody else.
	 */
	fstat(STDERR_FILENO, &stream);
	if (S_ISFIFO(stream.st_mode) || isatty(STDERR_FILENO))
		nonblocking_fd =
			open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
	else if (S_ISSOCK(stream.st_mode))
		nonblocking_fd = STDERR_FILENO;
}

PRINTF_LIKE(3, 0) static void write_line(int fd, const char *kind, const char *format, va_list args)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_BUF struct buf line = { 0 };
	time_t now = time(NULL);
	char stamp[32] = "";
	struct tm parts;

	if (fd != STDERR_FILENO && gmtime_r(&now, &parts))
		strftime(stamp, sizeof(stamp), "%FT%TZ ", &parts);
	buf_vprintf(&text, format, args);
	buf_printf(&line, "%squietcore: %s", stamp, kind);
	text_add_printable(&line, buf_str(&text));
	buf_puts(&line, "\n");
	if (text.failed || line.failed) {
		static char words[] = "quietcore: out of memory\n";
		write_to(fd, &(struct buf){ .data = words, .length = sizeof(words) - 1 });
		return;
	}
	log_progress_clear();
	if (fd == STDERR_FILENO && nonblocking_fd >= 0)
		write_or_drop(&line);
	else
		write_to(fd, &line);
}

void log_line(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_line(STDERR_FILENO, "", format, args);
	va_end(args);
}

bool log_finish(void)
{
	bool is_complete = true;
	struct error loss;

	report_dropped_lines();
	output_wait();
	while (output_take_error(&loss) < 0) {
		is_complete = false;
		log_line("%s", loss.text);
		output_wait();
	}
	return is_complete;
}

void log_keep_first(int *first_rc, struct error *first, int rc, const struct error *why)
{
	if (rc < 0 && *first_rc < 0) {
		log_line("%s", why->text);
	} else if (rc < 0) {
		*first_rc = rc;
		*first = *why;
	}
}

void log_set_level(enum log_level least)
{
	least_level = least;
}

int log_open(const char *path, struct error *err)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);

	if (fd < 0)
		return error_system(err, errno, "cannot write %s", path);
	log_fd = fd;
	return 0;
}

bool log_has_file(void)
{
	return log_fd != STDERR_FILENO;
}

bool log_shows(enum log_level level)
{
	return level >= least_level;
}

void log_at(enum log_level level, const char *format, ...)
{
	static const char *const kinds[] = { "debug: ", "", "warning: ", "error: ", "error: " };
	va_list args;

	va_start(args, format);
	if (log_shows(level))
		write_line(log_fd, kinds[level], format, args);
	va_end(args);
}

void log_progress(const char *format, ...)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_BUF struct buf line = { 0 };
	struct output *output = output_standard(STDERR_FILENO);
	struct winsize size;
	va_list args;

	/* A job in the background must not scribble over the prompt. */
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	if (!output_is_idle(output))
		return;
	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	progress_width = size.ws_col > 8 ? MIN(size.ws_col - 1, 79) : 79;
	buf_puts(&line, "\r");
	text_add_cell(&line, buf_str(&text), progress_width);
	output_write_transient(output, &line);
}
