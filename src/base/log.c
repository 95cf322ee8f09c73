#include "base/log.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

static int progress_width; /* of the progress line on screen; 0 if there is none */

void log_progress_clear(void)
{
	AUTO_BUF struct buf line = { 0 };

	if (!progress_width)
		return;
	buf_printf(&line, "\r%*s\r", progress_width, "");
	buf_write_fd(&line, STDERR_FILENO);
	progress_width = 0;
}

void log_line(const char *format, ...)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_BUF struct buf line = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	buf_puts(&line, "quietcore: ");
	text_add_printable(&line, buf_str(&text));
	buf_puts(&line, "\n");
	if (text.failed || line.failed) {
		static char words[] = "quietcore: out of memory\n";
		buf_write_fd(&(struct buf){ .data = words, .length = sizeof(words) - 1 },
			     STDERR_FILENO);
		return;
	}
	log_progress_clear();
	buf_write_fd(&line, STDERR_FILENO);
}

void log_progress(const char *format, ...)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_BUF struct buf line = { 0 };
	struct winsize size;
	va_list args;

	/* A job in the background must not scribble over the prompt. */
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	progress_width = size.ws_col > 8 ? MIN(size.ws_col - 1, 79) : 79;
	buf_puts(&line, "\r");
	text_add_cell(&line, buf_str(&text), progress_width);
	buf_write_fd(&line, STDERR_FILENO);
}
