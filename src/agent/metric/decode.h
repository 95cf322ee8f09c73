/* Reads InfluxDB line protocol in place. A bad line is counted and skipped. */
#pragma once

#include "agent/metric/encode.h"
#include "agent/metric/precision.h"
#include "base/buf.h"

#define LINE_LIMIT (64U << 10)

struct metric_decoder {
	char *at, *end;	      /* the text, which is modified; `*end` must be a NUL */
	int64_t precision_ns; /* 0: the coarsest of s, ms, us and ns that fits in 64 bits of ns */
	int64_t default_ns;   /* for a line without a time */
	size_t line_limit;    /* 0 for none */
	uint64_t ns_below;    /* where the precision is inferred, a smaller time counts as ns */

	uint64_t line; /* the number of the last line that was read, from 1 */
	uint64_t bad_count, first_bad_line;
	const char *first_fault;
};

/* The next good line, as a message that points into the text. False at the end. */
bool line_decode(struct metric_decoder *decoder, struct message *out);
/* Describes the first bad line, like "line 2: a field has no value (4 lines are bad)". */
void decoder_explain(const struct metric_decoder *decoder, char *out, size_t size);

/* Returns the end of the line at `at`, which line_encode wrote. A string may hold newlines. */
const char *line_skip(const char *at, const char *end);
/* Re-encodes such lines, whose precision is `from_ns`, in another format. */
void lines_convert(struct buf *lines, int64_t from_ns, const struct metric_line_format *format);
