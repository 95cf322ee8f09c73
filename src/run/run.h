/* One run, from the choice of CPUs to the result. */
#pragma once

#include "host/priority.h"
#include "noise/trace/snapshot.h"
#include "result/run.h"
#include "run/observers/gap_log.h"

struct run;

struct run_progress {
	uint64_t elapsed_ns;		   /* since measuring started */
	bool is_warming_up;		   /* it has not yet */
	const struct noise_result *so_far; /* each CPU's count, noise and maximum are current */
	const struct run *measurement;
};

enum run_engine_choice {
	ENGINE_PROBE,
	ENGINE_TRACER,
	ENGINE_BEST, /* the tracer where it can run */
	ENGINE_PASSIVE,
};

struct run_request {
	const char *root;
	struct cpuset cpus;	    /* empty: the quiet ones, or all but one core */
	bool defaults_to_all;	    /* or every CPU */
	struct cpuset housekeeping; /* empty: what is left */
	bool force;		    /* probe an occupied CPU too, and do not just watch it */
	uint64_t duration_ns;	    /* 0: until a signal */
	uint64_t warm_up_ns;
	uint64_t threshold_ns;
	uint64_t runtime_ns, period_ns; /* both 0 to measure without a break */
	bool has_priority;
	struct priority priority;
	const char *cgroup;
	enum run_engine_choice engine;
	enum noise_depth depth;
	pid_t pid;	   /* passive: the process to watch; 0 for each CPU's main user */
	uint64_t limit_ns; /* as in struct noise_setup */
	bool skips_faults;
	bool reads_contention;
	struct gap_log *gap_log; /* what the observer has put there joins the result; may be NULL */
	bool is_unconcluded;	 /* the caller takes all that it wants from the observer */
	bool keeps_affinity;	 /* the caller is where it should be, which is `housekeeping` */
	const struct cpuset *quiet;    /* as for host_choose_quiet */
	const struct tracefs *tracefs; /* NULL to open one */
	bool disables_irqs;
	const struct trace_snapshot_request *trace_snapshot; /* NULL to keep no trace */
	bool may_block; /* in mid-run, on work that ordinary threads must do */
	bool is_urgent; /* the observer must hear of a gap within 100 ms */
	struct noise_observer observer;
	/* Called after each reading of the rings, with the observer's context; true ends the run.
	 * May be NULL. */
	bool (*on_progress)(void *context, const struct run_progress *progress);
	/* Called once the window has opened, or is about to. May be NULL. */
	void (*on_start)(void *context);
	/* Sleeps for up to `ns` in place of signals_wait. May be NULL. */
	bool (*wait)(void *context, uint64_t ns);
	/*
	 * The same, but no longer than until `fd` is readable, which may be -1. With this, a
	 * passive run reads its rings only as often as they need, so gaps are told up to half a
	 * second late.
	 */
	bool (*wait_for_rings)(void *context, uint64_t ns, int fd);
};

/*
 * Measures until the time is up, the observer says so, or signals_wait does. `result` starts
 * zeroed. The caller moves to the housekeeping CPUs for good.
 *
 * `*measurement` must be closed even after a failure. That can take a second or more, so show the
 * result first.
 */
int run_measure(const struct run_request *request, struct run **measurement, struct result *result,
		struct error *err);
/* These two serve from the first call of the observer on. NULL if no trace is kept. */
struct trace_snapshot *run_trace_snapshot(const struct run *measurement);
uint64_t run_elapsed_ns(const struct run *measurement);
/* For a CPU of the result. All zero if it is not being measured. */
struct attribution_snapshot run_snapshot(const struct run *measurement, int cpu);
/*
 * After run_measure, for a caller that has to wait before it can close: closes every tracepoint and
 * counter. The trace is kept in memory, so it can still be saved.
 */
void run_stop_tracing(struct run *measurement);
void run_close(struct run *measurement);
DEFINE_AUTO(struct run *, run_close)
