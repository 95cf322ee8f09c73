/* One run, from the choice of CPUs to the result. */
#pragma once

#include "noise/engines/table.h"
#include "result/run.h"
#include "run/observers/gap_log.h"
#include "trace/snapshot.h"

struct run;

#define RUN_NOTE_NO_REALTIME                                                                      \
	"The probe had no real-time priority, which needs root or CAP_SYS_NICE. So its wake-ups " \
	"include the timer slack and the waits of an ordinary thread."

struct run_progress {
	uint64_t elapsed_ns;		   /* since measuring started */
	bool is_warming_up;		   /* measuring has not started yet */
	const struct noise_result *so_far; /* each CPU's count, noise and maximum are current */
	const struct run *run;
};

/* Which CPUs are measured, and where quietcore itself runs. */
struct run_cpus {
	struct cpuset measured;	    /* empty: the isolated ones, or all but one core */
	bool defaults_to_all;	    /* or, if this is set, every CPU */
	struct cpuset housekeeping; /* empty: what is left */
	bool keeps_affinity;	    /* the caller already runs on `housekeeping` */
	const struct cpuset *quiet; /* as for host_choose_quiet */
};

/* How the caller follows a run. Each callback may be NULL, and gets the observer's context. */
struct run_hooks {
	struct noise_observer observer;
	/* The log that the observer fills, or NULL. The run keeps the stacks of its gaps. */
	struct gap_log *gap_log;
	bool is_urgent; /* the observer must learn of a gap within 100 ms */
	bool may_block; /* a callback may wait for work that ordinary threads must do */
	/* Called after each reading of the trace buffers. Returning true ends the run. */
	bool (*on_progress)(void *context, const struct run_progress *progress);
	/* Called once the window has opened, or is about to. */
	void (*on_start)(void *context);
	/* Sleeps for up to `ns` in place of signals_wait. Returning true ends the run. */
	bool (*wait)(void *context, uint64_t ns);
	/*
	 * The same, but no longer than until `fd` is readable, which may be -1. With this hook, a
	 * passive run reads its buffers only as often as they need, so gaps are reported up to half
	 * a second late.
	 */
	bool (*wait_for_rings)(void *context, uint64_t ns, int fd);
};

struct run_request {
	const char *root;
	struct run_cpus cpus;
	uint64_t duration_ns; /* 0: until a signal */
	uint64_t warm_up_ns;
	const struct noise_engine *engine; /* NULL for the default, which runs on any kernel */
	bool may_use_default_engine;	   /* if this kernel cannot run `engine` */
	struct noise_options options;
	bool reads_contention;
	const struct tracefs *tracefs;			     /* NULL to open one */
	const struct trace_snapshot_request *trace_snapshot; /* NULL to keep no trace */
	struct run_hooks hooks;
};

static inline bool run_is_passive(const struct run_request *request)
{
	return noise_engine_has(request->engine, NOISE_TRAIT_PASSIVE);
}

/*
 * Measures until the time is up, a hook ends the run, or a signal comes. `result` starts zeroed,
 * and belongs to the caller. The calling thread moves to the housekeeping CPUs for good. `*out` is
 * set before the first hook is called, so that hooks can use it. After a failure the run is closed,
 * and `*out` is NULL.
 */
int run_measure(const struct run_request *request, struct run **out, struct result *result,
		struct error *err);
/*
 * Completes the result after run_measure: marks the CPUs that were not really seen, names the
 * functions, and adds the findings. The gaps of `gap_log`, which may be NULL, join the result. A
 * caller that takes all that it needs from the observer leaves this out.
 */
int run_finish(struct run *run, struct gap_log *gap_log, struct error *err);
/* These three work from the first call of a hook on. A run may have no snapshot and no table. */
struct trace_snapshot *run_trace_snapshot(const struct run *run);
struct stack_table *run_stack_table(const struct run *run);
uint64_t run_elapsed_ns(const struct run *run);
/* For a CPU of the result. All zero if it is not being measured. */
struct attribution_snapshot run_snapshot(const struct run *run, int cpu);
/* Visits the threads that are being watched. Their stalls have no percentiles yet. */
void run_for_each_thread(const struct run *run, noise_thread_visitor *visit, void *context);
/*
 * After run_measure, for a caller that has to wait before it can close the run: closes every
 * tracepoint and counter. The trace is kept in memory, so it can still be saved. Accepts NULL.
 */
void run_stop_tracing(struct run *run);
/* Has output_wait do that if it must wait for long. Undo it with output_before_long_wait. */
void run_stop_tracing_before_long_wait(struct run *run);
/* Accepts NULL. It can take a second or more, so show the result first. */
void run_close(struct run *run);
DEFINE_AUTO(struct run *, run_close)
