/* Walks through a perf record, field by field. */

#include "trace/perf_record.h"

#include <assert.h>
#include <string.h>

struct cursor {
	const unsigned char *at;
	size_t left;
	uint64_t sample_type;
	bool is_short; /* a field did not fit in the record */
};

static inline struct cursor cursor_of(const struct perf_event_header *header, uint64_t sample_type)
{
	size_t size = MAX(header->size, sizeof(*header));

	return (struct cursor){ (const void *)(header + 1), size - sizeof(*header), sample_type };
}

/* Returns the next `size` bytes, or NULL if the record ends before them. */
static inline const void *take(struct cursor *cursor, size_t size)
{
	const unsigned char *bytes = cursor->at;

	if (size > cursor->left) {
		cursor->is_short = true;
		return NULL;
	}
	cursor->at += size;
	cursor->left -= size;
	return bytes;
}

static inline void read_value(struct cursor *cursor, void *out, size_t size)
{
	const void *bytes = take(cursor, size);

	if (bytes)
		memcpy(out, bytes, size);
}

/* Reads a field of 8 bytes, if the layout has it. */
static inline void read_field(struct cursor *cursor, uint64_t field, uint64_t *out)
{
	if (cursor->sample_type & field)
		read_value(cursor, out, sizeof(*out));
}

static inline void skip_field(struct cursor *cursor, uint64_t field)
{
	if (cursor->sample_type & field)
		take(cursor, sizeof(uint64_t));
}

static inline void read_thread(struct cursor *cursor, struct perf_record *record)
{
	if (!(cursor->sample_type & PERF_SAMPLE_TID))
		return;
	read_value(cursor, &record->pid, sizeof(uint32_t));
	read_value(cursor, &record->tid, sizeof(uint32_t));
}

static inline void read_callchain(struct cursor *cursor, struct perf_record *record)
{
	uint64_t length = 0;

	if (!(cursor->sample_type & PERF_SAMPLE_CALLCHAIN))
		return;
	read_value(cursor, &length, sizeof(length));
	/* No record is this long, and the bound keeps the product from overflowing. */
	record->callchain_length = MIN(length, UINT16_MAX);
	record->callchain = take(cursor, record->callchain_length * sizeof(uint64_t));
}

static inline void read_raw(struct cursor *cursor, struct perf_record *record)
{
	uint32_t size = 0;

	if (!(cursor->sample_type & PERF_SAMPLE_RAW))
		return;
	read_value(cursor, &size, sizeof(size));
	record->raw = (struct trace_data){ take(cursor, size), size };
}

bool perf_record_parse_sample(const struct perf_event_header *header, uint64_t sample_type,
			      struct perf_record *out)
{
	struct cursor cursor = cursor_of(header, sample_type);
	struct perf_record record = { 0 };

	/* The size of that field depends on the event's read_format. */
	assert(!(sample_type & PERF_SAMPLE_READ));
	read_field(&cursor, PERF_SAMPLE_IDENTIFIER, &record.id);
	skip_field(&cursor, PERF_SAMPLE_IP);
	read_thread(&cursor, &record);
	read_field(&cursor, PERF_SAMPLE_TIME, &record.time_ns);
	skip_field(&cursor, PERF_SAMPLE_ADDR);
	read_field(&cursor, PERF_SAMPLE_ID, &record.id);
	skip_field(&cursor, PERF_SAMPLE_STREAM_ID);
	skip_field(&cursor, PERF_SAMPLE_CPU);
	skip_field(&cursor, PERF_SAMPLE_PERIOD);
	read_callchain(&cursor, &record);
	read_raw(&cursor, &record);
	if (cursor.is_short)
		return false;
	*out = record;
	return true;
}

bool perf_record_parse_lost(const struct perf_event_header *header, uint64_t sample_type,
			    struct perf_record *out)
{
	struct cursor cursor = cursor_of(header, sample_type);
	struct perf_record record = { 0 };

	read_value(&cursor, &record.id, sizeof(record.id));
	read_value(&cursor, &record.lost, sizeof(record.lost));
	/* The trailer that sample_id_all adds starts with these two, in any layout. */
	read_thread(&cursor, &record);
	read_field(&cursor, PERF_SAMPLE_TIME, &record.time_ns);
	if (cursor.is_short)
		return false;
	*out = record;
	return true;
}
