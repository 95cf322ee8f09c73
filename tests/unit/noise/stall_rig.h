/* Replays made-up events of two CPUs through the stall tracker. Times are in microseconds. */
#pragma once

#include <sys/syscall.h>

#include "stream.h"

#include "noise/stalls/tracker.h"

#define RIG_THREADS 4
#define RIG_START_NS NS_PER_S
#define RIG_LOCK 0x1000

/* The threads 1 to RIG_THREADS are watched. */
struct rig {
	struct trace_targets targets;
	struct stall_tracker *tracker;
	struct noise_thread threads[RIG_THREADS + 1];
	pid_t running[2];
	int ranks[64];
	uint64_t reported;
};

static inline void rig_count_report(void *context, UNUSED const struct noise_thread *victim,
				    UNUSED const struct stall *stall)
{
	((struct rig *)context)->reported++;
}

static inline void rig_open(struct rig *rig, enum trace_places places)
{
	struct cpuset both = cpus("0-1");

	*rig = (struct rig){ 0 };
	FOR_EACH(rank, rig->ranks, ARRAY_SIZE(rig->ranks))
		*rank = 120;
	assert_int_equal(trace_targets_init(&rig->targets, &both), 0);
	rig->tracker = stall_tracker_new(
		&(struct stall_tracker_setup){ &rig->targets, places, NS_PER_MS },
		&(struct book_rules){
			NS_PER_US, NS_PER_MS, NS_PER_MS,
			.observer = { .context = rig, .on_stall = rig_count_report } });
	stall_tracker_set_window(rig->tracker, RIG_START_NS, UINT64_MAX);
	for (pid_t tid = 1; tid <= RIG_THREADS; tid++) {
		rig->threads[tid].ids = (struct task_ids){ tid, 1, tid };
		stall_tracker_watch(rig->tracker, &rig->threads[tid]);
	}
}

/* Sets the event's time, CPU and running thread. */
static inline void rig_feed(struct rig *rig, int cpu, uint64_t us, struct trace_event event)
{
	pid_t running = rig->running[cpu];

	event.time_ns = RIG_START_NS + us * NS_PER_US;
	event.cpu = event.type == TRACE_WAKING || event.type == TRACE_WAKEUP ? event.cpu : cpu;
	event.task = event_of(event.type, 0, running, event.cause).task;
	event.task.has_rank = true;
	event.task.rank = (int16_t)rig->ranks[running];
	stall_tracker_feed(rig->tracker, &event);
	if (event.type == TRACE_SWITCH)
		rig->running[cpu] = event.cause.task.host_tid;
}

static inline struct place in_call(int call, unsigned flags)
{
	return (struct place){ PLACE_KNOWN | PLACE_IN_CALL | flags, call };
}

static inline struct place on_futex(enum place_futex futex)
{
	return (struct place){ PLACE_KNOWN | PLACE_IN_CALL, SYS_futex, futex };
}

static const struct place in_own_code = { PLACE_KNOWN };

static inline void rig_switch(struct rig *rig, int cpu, uint64_t us, pid_t next,
			      enum trace_task_state state, struct place place)
{
	rig_feed(rig, cpu, us,
		 (struct trace_event){ .type = TRACE_SWITCH,
				       .state = state,
				       .cause = thread(next),
				       .rank = rig->ranks[rig->running[cpu]],
				       .place = place,
				       .address = place.futex ? RIG_LOCK : 0 });
}

/* The thread that runs on `cpu`, or an interrupt there, wakes `tid` for `target`. */
static inline void rig_wake(struct rig *rig, int cpu, uint64_t us, pid_t tid, int target,
			    bool in_interrupt)
{
	struct trace_event event = { .type = TRACE_WAKEUP,
				     .cpu = target,
				     .rank = rig->ranks[tid],
				     .in_interrupt = in_interrupt,
				     .cause = thread(rig->running[cpu]) };

	event.cause.task.host_tid = tid;
	rig_feed(rig, cpu, us, event);
}

static inline void rig_mark(struct rig *rig, int cpu, uint64_t us, enum trace_event_type type,
			    struct place place)
{
	rig_feed(rig, cpu, us, (struct trace_event){ .type = type, .place = place });
}

/* A timer interrupt of 5 us. */
static inline void rig_tick(struct rig *rig, int cpu, uint64_t us, struct place place)
{
	struct cause_id timer = named(CAUSE_IRQ, "local_timer");

	rig_mark(rig, cpu, us, TRACE_TICK_PLACE, place);
	rig_feed(rig, cpu, us, (struct trace_event){ .type = TRACE_ENTER, .cause = timer });
	rig_feed(rig, cpu, us + 5, (struct trace_event){ .type = TRACE_EXIT, .cause = timer });
}

static inline void assert_stalls_add_up(const struct stall_summary *summary, uint64_t lifetime_ns)
{
	const struct stall_times *times = &summary->times;
	uint64_t sum_ns = times->own_ns + times->idle_ns + times->waking_ns +
			  times->unclassified_ns + times->unseen_ns;

	FOR_EACH(group, summary->groups, summary->group_count) {
		assert_in_range(group->total_ns, 0, lifetime_ns);
		sum_ns += group->total_ns;
	}
	assert_int_equal(times->lifetime_ns, lifetime_ns);
	assert_int_equal(sum_ns, lifetime_ns);
	FOR_EACH(stall, summary->worst, summary->worst_count) {
		sum_ns = 0;
		FOR_EACH(link, stall->chain, stall->chain_count)
			sum_ns += link->depth ? 0 : link->duration_ns;
		assert_int_equal(sum_ns, stall->duration_ns);
		assert_in_range(stall->at_ns + stall->duration_ns, 1, lifetime_ns);
	}
}

/* Ends the run, and checks that each thread's time adds up. Returns the stalls of thread 1. */
static inline const struct stall_summary *rig_finish(struct rig *rig, uint64_t us)
{
	assert_int_equal(stall_tracker_advance(rig->tracker, RIG_START_NS + us * NS_PER_US), 0);
	FOR_EACH(watched, rig->threads + 1, RIG_THREADS) {
		stall_tracker_release(rig->tracker, watched);
		assert_stalls_add_up(&watched->stalls, us * NS_PER_US);
	}
	return &rig->threads[1].stalls;
}

static inline void rig_close(struct rig *rig)
{
	stall_tracker_free(MOVE(rig->tracker));
	FOR_EACH(watched, rig->threads, RIG_THREADS + 1)
		stall_summary_free(&watched->stalls);
	trace_targets_free(&rig->targets);
}
