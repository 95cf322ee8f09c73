/*
 * An engine finds the gaps on each of its CPUs, and puts them and their causes in that CPU's queue.
 * noise/engines/table.h lists the engines.
 */
#pragma once

#include "base/duration.h"
#include "host/host.h"
#include "host/priority.h"
#include "host/tracefs.h"
#include "noise/measurers/process.h"
#include "noise/stream/cpu_queue.h"
#include "result/stack_names.h"
#include "trace/source.h"

#define NOISE_NEVER UINT64_MAX

/* How much is traced. Less costs the CPUs less, and ends sooner. */
enum noise_depth {
	NOISE_CAUSES,
	/* Each period's counts hold, or each wake-up's `irq_ns` and `thread_ns`. Causes need not.
	 */
	NOISE_COUNTS,
	NOISE_GAPS,
};

/* The largest threshold that every engine takes. The kernel keeps it in 32 bits of nanoseconds. */
#define NOISE_MAX_THRESHOLD_US 4294967

/* For the engines that run a measuring thread on each CPU. */
struct noise_loop_options {
	uint64_t runtime_ns, period_ns; /* both 0 to measure without a break */
	bool has_priority;
	struct priority priority;
	const char *cgroup; /* a v2 folder for the threads; NULL to leave them where they are */
	bool disables_irqs; /* needs NOISE_TRAIT_CAN_DISABLE_IRQS */
	bool is_forced;	    /* the threads run even on an occupied CPU, whoever waits for it */
};

/* The priority of sleeping threads, unless the user gives another. It is that of rtla timerlat. */
#define NOISE_SLEEP_PRIORITY 95

#define NOISE_PERIOD_RANGE "10 us to 10 s"

static inline bool noise_period_is_valid(uint64_t period_ns)
{
	return period_ns >= 10 * NS_PER_US && period_ns <= 10 * NS_PER_S;
}

struct sleeper_set;

/* For the engines whose measuring threads sleep on timers. The loop's options apply too. */
struct noise_sleep_options {
	uint64_t period_ns; /* 0 for any other engine */
	bool is_aligned;    /* the CPUs wake in step, each `offset_ns` after the one before */
	uint64_t offset_ns;
	/* The caller's own sleepers, one pinned to each CPU, which it releases and ends; or NULL.
	 */
	struct sleeper_set *lent;
	/* These two are for the kernel's tracer. */
	bool has_user_threads;
	uint64_t trace_stacks_above_ns; /* 0 for no stacks in its trace */
};

#define NOISE_PICKED_LIMIT 32

/* The names or ids of the threads that matter. A name may have the wildcards of the shell. */
struct noise_picked_threads {
	const char *words[NOISE_PICKED_LIMIT];
	size_t count; /* 0 to watch every thread */
};

/* For the engines that watch a workload. */
struct noise_passive_options {
	pid_t pid;	    /* the process to watch; 0 for each CPU's busiest thread */
	const char *cgroup; /* or the folder of a cgroup whose threads to watch; may be NULL */
	uint64_t limit_ns;  /* the shortest gap that must be reported to the user; may be 0 */
	bool skips_faults;  /* page faults are not counted */
	bool prefers_jobs; /* a job's active thread is watched in place of a busier one of no job */
	struct noise_picked_threads picked;
	bool follows_stalls, traces_calls;
	uint64_t stall_limit_ns;	 /* for the stalls' `over_limit`; may be 0 */
	uint64_t latency_limit_ns;	 /* the same for their wake-ups */
	uint64_t report_stalls_above_ns; /* the observer gets the longer ones; 0 for none */
};

/* What the user asks of the engines. */
struct noise_options {
	uint64_t threshold_ns; /* the shortest gap that counts */
	uint64_t gap_limit_ns; /* for the causes' `over_limit`; may be 0 */
	enum noise_depth depth;
	enum trace_source_choice source;
	uint64_t stacks_above_ns; /* 0 to take no stacks */
	struct noise_loop_options loop;
	struct noise_sleep_options sleep;
	struct noise_passive_options passive;
};

/* What an engine is opened with: the options, and what the run has found out or decided. */
struct noise_setup {
	struct noise_options options;
	const struct host *host;
	const struct task_view *tasks;
	struct cpuset housekeeping; /* where the reader runs */
	bool warms_up;		    /* polling begins well before the start */
	bool wakes_reader; /* buffers that fill up wake the reader, so that it can sleep long */
	bool is_mixed;	   /* two engines run, and share the limits on files and locked memory */
	const struct tracefs *tracefs; /* NULL if it is out of reach, for this reason: */
	const char *no_tracefs;
	struct noise_observer observer;
	struct stack_table *stacks; /* NULL if no stacks are taken */
};

/* The priority of the measuring threads, or NULL if they keep the default. */
static inline const struct priority *noise_setup_priority(const struct noise_setup *setup)
{
	return setup->options.loop.has_priority ? &setup->options.loop.priority : NULL;
}

static inline struct measurer_place noise_setup_place(const struct noise_setup *setup, int cpu)
{
	return (struct measurer_place){ setup->host->root, cpu, setup->options.loop.cgroup,
					noise_setup_priority(setup) };
}

/* Whether the measuring threads could starve a program, and must yield the CPU if they do. */
static inline bool noise_setup_must_give_way(const struct noise_setup *setup)
{
	const struct noise_loop_options *loop = &setup->options.loop;

	return !loop->is_forced && !setup->options.sleep.period_ns && loop->has_priority &&
	       priority_outranks_ordinary(&loop->priority);
}

/* The stretch that counts, on NOISE_CLOCK. Each end is NOISE_NEVER until it is known. */
struct noise_window {
	uint64_t start_ns, end_ns;
};

/* How much of the time from `from_ns` to `to_ns` lies in the window. */
static inline uint64_t noise_window_overlap(const struct noise_window *window, uint64_t from_ns,
					    uint64_t to_ns)
{
	from_ns = MAX(from_ns, window->start_ns);
	to_ns = MIN(to_ns, window->end_ns);
	return to_ns - MIN(from_ns, to_ns);
}

/* What code outside noise/ may know of an engine. It asks for these, and never for a name. */
enum noise_trait {
	/* It runs nothing on the CPUs, and finds the gaps of a real workload. */
	NOISE_TRAIT_PASSIVE = 1 << 0,
	/* Its measuring threads are ours: they inherit our priority, and read a clock. */
	NOISE_TRAIT_OWN_LOOP = 1 << 1,
	/* It is a kernel tracer, whose settings outlive us. */
	NOISE_TRAIT_KERNEL_TRACER = 1 << 2,
	NOISE_TRAIT_CAN_DISABLE_IRQS = 1 << 3,
	/* Its causes come from trace events of its own, so it has no choice of source, and no
	 * stacks. */
	NOISE_TRAIT_OWN_EVENTS = 1 << 4,
	/* Its measuring threads sleep on timers, and its gaps are their wake-ups. */
	NOISE_TRAIT_SLEEPS = 1 << 5,
};

typedef void noise_thread_visitor(void *context, const struct noise_thread *thread);

struct noise_engine {
	const char *name;   /* in flags, configurations and result files */
	const char *tracer; /* with NOISE_TRAIT_KERNEL_TRACER: its name in tracefs */
	unsigned traits;
	/* Whether it can run on this kernel, and why not. NULL if it needs nothing special. */
	int (*check)(const struct tracefs *tracefs, const struct task_view *tasks,
		     const struct noise_options *options, struct error *err);
	/*
	 * Does all the set-up that disturbs the CPUs, and returns with the engine ready to measure.
	 * It marks a CPU that it cannot measure in that CPU's result.
	 */
	int (*open)(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
		    struct noise_result *result, struct error *err);
	/* Lets the measuring threads run. From here to `stop` they may starve the kernel's own. */
	int (*unpark)(void *state, struct error *err);
	/*
	 * Opens the window at about the present time. With a duration of 0, its end stays open. The
	 * passive engine keeps a window that another engine has opened.
	 */
	int (*start)(void *state, uint64_t duration_ns, struct noise_window *window,
		     struct error *err);
	/*
	 * Queues what has happened, and moves each queue's watermark. Soon after the window's end,
	 * every watermark must have reached that end.
	 */
	int (*poll)(void *state, const struct noise_window *window, struct error *err);
	/* A descriptor that becomes readable in time before an event would be lost, or -1 if the
	 * engine must be polled every few milliseconds. May be NULL. */
	int (*wake_fd)(void *state);
	/* Ends the window. An engine that cannot stop at once moves the end. May be NULL. */
	int (*end)(void *state, struct noise_window *window, struct error *err);
	/*
	 * Gives the CPUs back, and adds what only the engine knows to the result. It is called once
	 * after each `open` that succeeded.
	 */
	int (*stop)(void *state, struct error *err);
	/* Passes on the ids of the stacks that it holds outside the result. May be NULL. */
	void (*keep_stacks)(void *state, const struct stack_names_source *source);
	/* Visits the threads that it is watching. Their stalls have no percentiles yet. May be
	 * NULL. */
	void (*for_each_thread)(void *state, noise_thread_visitor *visit, void *context);
	/* May take a second or more. Accepts NULL. */
	void (*close)(void *state);
};

/* False for NULL. */
static inline bool noise_engine_has(const struct noise_engine *engine, enum noise_trait trait)
{
	return engine && (engine->traits & trait);
}
