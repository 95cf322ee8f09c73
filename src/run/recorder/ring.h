/* Keeps the latest gaps and events of one CPU in bounded memory, and makes results of them. */
#pragma once

#include "result/noise.h"
#include "trace/event.h"

#define RECORDER_RING_GAPS 128
#define RECORDER_RING_EVENTS 256

/* Allocate it with calloc. Times count from the start of the run. */
struct recorder_ring {
	uint64_t origin_ns;	   /* the start of the run, on the events' clock */
	uint64_t complete_from_ns; /* no gap after this time is missing */
	struct noise_gap gaps[RECORDER_RING_GAPS];
	struct noise_recorded_event events[RECORDER_RING_EVENTS];
	uint64_t gap_count, event_count; /* including those that were overwritten */
};

/* Returns 0 or -ENOMEM. */
int recorder_ring_add_gap(struct recorder_ring *ring, const struct noise_gap *gap);
/* Keeps only the types of event that a file shows. */
void recorder_ring_add_event(struct recorder_ring *ring, const struct trace_event *event);
/* Moves `from_ns` back to the start of a gap that it cuts, and forward past any lost gap. */
uint64_t recorder_ring_start(const struct recorder_ring *ring, uint64_t from_ns);
/*
 * Fills the numbers of `out`, which must be zero, from the stretch between `from_ns` and `to_ns`.
 * The times in `out` count from `base_ns`. Returns 0 or -ENOMEM.
 */
int recorder_ring_to_result(const struct recorder_ring *ring, uint64_t base_ns, uint64_t from_ns,
			    uint64_t to_ns, struct noise_cpu *out);
/* Accepts NULL. */
void recorder_ring_free(struct recorder_ring *ring);
