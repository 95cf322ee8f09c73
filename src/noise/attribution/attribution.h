/*
 * Gives every nanosecond of every gap on one CPU to exactly one cause. It is a pure function of
 * the CPU's event stream: it reads no clock and no file, and its memory is bounded.
 */
#pragma once

#include "result/noise.h"
#include "trace/event.h"

/* What the kernel's osnoise tracer reports for a period. */
struct noise_period {
	uint64_t runtime_ns, noise_ns, max_ns;
	uint64_t hardware; /* gaps in which nothing entered */
	/* Entries, those too short to make a gap included. IPIs count as IRQs. */
	uint64_t nmis, irqs, softirqs, threads;
	bool has_counts; /* those five are valid: the period was traced, and no event was lost */
};

/* For a caller that wants each gap or period. Returning true ends measuring on that CPU. */
struct noise_observer {
	bool (*on_gap)(void *context, int cpu, const struct noise_gap *gap);
	bool (*on_period)(void *context, int cpu, const struct noise_period *period);
	void *context;
	/* Gets every event. Their times are on NOISE_CLOCK, and do not count from the start. */
	void (*on_event)(void *context, int cpu, const struct trace_event *event);
	/* Gets each stall of a watched thread that is longer than the run's options ask for. */
	void (*on_stall)(void *context, const struct noise_thread *thread,
			 const struct stall *stall);
};

struct attribution;

/* `out` is filled as events arrive. `observer` may be NULL. NULL if memory ran out. */
struct attribution *attribution_new(struct noise_cpu *out, const struct noise_observer *observer);
void attribution_free(struct attribution *attribution);
DEFINE_AUTO(struct attribution *, attribution_free)

/* Gaps get their `unix_ns` by adding this to the events' times, from now on. */
void attribution_set_wall_clock(struct attribution *attribution, uint64_t offset_ns);
/* From now on, a thread's runs of at least this length count for its stacks, sampled or not. */
void attribution_expect_stacks(struct attribution *attribution, uint64_t above_ns);
/* From now on, a gap that is longer than this counts in the `over_limit` of its leading cause. */
void attribution_set_limit(struct attribution *attribution, uint64_t limit_ns);
/* Events must come in time order. One that comes late gets the time of the one before it. */
void attribution_feed(struct attribution *attribution, const struct trace_event *event);
/* Whether the observer has ended measuring. */
bool attribution_has_stopped(const struct attribution *attribution);
/* The values so far, including the open gap, if nothing more happens up to `until_ns`. */
struct attribution_snapshot {
	uint64_t at_ns;		/* that time, from the start of the run */
	uint64_t runtime_ns;	/* in all */
	uint64_t open_gap_ns;	/* the length so far of a gap that goes on */
	struct cause_id holder; /* who has the CPU in that gap */
};
struct attribution_snapshot attribution_snapshot(struct attribution *attribution,
						 uint64_t until_ns);
/* Ends the open gap and period at `end_ns`, and completes the result. 0 or -ENOMEM. */
int attribution_finish(struct attribution *attribution, uint64_t end_ns);
