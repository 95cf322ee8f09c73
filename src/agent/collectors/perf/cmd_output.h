/* Lines of `perf stat`, as JSON or separated by semicolons, tabs or commas, in any locale. */
#pragma once

#include "base/util.h"

struct perf_row {
	char stamp[32];	 /* of its interval; empty without -I */
	int cpu;	 /* -1 if it is not one CPU's */
	char event[256]; /* less a suffix like " [software]" */
	char unit[32];
	const char *absent; /* or NULL */
	double value;	    /* perf has scaled it already */
	uint64_t running_ns;
	double running; /* the share of the time */
};

enum perf_line {
	PERF_LINE_OTHER, /* a comment, a message or a derived figure */
	PERF_LINE_COUNT,
	PERF_LINE_AMBIGUOUS, /* commas both in numbers and between them */
};

/* `line` is changed. */
enum perf_line perf_row_parse(char *line, struct perf_row *out);
/*
 * Whether the row belongs to the event that the user `typed`. perf may print it with the PMU of one
 * kind of core, or of one instance of an uncore PMU.
 */
bool perf_row_is_of(const struct perf_row *row, const char *typed);
