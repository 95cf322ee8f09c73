/* A chunk is lines that are queued and spooled together. It is sent as one or more batches. */
#pragma once

#include "base/buf.h"

struct chunk {
	struct buf lines;
	uint64_t count;
	/* Unique across machines. Once the chunk's start is cut off, "+OFFSET" follows. */
	char id[56];
	int64_t row; /* in the spool; 0 if it is not spooled, -1 if its spool was damaged */
	size_t stored_bytes;

	struct chunk *next;
	uint64_t ticket, born_ns, due_ns;
	bool is_sealed; /* nothing may be added */
	size_t sent_bytes;
	uint64_t sent_count;
};

/* How many bytes have been cut off its start. */
size_t chunk_offset(const struct chunk *chunk);
/* Cuts off what has been sent. The batchs of the rest keep their ids. */
void chunk_trim(struct chunk *chunk);
/* Cuts off at most so many lines, and returns how many that was. */
uint64_t chunk_skip_lines(struct chunk *chunk, uint64_t most);
