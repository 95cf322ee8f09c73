/* The kernel's ring of perf records, read on our own schedule. */
#pragma once

#include <linux/perf_event.h>

#include "base/util.h"

struct perf_ring {
	struct perf_event_mmap_page *page; /* NULL while unmapped */
	size_t size;			   /* of the data, a power of two */
};

/* Room for any record that wraps around the end of its ring. */
struct perf_ring_copy {
	uint64_t words[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

/* Maps and touches `size` bytes, a page or more. -EPERM is the limit on locked memory. */
int perf_ring_map(struct perf_ring *ring, int fd, size_t size);
void perf_ring_unmap(struct perf_ring *ring);

/*
 * Passes each waiting record to `visit`, oldest first. Returns true if the ring was full, so that
 * records may be missing after the last one; the kernel tells how many only with the next record
 * that it writes.
 */
bool perf_ring_drain(struct perf_ring *ring,
		     void (*visit)(void *context, const struct perf_event_header *record),
		     void *context);

/* The oldest waiting record, or NULL. It is valid until perf_ring_take, and may be in `copy`. */
const struct perf_event_header *perf_ring_peek(const struct perf_ring *ring,
					       struct perf_ring_copy *copy);
/* Gives the space of that record back to the kernel. */
void perf_ring_take(struct perf_ring *ring, const struct perf_event_header *record);
