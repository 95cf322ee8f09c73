/* Writes messages as InfluxDB line protocol. */
#pragma once

#include "agent/metric/message.h"
#include "base/buf.h"

struct metric_line_format {
	int64_t precision_ns; /* the unit of the time, which is truncated */
	bool has_no_uints;    /* they become ints, or floats if they are too large */
};

/*
 * Appends one line and returns NULL, or appends nothing and returns the reason. A tag without a
 * value is left out. In names, keys and tags, control characters and stray bytes become \xNN and a
 * last backslash is dropped, as the protocol has no way to write them.
 */
const char *line_encode(struct buf *out, const struct message *message,
			const struct metric_line_format *format);

/* A field's value as plain text, which lasts as long as the message. */
const char *field_text(struct message *message, const struct message_field *field);
