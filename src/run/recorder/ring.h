/* The latest gaps and events of one CPU, in fixed memory, and a result of just that stretch. */
#pragma once

#include "noise/trace/event.h"
#include "result/noise.h"

#define HISTORY_GAPS 128
#define HISTORY_EVENTS 256

/* Starts from calloc. Times count from the start of the run. */
struct history {
	uint64_t origin_ns;
	uint64_t whole_from_ns; /* from then on, no gap is missing */
	struct noise_gap gaps[HISTORY_GAPS];
	struct noise_moment events[HISTORY_EVENTS];
	uint64_t gap_count, event_count; /* ever */
};

/* False if memory ran out. */
bool history_add_gap(struct history *history, const struct noise_gap *gap);
void history_add_event(struct history *history, const struct noise_event *event);
/* The earliest start, from `from_ns` on, of a stretch that is whole and cuts no gap. */
uint64_t history_start(const struct history *history, uint64_t from_ns);
/* Fills a CPU that is zeroed but for its names. Its times count from `base_ns`. */
int history_tell(const struct history *history, uint64_t base_ns, uint64_t from_ns, uint64_t to_ns,
		 struct noise_cpu *out);
void history_free(struct history *history);
