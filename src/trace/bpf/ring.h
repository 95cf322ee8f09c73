/*
 * Reads a BPF ring buffer.
 *
 * libbpf's reader stops at a record that is still being written. Its program may have been
 * preempted by the very thread that we want to explain, so this one goes on, and comes back to it
 * later.
 */
#pragma once

#include "base/util.h"

#define RING_UNFINISHED_LIMIT 16

struct ring_reader {
	size_t size;		  /* of the data; 0 if the ring is not mapped */
	uint64_t *consumer;	  /* the kernel may overwrite what lies before this position */
	const uint64_t *producer; /* the data follow on the next page */
	const char *data;
	uint64_t next, end; /* the next record, and the position of the last snapshot */
	uint64_t unfinished[RING_UNFINISHED_LIMIT];
	size_t unfinished_count;
};

/* `record` is aligned to 8 bytes, and is valid only during the call. */
typedef void ring_visitor(void *context, const void *record, size_t size);

/* Maps a new ring of `size` bytes. The descriptor may be closed afterwards. 0 or a negated errno.
 */
int ring_reader_map(struct ring_reader *ring, int fd, size_t size);
/* All of these accept a zeroed reader. */
void ring_reader_unmap(struct ring_reader *ring);
/* Fixes where the next drain ends. */
void ring_reader_snapshot(struct ring_reader *ring);
/* Visits the finished records up to the snapshot. False if too many unfinished ones stopped it. */
bool ring_reader_drain(struct ring_reader *ring, ring_visitor *visit, void *context);
