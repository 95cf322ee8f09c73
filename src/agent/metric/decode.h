/* Reads InfluxDB line protocol in place. A bad line costs only itself. */
#pragma once

#include "agent/metric/encode.h"
#include "agent/metric/precision.h"
#include "base/buf.h"

#define LINE_LIMIT (64U << 10)

struct metric_decoder {
	char *at, *end;	      /* the text, which is changed; `*end` must be a NUL */
	int64_t precision_ns; /* 0: the coarsest of s, ms, us and ns that fits in 64 bits of ns */
	int64_t default_ns;   /* for a line without a time */
	size_t line_limit;    /* 0 for none */
	uint64_t ns_below;    /* where the precision is inferred, a smaller time counts as ns */

	uint64_t line; /* the number of the last one read, from 1 */
	uint64_t bad_count, first_bad_line;
	const char *first_fault;
};

/* The next good line, as a message that points into the text. False at the end. */
bool line_decode(struct metric_decoder *decoder, struct message *out);
/* "line 2: a field has no value (and 3 more lines are bad)" */
void decoder_explain(const struct metric_decoder *decoder, char *out, size_t size);

/* For text that we have encoded: the end of the line at `at`, past any newline within a string. */
const char *line_skip(const char *at, const char *end);
/* Writes such text again, from one precision into another format. It is changed. */
void lines_convert(struct buf *lines, int64_t from_ns, const struct metric_line_format *format);
