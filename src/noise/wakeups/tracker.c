/* Matches each expiry with the wake-up that follows it, and follows that thread to its CPU. */

#include "noise/wakeups/tracker.h"

#include <utlist.h>

#include "base/hash.h"
#include "host/priority.h"
#include "noise/wakeups/cpu_history.h"
#include "noise/wakeups/thread_sums.h"
#include "result/owner_table.h"

/* The timers that have been set. A new one replaces one with the same index. */
#define TIMER_BITS 13

/* A wake-up as far as it has come. */
struct progress {
	struct wakeup_split split;
	struct noise_link chain[NOISE_CHAIN_LIMIT];
	size_t chain_count;
};

struct timed_thread {
	pid_t host_tid;
	struct thread_sums sums;
	bool is_asleep; /* it has left its CPU to sleep, and no wake-up has been seen since */
	struct tracked_cpu *cpu; /* where it is waking up; NULL if it is not */
	struct progress progress;
	struct progress at_switch; /* stands in if the end of its call is not seen */
	struct timed_thread *next, *prev;
	UT_hash_handle hh;
};

struct tracked_cpu {
	struct cpu_history history;
	struct timed_thread *waking;
	/* The callback that is running. Its timer has no deadline if there is none. */
	struct trace_timer timer;
	uint64_t callback_ns, callback_handler_ns;
	bool is_in_callback, has_seen_function;
};

struct wakeup_tracker {
	struct wakeup_tracker_setup setup;
	uint64_t start_ns, end_ns, now_ns, wall_offset_ns;
	struct tracked_cpu *cpus; /* in the order of the targets */
	struct timed_thread *sleepers;
	int error;
	struct trace_timer timers[1 << TIMER_BITS];
};

struct wakeup_tracker *wakeup_tracker_new(const struct wakeup_tracker_setup *setup)
{
	AUTO_FREE struct wakeup_tracker *tracker = calloc(1, sizeof(*tracker));

	if (!tracker)
		return NULL;
	tracker->setup = *setup;
	tracker->start_ns = tracker->end_ns = UINT64_MAX;
	tracker->cpus = calloc(setup->targets->count + 1, sizeof(*tracker->cpus));
	return tracker->cpus ? MOVE(tracker) : NULL;
}

void wakeup_tracker_free(struct wakeup_tracker *tracker)
{
	if (!tracker)
		return;

	struct timed_thread *sleeper = tracker->sleepers;
	HASH_CLEAR(hh, tracker->sleepers);
	while (sleeper) {
		struct timed_thread *next = sleeper->hh.next;

		thread_sums_free(&sleeper->sums);
		free(sleeper);
		sleeper = next;
	}
	free(tracker->cpus);
	free(tracker);
}

void wakeup_tracker_set_window(struct wakeup_tracker *tracker, uint64_t start_ns, uint64_t end_ns)
{
	tracker->start_ns = start_ns;
	tracker->end_ns = end_ns;
}

void wakeup_tracker_set_wall_clock(struct wakeup_tracker *tracker, uint64_t offset_ns)
{
	tracker->wall_offset_ns = offset_ns;
}

static struct tracked_cpu *find_cpu(const struct wakeup_tracker *tracker, int number)
{
	const struct trace_target *target = trace_targets_find(tracker->setup.targets, number);

	return target ? &tracker->cpus[target - tracker->setup.targets->list] : NULL;
}

static struct timed_thread *find_sleeper(const struct wakeup_tracker *tracker, pid_t host_tid)
{
	struct timed_thread *sleeper;

	HASH_FIND_INT(tracker->sleepers, &host_tid, sleeper);
	return sleeper;
}

static void add_link(struct progress *progress, const struct cause_id *id, uint64_t ns)
{
	FOR_EACH(link, progress->chain, progress->chain_count)
		if (cause_id_equal(&link->id, id)) {
			link->duration_ns += ns;
			return;
		}
	noise_chain_shorten(progress->chain, &progress->chain_count, NOISE_CHAIN_LIMIT - 1);
	progress->chain[progress->chain_count++] = (struct noise_link){ *id, ns };
}

static void charge(struct timed_thread *sleeper, const struct cpu_history_entry *entry)
{
	struct progress *progress = &sleeper->progress;
	struct wakeup_stretch stretch = entry->stretch;

	if (stretch.holder == WAKEUP_HOLDER_THREAD &&
	    entry->holder.task.host_tid == sleeper->host_tid)
		stretch.holder = WAKEUP_HOLDER_SLEEPER;
	while (progress->split.now_ns < stretch.until_ns) {
		struct wakeup_piece piece = wakeup_split_take(&progress->split, &stretch);
		struct cause_id id = piece.step == LATENCY_STEPS ? entry->holder
								 : latency_step_cause(piece.step);

		add_link(progress, &id, piece.duration_ns);
	}
}

static void advance_cpu(struct tracked_cpu *cpu, uint64_t now_ns)
{
	const struct cpu_history_entry *entry = cpu_history_advance(&cpu->history, now_ns);

	for (struct timed_thread *sleeper = entry ? cpu->waking : NULL; sleeper;
	     sleeper = sleeper->next)
		charge(sleeper, entry);
}

/* `cpu` is NULL if the thread is no longer waking up. */
static void move(const struct wakeup_tracker *tracker, struct timed_thread *sleeper,
		 struct tracked_cpu *cpu)
{
	if (sleeper->cpu) {
		advance_cpu(sleeper->cpu, tracker->now_ns);
		DL_DELETE(sleeper->cpu->waking, sleeper);
	}
	sleeper->cpu = cpu;
	if (cpu)
		DL_APPEND(cpu->waking, sleeper);
}

static void finish(struct wakeup_tracker *tracker, struct timed_thread *sleeper,
		   struct progress *progress)
{
	const struct wakeup_split *split = &progress->split;

	move(tracker, sleeper, NULL);
	FOR_EACH(link, progress->chain, progress->chain_count)
		if (link->id.kind == CAUSE_THREAD)
			link->id.cgroup_id = owner_table_cgroup_id(
				tracker->setup.result->owner_table, &link->id);

	struct noise_gap wakeup = {
		.at_ns = split->deadline_ns - tracker->start_ns,
		.duration_ns = split->now_ns - split->deadline_ns,
		.chain = progress->chain,
		.chain_count = progress->chain_count,
		.unix_ns =
			tracker->wall_offset_ns ? split->deadline_ns + tracker->wall_offset_ns : 0,
		.wakeup = split->result,
	};
	uint64_t *longest_ns = &tracker->setup.result->workload.longest_wakeup_ns;
	*longest_ns = MAX(*longest_ns, wakeup.duration_ns);
	if (thread_sums_add(&sleeper->sums, &wakeup, tracker->setup.result->latency_limit_ns) < 0)
		tracker->error = -ENOMEM;
}

/* The thread's way to its CPU cannot be followed any further. */
static void give_up(struct wakeup_tracker *tracker, struct timed_thread *sleeper)
{
	move(tracker, sleeper, NULL);
	tracker->setup.result->workload.untimed_wakeups++;
}

/* NULL if the thread is not watched, or has no place. */
static struct timed_thread *get_sleeper(struct wakeup_tracker *tracker, pid_t host_tid,
					bool is_realtime)
{
	struct timed_thread *sleeper = find_sleeper(tracker, host_tid);
	struct noise_thread *thread =
		sleeper ? NULL : tracker->setup.find(tracker->setup.context, host_tid);

	if (!thread)
		return sleeper;
	if (HASH_COUNT(tracker->sleepers) >= (is_realtime ? 2U : 1U) * WAKEUP_THREAD_LIMIT) {
		tracker->setup.result->workload.untimed_wakeups++;
		return NULL;
	}
	sleeper = calloc(1, sizeof(*sleeper));
	if (sleeper) {
		*sleeper = (struct timed_thread){ host_tid, { &thread->latency } };
		HASH_ADD_INT(tracker->sleepers, host_tid, sleeper);
	}
	if (!sleeper || !HASH_WAS_ADDED(sleeper)) {
		free(sleeper);
		tracker->error = -ENOMEM;
		return NULL;
	}
	thread->latency.ends_at_switch = !tracker->setup.sees_call_ends;
	thread->latency.causes.owner_table = tracker->setup.result->owner_table;
	return sleeper;
}

/* The time that the history no longer has is slack as far as that goes, and else unknown. */
static void replay(struct timed_thread *sleeper, const struct cpu_history *history,
		   uint64_t latest_ns)
{
	uint64_t oldest = history->count - MIN(history->count, CPU_HISTORY_LENGTH);
	uint64_t from_ns = history->entries[oldest % CPU_HISTORY_LENGTH].from_ns;

	charge(sleeper, &(struct cpu_history_entry){
				.stretch = { MIN(from_ns, latest_ns), WAKEUP_HOLDER_IDLE } });
	charge(sleeper, &(struct cpu_history_entry){ .stretch = { from_ns },
						     .holder = cause_id_of_kind(CAUSE_UNKNOWN) });
	for (uint64_t i = oldest; i < history->count; i++)
		charge(sleeper, &history->entries[i % CPU_HISTORY_LENGTH]);
}

static bool is_running(const struct tracked_cpu *cpu, pid_t host_tid)
{
	return cpu->history.is_known && cpu->history.task.task.host_tid == host_tid;
}

/* A wake-up can have two events, and is counted at the one of that type. */
static void count_untimed(struct wakeup_tracker *tracker, const struct trace_event *event,
			  enum trace_event_type type)
{
	if (tracker->now_ns < tracker->end_ns && event->type == type &&
	    tracker->setup.find(tracker->setup.context, event->cause.task.host_tid))
		tracker->setup.result->workload.untimed_wakeups++;
}

/* Begins the wake-up, if the event comes from a timer's callback. */
static struct timed_thread *begin(struct wakeup_tracker *tracker, const struct trace_event *event)
{
	struct tracked_cpu *origin = find_cpu(tracker, event->origin_cpu);
	pid_t host_tid = event->cause.task.host_tid;
	bool is_realtime =
		event->type == TRACE_WAKEUP && event->rank < PRIORITY_FIRST_ORDINARY_RANK;

	if (!event->in_interrupt || tracker->now_ns < tracker->start_ns)
		return NULL;
	/* It may have been a timer, as the kernel keeps those off an isolated CPU if it can. */
	if (!origin) {
		count_untimed(tracker, event, TRACE_WAKING);
		return NULL;
	}

	const struct trace_timer *timer = &origin->timer;
	if (!origin->is_in_callback ||
	    origin->callback_handler_ns != cpu_history_handler_ns(&origin->history))
		return NULL;
	/* The timer's start was not seen, or it is on a clock that was set. */
	if (!timer->deadline_ns || timer->deadline_ns >= tracker->now_ns) {
		count_untimed(tracker, event, TRACE_WAKEUP);
		return NULL;
	}
	if (timer->deadline_ns < tracker->start_ns || timer->deadline_ns >= tracker->end_ns)
		return NULL;

	struct timed_thread *sleeper = get_sleeper(tracker, host_tid, is_realtime);
	if (!sleeper)
		return NULL;
	advance_cpu(origin, tracker->now_ns);
	sleeper->progress.chain_count = sleeper->at_switch.chain_count = 0;
	wakeup_split_begin(&sleeper->progress.split, timer->deadline_ns, timer->slack_ns);
	replay(sleeper, &origin->history, timer->deadline_ns + timer->slack_ns);
	wakeup_split_wake(&sleeper->progress.split, origin->callback_ns,
			  origin->callback_handler_ns);
	return sleeper;
}

static void on_wakeup(struct wakeup_tracker *tracker, struct tracked_cpu *cpu,
		      const struct trace_event *event)
{
	struct timed_thread *sleeper = find_sleeper(tracker, event->cause.task.host_tid);

	if (!sleeper || !sleeper->cpu)
		sleeper = begin(tracker, event);
	if (!sleeper || sleeper->at_switch.chain_count)
		return;
	move(tracker, sleeper, cpu);
	if (event->type != TRACE_WAKEUP)
		return;
	advance_cpu(cpu, tracker->now_ns);
	wakeup_split_set_rank(&sleeper->progress.split, event->rank);
	if (event->is_local)
		wakeup_split_wake(&sleeper->progress.split, 0,
				  cpu_history_handler_ns(&cpu->history));
	/* It had not left its CPU yet, so no switch will come. */
	if (is_running(cpu, sleeper->host_tid)) {
		sleeper->progress.split.result.is_overrun = true;
		finish(tracker, sleeper, &sleeper->progress);
	}
}

static void on_switch(struct wakeup_tracker *tracker, struct tracked_cpu *cpu,
		      const struct trace_event *event)
{
	struct timed_thread *sleeper, *next;

	DL_FOREACH_SAFE(cpu->waking, sleeper, next)
	{
		bool arrives = sleeper->host_tid == event->cause.task.host_tid;
		bool has_run = sleeper->at_switch.chain_count;

		wakeup_split_switch(&sleeper->progress.split, event->rank, arrives);
		if (arrives && !tracker->setup.sees_call_ends)
			finish(tracker, sleeper, &sleeper->progress);
		else if (arrives && !has_run)
			sleeper->at_switch = sleeper->progress;
		else if (has_run && sleeper->host_tid == event->task.ids.host_tid &&
			 event->state != TASK_PREEMPTED)
			finish(tracker, sleeper, &sleeper->at_switch);
	}
}

static void on_call(struct wakeup_tracker *tracker, struct tracked_cpu *cpu, bool is_end)
{
	struct timed_thread *sleeper, *next;

	DL_FOREACH_SAFE(cpu->waking, sleeper, next)
	if (sleeper->at_switch.chain_count && is_running(cpu, sleeper->host_tid))
		finish(tracker, sleeper, is_end ? &sleeper->progress : &sleeper->at_switch);
}

static struct trace_timer *timer_slot(struct wakeup_tracker *tracker, uint64_t address)
{
	return &tracker->timers[address * 0x9e3779b97f4a7c15 >> (64 - TIMER_BITS)];
}

static void on_expiry(struct wakeup_tracker *tracker, struct tracked_cpu *cpu,
		      const struct trace_timer *timer)
{
	struct trace_timer *set = timer_slot(tracker, timer->address);

	cpu->timer = *timer;
	cpu->is_in_callback = true;
	if (!timer->deadline_ns && timer->address && set->address == timer->address) {
		cpu->timer = *set;
		cpu->timer.deadline_ns += timer->offset_ns;
		set->address = 0;
	}
	cpu->callback_ns = tracker->now_ns;
	cpu->callback_handler_ns = cpu_history_handler_ns(&cpu->history);
	cpu->has_seen_function = false;
}

static void on_local(struct wakeup_tracker *tracker, struct tracked_cpu *cpu,
		     const struct trace_event *event)
{
	advance_cpu(cpu, tracker->now_ns);
	if (event->type == TRACE_SWITCH) {
		on_switch(tracker, cpu, event);
		cpu->is_in_callback = false;
	}
	while (event->type == TRACE_LOST_BEGIN && cpu->waking)
		give_up(tracker, cpu->waking);
	cpu_history_apply(&cpu->history, event);
}

/* A thread that falls asleep twice was woken in between, by events that are missing. */
static void follow_sleep(struct wakeup_tracker *tracker, const struct trace_event *event)
{
	bool is_woken = event->type == TRACE_WAKING || event->type == TRACE_WAKEUP;
	bool falls_asleep = event->type == TRACE_SWITCH && event->state == TASK_BLOCKED;
	struct timed_thread *sleeper = NULL;

	if (is_woken || falls_asleep)
		sleeper = find_sleeper(tracker, is_woken ? event->cause.task.host_tid
							 : event->task.ids.host_tid);
	if (!sleeper)
		return;
	if (falls_asleep && sleeper->is_asleep && tracker->now_ns < tracker->end_ns)
		tracker->setup.result->workload.untimed_wakeups++;
	sleeper->is_asleep = falls_asleep;
}

void wakeup_tracker_feed(struct wakeup_tracker *tracker, const struct trace_event *event)
{
	struct tracked_cpu *cpu = find_cpu(tracker, event->cpu);
	struct timed_thread *sleeper;

	tracker->now_ns = MAX(tracker->now_ns, event->time_ns);
	follow_sleep(tracker, event);
	if (event->type == TRACE_MIGRATE) {
		sleeper = find_sleeper(tracker, event->cause.task.host_tid);
		if (sleeper && sleeper->cpu && cpu)
			move(tracker, sleeper, cpu);
		else if (sleeper && sleeper->cpu)
			give_up(tracker, sleeper);
	}
	if (!cpu)
		return;
	switch (event->type) {
	case TRACE_TIMER_SET:
		*timer_slot(tracker, event->timer.address) = event->timer;
		break;
	case TRACE_TIMER_EXPIRY:
		on_expiry(tracker, cpu, &event->timer);
		break;
	case TRACE_FUNCTION:
		if (cpu->has_seen_function)
			cpu->is_in_callback = false;
		cpu->has_seen_function = true;
		break;
	case TRACE_WAKING:
	case TRACE_WAKEUP:
		on_wakeup(tracker, cpu, event);
		break;
	case TRACE_CALL_BEGIN:
	case TRACE_CALL_END:
		on_call(tracker, cpu, event->type == TRACE_CALL_END);
		break;
	case TRACE_ROLE:
	case TRACE_ENTER:
	case TRACE_EXIT:
	case TRACE_SWITCH:
	case TRACE_LOST_BEGIN:
	case TRACE_LOST_END:
		on_local(tracker, cpu, event);
		break;
	default:
		break;
	}
}

int wakeup_tracker_advance(struct wakeup_tracker *tracker, uint64_t now_ns)
{
	tracker->now_ns = MAX(tracker->now_ns, now_ns);
	return tracker->error;
}

void wakeup_tracker_release(struct wakeup_tracker *tracker, struct noise_thread *sums)
{
	struct timed_thread *sleeper = find_sleeper(tracker, sums->ids.host_tid);

	if (!sleeper)
		return;

	/* A wake-up that has not ended counts only if it is the longest, as it would be cut. */
	if (sleeper->cpu && sleeper->at_switch.chain_count)
		finish(tracker, sleeper, &sleeper->at_switch);
	else if (sleeper->cpu && tracker->now_ns - sleeper->progress.split.deadline_ns >
					 sleeper->sums.lengths.max_ns)
		finish(tracker, sleeper, &sleeper->progress);
	move(tracker, sleeper, NULL);
	if (thread_sums_finish(&sleeper->sums) < 0)
		tracker->error = -ENOMEM;
	HASH_DEL(tracker->sleepers, sleeper);
	free(sleeper);
}
