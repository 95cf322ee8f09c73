/* Messages on standard error, or in a log file. Control characters in them are escaped. */
#pragma once

#include "base/error.h"

enum log_level {
	LOG_LEVEL_DEBUG,
	LOG_LEVEL_INFO,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_ERROR,
	LOG_LEVEL_FATAL
};

/* Writes a line to standard error, even if a log file is open. */
PRINTF_LIKE(1, 2) void log_line(const char *format, ...);
/*
 * Ends a command's output: waits as output_wait does, and logs each loss of queued output that has
 * not been logged yet. False if there was one.
 */
bool log_finish(void);
/*
 * For steps that all run even if one fails. Stores the first failure in `first_rc` and `first` for
 * the caller to return, and logs the later ones.
 */
void log_keep_first(int *first_rc, struct error *first, int rc, const struct error *why);

/* The agent's log. Call these two first; then any thread may call log_at. */
void log_set_level(enum log_level least);
int log_open(const char *path, struct error *err);
/* From now on, drops a line if a pipe, a socket or a terminal has no room for it within 100 ms. */
void log_never_block(void);
bool log_has_file(void);
bool log_shows(enum log_level level);
PRINTF_LIKE(2, 3) void log_at(enum log_level level, const char *format, ...);

/* Rewrites one line in place, if standard error is a terminal with no output pending. */
PRINTF_LIKE(1, 2) void log_progress(const char *format, ...);
void log_progress_clear(void);
