/* Walks the entries of ".eh_frame" and their instructions, as the LSB and DWARF lay them out. */
#include "trace/stacks/eh_frame.h"

#include <string.h>

#define ENTRY_LIMIT (256U << 10)
#define EXPRESSION_LIMIT 512
#define REGISTER_LIMIT 128
#define NESTING_LIMIT 32

enum {
	REMEMBER_STATE = 0x0a,
	RESTORE_STATE = 0x0b,
	WITH_OFFSET = 2
};

/* r is a register, n a LEB128 number, b an expression, and a digit so many bytes. */
static const char *const operands[0x40] = {
	[0x00] = "",   [0x02] = "1",  [0x03] = "2",  [0x04] = "4",  [0x05] = "rn",
	[0x06] = "r",  [0x07] = "r",  [0x08] = "r",  [0x09] = "rr", [0x0a] = "",
	[0x0b] = "",   [0x0c] = "rn", [0x0d] = "r",  [0x0e] = "n",  [0x0f] = "b",
	[0x10] = "rb", [0x11] = "rn", [0x12] = "rn", [0x13] = "n",  [0x14] = "rn",
	[0x15] = "rn", [0x16] = "rb", [0x2d] = "",   [0x2e] = "n",  [0x2f] = "rn",
};

/* The one layout of an index that linkers write: all in 4 bytes, and relative. */
static const uint8_t index_format[] = { 1, 0x1b, 0x03, 0x3b };

struct index_header {
	uint8_t format[4];
	int32_t frames; /* from this field */
	uint32_t count;
};

struct index_row {
	int32_t function, entry; /* from the index's start */
};

struct cursor {
	const uint8_t *at, *end;
	bool has_failed;
};

/* What a common entry says about the layout of the functions' entries. */
struct common {
	size_t address_size;
	bool has_data;
};

static void skip(struct cursor *cursor, uint64_t size)
{
	if (size > (size_t)(cursor->end - cursor->at))
		cursor->has_failed = true;
	cursor->at = cursor->has_failed ? cursor->end : cursor->at + size;
}

static uint32_t take(struct cursor *cursor, size_t size)
{
	const uint8_t *bytes = cursor->at;
	uint32_t value = 0;

	skip(cursor, size);
	if (!cursor->has_failed)
		memcpy(&value, bytes, size);
	return value;
}

static uint64_t take_number(struct cursor *cursor)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64; shift += 7) {
		uint64_t byte = take(cursor, 1);

		value |= (byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	cursor->has_failed = true;
	return 0;
}

/* Moves past a part of `size` bytes, and returns a cursor over that part. */
static struct cursor take_part(struct cursor *cursor, uint64_t size)
{
	const uint8_t *start = cursor->at;

	skip(cursor, size);
	return (struct cursor){ start, cursor->at, cursor->has_failed };
}

/* Reads how a pointer is encoded, and returns its size. Only absolute and relative ones pass. */
static size_t take_pointer_size(struct cursor *cursor)
{
	static const uint8_t sizes[16] = { [0] = 8, [3] = 4, [4] = 8, [0xb] = 4, [0xc] = 8 };
	uint32_t encoding = take(cursor, 1);

	if (encoding & 0x60 || !sizes[encoding & 0xf])
		cursor->has_failed = true;
	return sizes[encoding & 0xf];
}

static bool take_augmentation(struct cursor *data, const char *letters, struct common *out)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			out->address_size = take_pointer_size(data);
		else if (*letters == 'P')
			skip(data, take_pointer_size(data));
		else if (*letters == 'L')
			skip(data, 1);
		else if (*letters != 'S' && *letters != 'B')
			return false;
	}
	return !data->has_failed && data->at == data->end;
}

/* Leaves the cursor at the entry's instructions. */
static bool take_common(struct cursor *entry, struct common *out)
{
	uint32_t version = take(entry, 1);
	const char *letters = (const char *)entry->at;
	size_t letter_count = strnlen(letters, MIN(entry->end - entry->at, 8));

	skip(entry, letter_count);
	if ((version != 1 && version != 3) || take(entry, 1) != 0 || entry->has_failed)
		return false;
	take_number(entry);
	take_number(entry);
	if (take(entry, 1) >= REGISTER_LIMIT)
		return false;

	*out = (struct common){ .address_size = 8, .has_data = letters[0] == 'z' };
	if (!out->has_data)
		return !letter_count;

	struct cursor data = take_part(entry, take_number(entry));
	return take_augmentation(&data, letters + 1, out);
}

static void skip_expression(struct cursor *cursor)
{
	uint64_t size = take_number(cursor);

	cursor->has_failed |= size > EXPRESSION_LIMIT;
	skip(cursor, size);
}

static bool take_operands(struct cursor *cursor, const char *kinds)
{
	for (; *kinds; kinds++) {
		if (*kinds == 'r')
			cursor->has_failed |= take_number(cursor) >= REGISTER_LIMIT;
		else if (*kinds == 'n')
			take_number(cursor);
		else if (*kinds == 'b')
			skip_expression(cursor);
		else
			skip(cursor, *kinds - '0');
	}
	return !cursor->has_failed;
}

static bool vet_instructions(struct cursor *entry)
{
	int nesting = 0;

	while (entry->at < entry->end) {
		uint32_t code = take(entry, 1);
		/* The upper two bits make an instruction that has its first operand in the rest. */
		const char *kinds = code >> 6 == WITH_OFFSET ? "n"
				    : code >> 6		     ? ""
							     : operands[code];

		nesting += (code == REMEMBER_STATE) - (code == RESTORE_STATE);
		if (!kinds || nesting < 0 || nesting > NESTING_LIMIT ||
		    !take_operands(entry, kinds))
			return false;
	}
	return !entry->has_failed;
}

static struct cursor entry_at(const struct buf *frames, size_t offset)
{
	const uint8_t *bytes = (const uint8_t *)frames->data;
	struct cursor rest = { bytes + offset, bytes + frames->length };

	return take_part(&rest, take(&rest, 4));
}

static bool is_marked(const uint8_t *starts, size_t offset)
{
	return starts[offset / 8] & 1 << offset % 8;
}

static bool vet_entry(const struct buf *frames, size_t offset, const uint8_t *starts)
{
	struct cursor entry = entry_at(frames, offset);
	uint32_t distance = take(&entry, 4); /* back to the common entry; 0 in that itself */
	struct common common;

	if (entry.has_failed || entry.end - entry.at > ENTRY_LIMIT)
		return false;
	if (!distance)
		return take_common(&entry, &common) && vet_instructions(&entry);
	if (distance > offset + 4 || !is_marked(starts, offset + 4 - distance))
		return false;

	struct cursor shared = entry_at(frames, offset + 4 - distance);
	if (take(&shared, 4) != 0 || !take_common(&shared, &common))
		return false;
	skip(&entry, 2 * common.address_size);
	if (common.has_data)
		skip(&entry, take_number(&entry));
	return vet_instructions(&entry);
}

static const struct index_row *rows_of(const struct eh_frame_section *index)
{
	return (const void *)(index->bytes.data + sizeof(struct index_header));
}

static bool vet_index(const struct eh_frame_section *frames, const struct eh_frame_section *index,
		      const uint8_t *starts)
{
	const struct index_header *header = (const void *)index->bytes.data;

	if (index->bytes.length < sizeof(*header) ||
	    memcmp(header->format, index_format, sizeof(index_format)) != 0 ||
	    index->address + sizeof(header->format) + header->frames != frames->address ||
	    !header->count ||
	    header->count > (index->bytes.length - sizeof(*header)) / sizeof(struct index_row))
		return false;
	FOR_EACH(row, rows_of(index), header->count) {
		uint64_t offset = index->address + row->entry - frames->address;

		if (offset >= frames->bytes.length || !is_marked(starts, offset))
			return false;
	}
	return true;
}

bool eh_frame_vet(struct eh_frame_section *frames, struct eh_frame_section *index)
{
	AUTO_FREE uint8_t *starts = calloc(frames->bytes.length / 8 + 1, 1);
	size_t offset = 0;

	if (!starts)
		return false;
	while (offset < frames->bytes.length) {
		struct cursor entry = entry_at(&frames->bytes, offset);

		if (entry.at == entry.end && !entry.has_failed)
			break;
		if (!vet_entry(&frames->bytes, offset, starts))
			return false;
		starts[offset / 8] |= 1 << offset % 8;
		offset = (const char *)entry.end - frames->bytes.data;
	}
	buf_cut(&frames->bytes, offset);
	if (!vet_index(frames, index, starts))
		buf_free(&index->bytes);
	return true;
}

uint64_t eh_frame_function_start(const struct eh_frame_section *index, uint64_t address)
{
	if (!index->bytes.length)
		return address;

	const struct index_row *rows = rows_of(index);
	size_t low = 0, high = ((const struct index_header *)index->bytes.data)->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (index->address + rows[middle].function <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? index->address + rows[low - 1].function : address;
}
