/* Measures noise without end on a thread of its own, and keeps running sums of each CPU. */
#pragma once

#include "run/run.h"

#define CONTINUOUS_BUCKETS 12
#define CONTINUOUS_SPIKES 32

/* Everything but the maximum counts from the meter's making, through every run. */
struct continuous_cpu {
	bool is_measured; /* in the time since the last reading */
	uint64_t runtime_ns, kind_ns[CAUSE_KINDS], buckets[CONTINUOUS_BUCKETS];
	uint64_t spikes, lost_events;
	uint64_t max_ns; /* since the last reading, a gap that goes on included */

	uint64_t run_runtime_ns, run_lost_events; /* how much of this run is in the sums */
};

struct continuous_spike {
	int cpu;
	uint64_t unix_ns, duration_ns;
	struct noise_link leader;
};

struct continuous_reading {
	struct continuous_cpu *cpus; /* for each CPU number */
	size_t cpu_count;
	struct continuous_spike spikes[CONTINUOUS_SPIKES]; /* the longest since the last reading */
	size_t spike_count;
	struct error remark; /* what keeps a CPU from being measured, or its causes unknown */
};

struct continuous_run;

extern const uint64_t continuous_bounds_ns[CONTINUOUS_BUCKETS];

/* NULL if memory ran out. */
struct continuous_run *continuous_new(uint64_t spike_ns);
/*
 * Ends a run that is under way, and starts one with this request, to which it adds its own
 * callbacks. It returns once the first sums are there.
 */
int continuous_start(struct continuous_run *continuous, const struct run_request *request,
		     struct error *err);
void continuous_stop(struct continuous_run *continuous);
/* False if the run has ended by itself, with the reason. */
bool continuous_is_running(struct continuous_run *continuous, struct error *why);
/* `out` starts zeroed or was read into before. Free its `cpus`. */
int continuous_read(struct continuous_run *continuous, struct continuous_reading *out);
/*
 * With a successor, the tracepoints stay switched on until that one has started, as switching them
 * interrupts every CPU.
 */
void continuous_free(struct continuous_run *continuous, bool has_successor);
