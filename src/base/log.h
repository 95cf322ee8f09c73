/* Lines on standard error. What they quote is made printable. */
#pragma once

#include "base/util.h"

PRINTF_LIKE(1, 2) void log_line(const char *format, ...);

/* Rewrites one line in place where standard error is a terminal; does nothing elsewhere. */
PRINTF_LIKE(1, 2) void log_progress(const char *format, ...);
void log_progress_clear(void);
