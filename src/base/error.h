/*
 * An error is one line for a person: what failed, why, and what to do. It is built where the
 * facts are and printed once, at the top. Functions that can fail return a negated errno.
 */
#pragma once

#include <errno.h>

#include "base/util.h"

struct error {
	char text[512];
};

PRINTF_LIKE(2, 3) void error_format(struct error *err, const char *format, ...);
/* Puts "CONTEXT: " in front of the text. */
PRINTF_LIKE(2, 3) void error_prefix(struct error *err, const char *format, ...);
/* Adds ": " and the words for `code` to the text. */
void error_explain(struct error *err, int code);

/* These are macros so that the compiler and the analyzer see a negative result. */
#define error_set(err, code, ...) (error_format((err), __VA_ARGS__), -(code))
#define error_no_memory(err) error_set((err), ENOMEM, "out of memory")
#define error_wrap(err, rc, ...) (error_prefix((err), __VA_ARGS__), (rc))
/* For a failed system call: the text, then what `code` means. */
#define error_system(err, code, ...)              \
	({                                        \
		int code_ = (code);               \
		error_format((err), __VA_ARGS__); \
		error_explain((err), code_);      \
		code_ > 0 ? -code_ : -EIO;        \
	})
