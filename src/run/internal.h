/* The state of a run, for setup.c, run.c and finish.c. */
#pragma once

#include "contention/sample.h"
#include "noise/engines/cleanup.h"
#include "run/proc_counters.h"
#include "run/run.h"
#include "run/starvation_check.h"

/* One engine and its CPUs. */
struct run_engine {
	const struct noise_engine *ops;
	void *state;
	bool is_open;
	struct cpu_queues queues;
	struct proc_counters counters;
};

struct run {
	const struct run_request *request;
	struct result *result;
	struct host host;
	struct task_view tasks;
	bool has_default_cpus;
	struct noise_setup setup;
	struct noise_window window;
	/* A run has an engine with measuring threads, or the passive one, or both on different
	 * CPUs. */
	union {
		struct {
			struct run_engine active, passive; /* the first to start sets the window */
		};
		struct run_engine engines[2];
	};
	struct starvation_check starvation_check;
	struct contention *contention;
	struct tracefs tracefs;
	struct error no_tracefs;
	struct cleanup_process cleanup;
	struct trace_snapshot *trace_snapshot;
	uint64_t poll_ns; /* the last interval */
};

/*
 * Chooses the CPUs and their engines, moves to the housekeeping CPUs, and opens the passive engine.
 */
int run_set_up(struct run *run, struct error *err);
/* Whether the observer has ended the run, as it has seen what it wanted. */
bool run_was_stopped(const struct run *run);
