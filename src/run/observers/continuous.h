/*
 * Measures noise without end on a thread of its own, and keeps running sums for each CPU. The
 * agent's noise collector reads them at every interval. Call a continuous_run from one thread.
 */
#pragma once

#include "run/observers/owner_times.h"
#include "run/run.h"

#define CONTINUOUS_BUCKETS 12
#define CONTINUOUS_SPIKES 32

/* The longest gap that each bucket of the histogram holds. */
extern const uint64_t continuous_bounds_ns[CONTINUOUS_BUCKETS];

struct continuous_lengths {
	uint64_t count, total_ns, buckets[CONTINUOUS_BUCKETS];
};

/*
 * The sums count from continuous_new on, across every restart of the measurement. An occupied CPU
 * gets no sleeping probe, so a CPU can have gaps in one measurement and wake-ups in the next.
 */
struct continuous_cpu {
	uint64_t runtime_ns;
	struct continuous_lengths gaps, wakeups;
	uint64_t kind_ns[CAUSE_KINDS];		 /* of the gaps */
	uint64_t part_ns[LATENCY_PARTS], missed; /* of the wake-ups */
	uint64_t spikes, lost_events;

	/* These cover only the time since the last reading. */
	bool is_measured, times_wakeups;
	uint64_t recent_runtime_ns;
	uint64_t max_ns, recent_noise_ns; /* both include a gap that has not ended */
};

/* A gap that is longer than the `spike_ns` of continuous_new. */
struct continuous_spike {
	int cpu;
	uint64_t unix_ns, duration_ns;
	bool is_wakeup;
	struct noise_link leader;
	struct owner owner; /* of the leader, if that is a thread */
	struct owner_times_pair parties;
};

struct continuous_reading {
	struct continuous_cpu *cpus; /* by CPU number */
	size_t cpu_count;
	struct continuous_spike spikes[CONTINUOUS_SPIKES]; /* the longest since the last reading */
	size_t spike_count;
	struct owner_times owner_times; /* since the last reading */
	struct error warning; /* why a CPU is not measured, or its causes are unknown; may be "" */
	struct error fallback_reason; /* why the source is not BPF, unless it was chosen; or "" */
};

/*
 * Switching a tracepoint on or off interrupts every CPU. So a stopped measurement is kept in a
 * handover, where it holds the tracepoints on until the next measurement has started. Any thread
 * may use a handover, and the collectors before and after a reload share one.
 */
struct continuous_handover;

/* It starts with one reference. Returns NULL if memory ran out. */
struct continuous_handover *continuous_handover_new(void);
struct continuous_handover *continuous_handover_ref(struct continuous_handover *handover);
/* Dropping the last reference clears the handover. */
void continuous_handover_unref(struct continuous_handover *handover);
/* Closes the stopped measurement, if there is one. That can take a second or more. */
void continuous_handover_clear(struct continuous_handover *handover);

struct continuous_run;

/* `handover` must outlive it. Returns NULL if memory ran out. */
struct continuous_run *continuous_new(uint64_t spike_ns, struct continuous_handover *handover);
/* Stops it first, so its measurement is left in the handover. Accepts NULL. */
void continuous_free(struct continuous_run *continuous);

/*
 * Stops the current measurement, and starts one with a copy of `request`, whose hooks it replaces.
 * It returns once the first sums are there.
 */
int continuous_start(struct continuous_run *continuous, const struct run_request *request,
		     struct error *err);
void continuous_stop(struct continuous_run *continuous);
/* Sets `why` if the measurement has ended by itself. */
bool continuous_is_running(struct continuous_run *continuous, struct error *why);
void continuous_reading_free(struct continuous_reading *reading);
/* `out` must be zeroed, or hold an earlier reading. */
int continuous_read(struct continuous_run *continuous, struct continuous_reading *out,
		    struct error *err);
