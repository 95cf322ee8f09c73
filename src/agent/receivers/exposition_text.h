/* Reads Prometheus's text format, one line at a time and in place. */
#pragma once

#include "agent/metric/message.h"

enum exposition_text_line {
	EXPOSITION_SAMPLE,
	EXPOSITION_NOTHING, /* a comment, an empty line, or a value that is no finite number */
	EXPOSITION_BAD,
};

/* A sample's labels become tags, and its own timestamp is ignored. `out` points into `line`. */
enum exposition_text_line exposition_text_parse(char *line, int64_t time_ns, struct message *out);
