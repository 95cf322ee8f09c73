/*
 * How errors travel. A function that can fail returns a negated errno, and words the failure in a
 * struct error: one line for a person, with what failed, why, and what to do. The text is built
 * where the facts are known, and printed once, by the command. Callers decide by the code, never by
 * the text. A function that fails leaves nothing for its caller to free.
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
/* For a failed system call: sets the text, followed by what `code` means. */
#define error_system(err, code, ...)              \
	({                                        \
		int code_ = (code);               \
		error_format((err), __VA_ARGS__); \
		error_explain((err), code_);      \
		code_ > 0 ? -code_ : -EIO;        \
	})
