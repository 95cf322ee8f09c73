/* An engine finds the gaps of each lane's CPU, and puts them and their causes in the lane. */
#pragma once

#include "host/host.h"
#include "host/priority.h"
#include "host/tracefs.h"
#include "noise/stream/cpu_queue.h"

#define NOISE_NEVER UINT64_MAX

/* How much is traced. Less costs the CPUs less, and ends sooner. */
enum noise_depth {
	NOISE_CAUSES,
	NOISE_COUNTS, /* each period's counts hold, but the result's causes do not */
	NOISE_GAPS,
};

struct noise_setup {
	const struct host *host;
	const struct task_view *tasks;
	struct cpuset housekeeping; /* where the reader runs */
	uint64_t threshold_ns;
	uint64_t runtime_ns, period_ns;	 /* both 0 to measure without a break */
	const struct priority *priority; /* of the measuring threads; NULL to leave it */
	const char *cgroup;		 /* a v2 folder for them; NULL to leave it */
	enum noise_depth depth;
	pid_t pid;	    /* passive: the process to watch; 0 for each CPU's main user */
	uint64_t limit_ns;  /* passive: the shortest gap that the user must hear of; may be 0 */
	bool skips_faults;  /* passive */
	bool warms_up;	    /* polling begins well before the start */
	bool disables_irqs; /* the tracer only */
	bool is_forced;	    /* a real-time probe stays, whoever waits for its CPU */
	bool wakes_reader; /* passive: rings that fill up wake the reader, so that it can sleep long
			    */
	bool is_mixed;	   /* two engines run, and share what limits there are */
	const struct tracefs *tracefs; /* NULL if it is out of reach, for this reason: */
	const char *no_tracefs;
};

/* Whether the measuring threads could freeze a program, and may not. */
static inline bool noise_setup_must_give_way(const struct noise_setup *setup)
{
	return !setup->is_forced && setup->priority && priority_outranks_ordinary(setup->priority);
}

/* The stretch that counts, on NOISE_CLOCK. Each end is NOISE_NEVER until it is known. */
struct noise_window {
	uint64_t start_ns, end_ns;
};

struct noise_engine {
	const char *name;
	/*
	 * Does everything that disturbs the CPUs, and returns with the engine ready to measure.
	 * It marks a CPU that it cannot measure in the lane's result. `*state` is for `close`
	 * even after a failure.
	 */
	int (*open)(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
		    struct noise_result *result, struct error *err);
	/* Lets the measuring threads run. From here to `stop` they may starve the kernel's own. */
	int (*release)(void *state, struct error *err);
	/* Sets the window, from about now. With a duration of 0 its end stays open. The passive
	 * engine keeps one that is set. */
	int (*start)(void *state, uint64_t duration_ns, struct noise_window *window,
		     struct error *err);
	/* Adds what has happened, and moves each horizon; to the window's end soon after it. */
	int (*poll)(void *state, const struct noise_window *window, struct error *err);
	/* A descriptor that becomes readable in time before an event would be lost, or -1 if the
	 * engine must be polled every few milliseconds. May be NULL. */
	int (*wake_fd)(void *state);
	/* The window's end has come. An engine that cannot stop at once moves it. May be NULL. */
	int (*end)(void *state, struct noise_window *window, struct error *err);
	/* Gives the CPUs back, and adds what only the engine knows to the result. It is called once
	 * after any `open` that succeeded. */
	int (*stop)(void *state, struct error *err);
	/* May take a second or more. Accepts NULL. */
	void (*close)(void *state);
};

extern const struct noise_engine probe_engine, osnoise_engine, passive_engine;

/* Whether the tracer engine can run here, and why not. */
int osnoise_check(const struct tracefs *tracefs, const struct task_view *tasks, struct error *err);
