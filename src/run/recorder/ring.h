/* The latest gaps and events of one CPU, in fixed memory, and a result of just that stretch. */
#pragma once

#include "noise/trace/event.h"
#include "result/noise.h"

#define RECORDER_RING_GAPS 128
#define RECORDER_RING_EVENTS 256

/* Starts from calloc. Times count from the start of the run. */
struct recorder_ring {
	uint64_t origin_ns;
	uint64_t complete_from_ns; /* from then on, no gap is missing */
	struct noise_gap gaps[RECORDER_RING_GAPS];
	struct noise_recorded_event events[RECORDER_RING_EVENTS];
	uint64_t gap_count, event_count; /* ever */
};

/* False if memory ran out. */
bool recorder_ring_add_gap(struct recorder_ring *ring, const struct noise_gap *gap);
void recorder_ring_add_event(struct recorder_ring *ring, const struct noise_event *event);
/* The earliest start, from `from_ns` on, of a stretch that is whole and cuts no gap. */
uint64_t recorder_ring_start(const struct recorder_ring *ring, uint64_t from_ns);
/* Fills a CPU that is zeroed but for its names. Its times count from `base_ns`. */
int recorder_ring_to_result(const struct recorder_ring *ring, uint64_t base_ns, uint64_t from_ns,
			    uint64_t to_ns, struct noise_cpu *out);
void recorder_ring_free(struct recorder_ring *ring);
