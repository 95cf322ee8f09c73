/* Cuts delivered lines off a chunk, and records the offset in its id. */

#include "agent/delivery/chunk.h"

#include <string.h>

#include "agent/metric/decode.h"

size_t chunk_offset(const struct chunk *chunk)
{
	const char *plus = strchr(chunk->id, '+');

	return plus ? strtoull(plus + 1, NULL, 16) : 0;
}

void chunk_trim(struct chunk *chunk)
{
	size_t sent = chunk->sent_bytes, offset = chunk_offset(chunk) + sent;
	size_t id_length = strcspn(chunk->id, "+");

	if (!sent)
		return;
	memmove(chunk->lines.data, chunk->lines.data + sent, chunk->lines.length - sent);
	buf_cut(&chunk->lines, chunk->lines.length - sent);
	str_format(chunk->id + id_length, sizeof(chunk->id) - id_length, "+%zx", offset);
	chunk->count -= chunk->sent_count;
	chunk->sent_bytes = chunk->sent_count = 0;
}

uint64_t chunk_skip_lines(struct chunk *chunk, uint64_t most)
{
	const char *start = buf_str(&chunk->lines), *end = start + chunk->lines.length, *at = start;
	uint64_t count = MIN(most, chunk->count);

	for (uint64_t i = 0; i < count && at < end; i++)
		at = line_skip(at, end);
	chunk->sent_bytes = at - start;
	chunk_trim(chunk);
	chunk->count -= count;
	return count;
}
