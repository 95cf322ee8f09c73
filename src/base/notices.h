/*
 * Reports a lasting fault when it starts and when it has cleared, rather than in every round. A
 * round is one pass of the owner's periodic work. Start with the callback and its context.
 */
#pragma once

#include "base/util.h"

struct notices {
	void (*log_notice)(void *context, const char *text, bool has_cleared);
	void *context;
	struct notice {
		char *text;
		uint64_t round; /* in which it last held; UINT64_MAX if it never clears */
	} * active;
	size_t count;
	uint64_t round;
};

/*
 * Reports a fault that is detected again in each round. The text up to a tab identifies the fault,
 * so details that vary go after the tab.
 */
PRINTF_LIKE(2, 3) void notices_report(struct notices *notices, const char *format, ...);
/* Reports a fact once. It never clears. */
PRINTF_LIKE(2, 3) void notices_report_once(struct notices *notices, const char *format, ...);
/* Ends a round. A fault clears after ten rounds without it, so one that flaps is reported once. */
void notices_end_round(struct notices *notices);
void notices_free(struct notices *notices);
