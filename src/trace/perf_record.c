/* Walks through a perf record, field by field. */

#include "trace/perf_record.h"

#include <assert.h>
#include <string.h>

#define SUPPORTED_FIELDS                                                                        \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |         \
	 PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |          \
	 PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER | \
	 PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CGROUP)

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

static inline void read_user_registers(struct cursor *cursor, uint64_t mask,
				       struct perf_record *record)
{
	read_field(cursor, PERF_SAMPLE_REGS_USER, &record->user_abi);
	if (record->user_abi != PERF_SAMPLE_REGS_ABI_NONE)
		record->user_registers =
			take(cursor, __builtin_popcountll(mask) * sizeof(uint64_t));
}

/* The room for the copy comes first, and then how much of it was filled. */
static inline void read_user_stack(struct cursor *cursor, struct perf_record *record)
{
	uint64_t room = 0, filled = 0;

	read_field(cursor, PERF_SAMPLE_STACK_USER, &room);
	if (!room)
		return;

	const void *bytes = take(cursor, room);
	read_value(cursor, &filled, sizeof(filled));
	record->user_stack = (struct trace_data){ bytes, MIN(filled, room) };
}

bool perf_record_parse_sample(const struct perf_event_header *header, uint64_t sample_type,
			      uint64_t register_mask, struct perf_record *out)
{
	struct cursor cursor = cursor_of(header, sample_type);
	struct perf_record record = { 0 };

	assert(!(sample_type & ~SUPPORTED_FIELDS));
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
	read_user_registers(&cursor, register_mask, &record);
	read_user_stack(&cursor, &record);
	read_field(&cursor, PERF_SAMPLE_CGROUP, &record.cgroup_id);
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

bool perf_record_parse_cgroup(const struct perf_event_header *header, struct perf_record *out)
{
	struct cursor cursor = cursor_of(header, 0);
	struct perf_record record = { 0 };

	read_value(&cursor, &record.cgroup_id, sizeof(record.cgroup_id));
	if (cursor.is_short || !memchr(cursor.at, '\0', cursor.left))
		return false;
	record.cgroup_path = (const char *)cursor.at;
	*out = record;
	return true;
}
