/* Measures noise without end on a thread of its own, and keeps running sums of each CPU. */
#pragma once

#include "run/run.h"

#define METER_BUCKETS 12
#define METER_SPIKES 32

/* Everything but the maximum counts from the meter's making, through every run. */
struct meter_cpu {
	bool is_measured; /* in the time since the last reading */
	uint64_t runtime_ns, kind_ns[CAUSE_KINDS], buckets[METER_BUCKETS];
	uint64_t spikes, lost_events;
	uint64_t max_ns; /* since the last reading, a gap that goes on included */

	uint64_t run_runtime_ns, run_lost_events; /* how much of this run is in the sums */
};

struct meter_spike {
	int cpu;
	uint64_t unix_ns, duration_ns;
	struct noise_link leader;
};

struct meter_reading {
	struct meter_cpu *cpus; /* for each CPU number */
	size_t cpu_count;
	struct meter_spike spikes[METER_SPIKES]; /* the longest since the last reading */
	size_t spike_count;
	struct error remark; /* what keeps a CPU from being measured, or its causes unknown */
};

struct meter;

extern const uint64_t meter_bounds_ns[METER_BUCKETS];

/* NULL if memory ran out. */
struct meter *meter_new(uint64_t spike_ns);
/*
 * Ends a run that is under way, and starts one with this request, to which it adds its own
 * callbacks. It returns once the first sums are there.
 */
int meter_start(struct meter *meter, const struct measure_request *request, struct error *err);
void meter_stop(struct meter *meter);
/* False if the run has ended by itself, with the reason. */
bool meter_is_running(struct meter *meter, struct error *why);
/* `out` starts zeroed or was read into before. Free its `cpus`. */
int meter_read(struct meter *meter, struct meter_reading *out);
/*
 * With a successor, the tracepoints stay switched on until that one has started, as switching them
 * interrupts every CPU.
 */
void meter_free(struct meter *meter, bool has_successor);
