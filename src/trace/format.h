/* The layout of one trace event, from its format file, and reading a record by it. */
#pragma once

#include "host/tracefs.h"

#define TRACE_FORMAT_FIELDS 8

struct trace_field {
	unsigned offset, size; /* a size of 0 reads as 0, or as empty */
	bool is_signed;
	bool is_dynamic; /* the place holds the offset and size of the real data */
};

struct trace_format {
	int id;
	struct trace_field flags, pid; /* every event has these */
	struct trace_field fields[TRACE_FORMAT_FIELDS];
};

/* A record as the kernel wrote it. Reading outside it gives 0, or nothing. */
struct trace_data {
	const unsigned char *bytes;
	size_t size;
};

/* `names` ends at its first NULL. -ENOENT if the event or one of those fields is not there. */
int trace_format_read(const struct tracefs *tracefs, const char *system, const char *event,
		      const char *const names[TRACE_FORMAT_FIELDS], struct trace_format *out);

int trace_data_id(struct trace_data data);
uint64_t trace_data_number(struct trace_data data, const struct trace_field *field);
struct trace_data trace_data_array(struct trace_data data, const struct trace_field *field);
void trace_data_text(struct trace_data data, const struct trace_field *field, char *out,
		     size_t size);
