/*
 * A source records the kernel's events and hands them to a sink as `struct trace_event`. The caller
 * says what it wants, and trace_source_open picks a source that can supply that. Adding a source
 * takes a file with a `struct trace_source_ops`, and a row in source.c.
 *
 * A source has no thread: it calls the sink only from within drain, follow_hotplug and stop.
 * Events do not arrive in time order (see trace/reorder_queue.h).
 */
#pragma once

#include "host/host.h"
#include "host/tracefs.h"
#include "trace/event.h"
#include "trace/stacks/table.h"
#include "trace/targets.h"

/* The classes of events that can be asked for, as bits. */
enum trace_want {
	TRACE_WANT_ENTRIES = 1 << 0, /* context switches, and the entries of interrupts */
	TRACE_WANT_EXITS = 1 << 1,
	TRACE_WANT_DETAILS = 1 << 2, /* functions, wakers, and the senders of IPIs */
	TRACE_WANT_THREADS = 1 << 3, /* forks and migrations */
	TRACE_WANT_FAULTS = 1 << 4,
	/* Entries and exits as the osnoise tracer reports them, while its threads run. */
	TRACE_WANT_TRACER = 1 << 5,
	TRACE_WANT_TIMERS = 1 << 6, /* the deadlines of timers; it needs TRACE_WANT_DETAILS */
};

struct trace_sink {
	/*
	 * The event's CPU is a target, with two exceptions. A fork, and a migration to a CPU that
	 * is no target, have TRACE_NO_CPU. A loss is marked on any CPU, because it may have hidden
	 * what that CPU did to a target.
	 */
	void (*on_event)(void *context, const struct trace_event *event);
	/* The kernel has dropped that many records of a CPU. TRACE_LOST_* events say when. */
	void (*on_loss)(void *context, int cpu, uint64_t count);
	void *context;
	/*
	 * Gives the path of a cgroup from the root of its hierarchy, before the first event with
	 * that id. It may be given again. The hook may be NULL.
	 */
	void (*on_cgroup)(void *context, uint64_t cgroup_id, const char *path);
};

/* The error code of a source that the kernel's lockdown keeps out. */
#define TRACE_LOCKED_DOWN ENOLCK

/* Which source the user has asked for. */
enum trace_source_choice {
	TRACE_SOURCE_AUTO,
	TRACE_SOURCE_BPF,
	TRACE_SOURCE_PERF,
};

/* How much a source tells of threads' places in the kernel. Each value includes those before it. */
enum trace_places {
	TRACE_PLACES_NONE,	/* only whether a sleep is uninterruptible */
	TRACE_PLACES_OF_SLEEPS, /* the call and the reason of each sleep */
	TRACE_PLACES_SAMPLED,	/* PLACE_SAME_CALL is valid, so ticks show long calls */
	TRACE_PLACES_EXACT,	/* calls have events of their own, in place of PLACE_SAME_CALL */
};

/* The source copies the request. What the request points to must outlive the source. */
struct trace_request {
	const struct host *host;
	const struct task_view *tasks;
	const struct tracefs *tracefs; /* NULL if tracefs is out of reach */
	const char *no_tracefs;	       /* the reason for that */
	const struct trace_targets *targets;
	struct trace_sink sink;
	unsigned wants;		/* of enum trace_want */
	bool needs_all_wakeups; /* fail rather than leave the other CPUs untraced */
	/* Two wishes, which a source may not meet; see `places` in struct trace_source. */
	bool follows_stalls, traces_calls;
	bool measurers_sleep;	  /* so a stack is worth its cost only once a wake-up is late */
	bool wakes_reader;	  /* the caller wants a wake_fd, so that it can sleep long */
	bool shares_limits;	  /* leave half of the files and locked memory to a second source */
	int64_t tracer_offset_ns; /* TRACE_WANT_TRACER: from the tracer's clock to NOISE_CLOCK */
	enum trace_source_choice choice;
	struct stack_table *stacks; /* NULL to take no stacks */
	uint64_t stacks_above_ns;   /* what runs for less than this has no stack taken */
};

/* Bounds a drain of buffers that the kernel may fill as fast as they are read. */
struct trace_drain_limit {
	uint64_t needed_ns;   /* events up to this time are read, however long that takes */
	uint64_t deadline_ns; /* later events are read only until the clock shows this */
};

/* The first member of each source's own state. */
struct trace_source {
	const struct trace_source_ops *ops;
	enum trace_places places;
	char limit_note[320];	   /* what a limit on files or locked memory has cost, or "" */
	char fallback_reason[256]; /* why a preferred source was not taken, or "" */
	char no_stacks[200];	   /* which of the requested stacks it cannot take and why, or "" */
};

/* The functions below say what each operation does. Only open, drain and close are required. */
struct trace_source_ops {
	const char *name;  /* in result files */
	unsigned supplies; /* of enum trace_want */
	int (*open)(const struct trace_request *request, struct trace_source **out,
		    struct error *err);
	int (*check)(const struct trace_request *request, struct error *err);
	void (*start)(struct trace_source *source);
	int (*wake_fd)(struct trace_source *source);
	void (*drain)(struct trace_source *source, const struct trace_drain_limit *limit);
	struct cpuset (*follow_hotplug)(struct trace_source *source);
	void (*stop)(struct trace_source *source);
	void (*close)(struct trace_source *source);
};

/*
 * Opens the first source that supplies all that is wanted and works here, and starts recording.
 * Switching tracepoints on interrupts every CPU, so this belongs before the measured time.
 */
int trace_source_open(const struct trace_request *request, struct trace_source **out,
		      struct error *err);
/* Whether the BPF source's programs load here, and why not. It attaches none of them. */
int trace_source_check_bpf(const struct host *host, struct error *err);
/* Call it when the run is set up. It frees the descriptors that were reserved for mid-run use. */
void trace_source_start(struct trace_source *source);
/* A descriptor that becomes readable before events would be lost; -1 if the caller must poll. */
int trace_source_wake_fd(struct trace_source *source);
/* Hands the recorded events to the sink. With a NULL `limit`, it takes all that are there. */
void trace_source_drain(struct trace_source *source, const struct trace_drain_limit *limit);
/*
 * A CPU's recording may end when the CPU goes offline, however briefly. This restarts it for each
 * CPU that has come online since the last call, marks the loss, and returns the CPUs that have come
 * or gone. Where the restart fails, the loss has no end.
 */
struct cpuset trace_source_follow_hotplug(struct trace_source *source);
/* Stops recording, and reports the last events and losses. */
void trace_source_stop(struct trace_source *source);
/* Accepts NULL. The tracepoints may be released only after it has returned. */
void trace_source_close(struct trace_source *source);

/*
 * For a source's follow_hotplug: whether the CPU has come or gone since `*generation` was read from
 * host_cpu_generation. It updates that value, which is 0 for a CPU that is offline.
 */
bool trace_source_has_cpu_changed(const struct trace_request *request, int cpu,
				  uint64_t *generation);
