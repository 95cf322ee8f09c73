#include "noise/engines/passive/sched_tracker.h"

#include <utlist.h>

#include "noise/engines/passive/cpu_share.h"
#include "noise/engines/passive/unmatched_waits.h"
#include "noise/stream/gap_writer.h"

#define BIT(kind) (1U << (kind))
/* Interrupts that hold up a wake-up on an idle CPU for this long make a gap of it. */
#define WAKING_INTERRUPT_LIMIT_NS (100 * NS_PER_US)

/* How long another thread must have used a CPU most, to replace a main user that is still active.
 */
#define CHALLENGE_NS NS_PER_S
#define ACTIVE_NS (100 * NS_PER_US)

struct watch_cpu {
	struct gap_feed feed;
	bool is_known; /* `task` is what runs */
	bool is_losing;
	struct noise_task task;
	unsigned interrupts; /* a bit for each kind that is running */
	struct watched *running, *waiters;
	struct stall stall;
	uint64_t counted_ns, waking_interrupt_ns;
	struct stall strangers_wait; /* of `task`, if it is not known yet whether it is watched */

	struct watched *main_user;
	struct usage usage;
	uint64_t credited_ns;
	pid_t challenger;
	uint64_t takeover_ns;
};

struct watch {
	struct lanes *lanes;
	struct watch_cpu *cpus; /* one for each lane */
	struct watched_set set;
	pid_t *processes;
	size_t process_count;
	bool follows_processes, has_quota, expects_strangers;
	struct strangers strangers;
	uint64_t now_ns;
};

struct watch *watch_new(struct lanes *lanes, struct noise_result *result, uint64_t threshold_ns)
{
	AUTO_FREE struct watch *watch = calloc(1, sizeof(*watch));

	if (!watch || !(watch->cpus = calloc(lanes->count + 1, sizeof(*watch->cpus))))
		return NULL;
	watch->lanes = lanes;
	watch->set.result = result;
	watch->set.threshold_ns = threshold_ns;
	watch->set.waking_limit_ns = STALL_WAKING_LIMIT_NS;
	for (size_t i = 0; i < lanes->count; i++)
		watch->cpus[i].feed = (struct gap_feed){ lanes, &lanes->lanes[i], threshold_ns,
							 .is_exact = true, .is_on = true };
	watch_set_window(watch, &(struct noise_window){ NOISE_NEVER, NOISE_NEVER });
	return MOVE(watch);
}

void watch_set_window(struct watch *watch, const struct noise_window *window)
{
	watch->set.window = *window;
	FOR_EACH(cpu, watch->cpus, watch->lanes->count)
		cpu->feed.window = *window;
}

void watch_set_limit(struct watch *watch, uint64_t limit_ns)
{
	watch->set.waking_limit_ns = MIN(limit_ns ?: UINT64_MAX, STALL_WAKING_LIMIT_NS);
}

void watch_expect_strangers(struct watch *watch)
{
	watch->expects_strangers = true;
}

void watch_note_quota(struct watch *watch)
{
	watch->has_quota = true;
}

void watch_add_process(struct watch *watch, pid_t pid)
{
	pid_t *place = ARRAY_PUSH(watch->processes, watch->process_count);

	watch->follows_processes = true;
	watch->lanes->failed |= !place;
	if (place)
		*place = pid;
}

static struct watched *add_thread(struct watch *watch, const struct noise_task *task)
{
	struct watched *thread =
		watched_find(&watch->set, task->ids.host_tid) ?: watched_add(&watch->set, task);

	watch->lanes->failed |= !thread;
	return thread;
}

void watch_add_thread(struct watch *watch, const struct noise_task *task, int cpu)
{
	struct watched *thread = add_thread(watch, task);

	if (thread && !thread->was_seen)
		thread->sums.cpu = cpu;
}

static struct watched *watched_on(const struct watch *watch, const struct watch_cpu *cpu,
				  pid_t host_tid)
{
	struct watched *thread = watched_find(&watch->set, host_tid);

	return thread && (!thread->home || thread->home == cpu) ? thread : NULL;
}

/* The running thread, if it is watched. Its process shows only while it runs. */
static struct watched *recognise(struct watch *watch, const struct watch_cpu *cpu,
				 const struct noise_task *task)
{
	struct watched *thread = watched_on(watch, cpu, task->ids.host_tid);

	FOR_EACH(pid, watch->processes, thread || !task->ids.pid ? 0 : watch->process_count)
		if (*pid == task->ids.pid)
			return add_thread(watch, task);
	return thread;
}

static void describe(const struct watch_cpu *cpu, struct noise_task *task)
{
	task->is_measuring = cpu->running && !cpu->waiters;
	task->is_own = cpu->running || (cpu->main_user && task->ids.pid &&
					cpu->main_user->sums.ids.pid == task->ids.pid);
}

/* Tells attribution who runs and in what role, and whose time it is if the CPU idles. */
static void tell_role(struct watch *watch, struct watch_cpu *cpu)
{
	bool is_waking = cpu->stall.is_waking && stall_lasts(&cpu->stall) && !watch->has_quota;
	struct noise_event event = { watch->now_ns, NOISE_ROLE, .task = cpu->task,
				     .cause.kind = is_waking ? CAUSE_UNEXPLAINED : CAUSE_THROTTLE };

	describe(cpu, &event.task);
	if (cpu->is_known)
		lanes_push(watch->lanes, cpu->feed.lane, &event);
}

static void end_waking(struct watch_cpu *cpu)
{
	cpu->stall.is_waking &= !stall_lasts(&cpu->stall);
	for (struct watched *thread = cpu->waiters; thread; thread = thread->next_waiter)
		thread->stall.is_waking = false;
}

/* Comes before every change to the CPU. */
static void count_time(struct watch *watch, struct watch_cpu *cpu)
{
	uint64_t ns = window_overlap(&watch->set.window, cpu->counted_ns, watch->now_ns);

	if (cpu->running)
		cpu->running->sums.run_ns += ns;
	if (cpu->running || (cpu->waiters && cpu->is_known))
		cpu->feed.lane->result->busy_ns += ns;
	if (!cpu->waiters || !cpu->stall.is_waking)
		cpu->waking_interrupt_ns = 0;
	else if (cpu->interrupts && (cpu->waking_interrupt_ns += watch->now_ns - cpu->counted_ns) >=
					    WAKING_INTERRUPT_LIMIT_NS)
		end_waking(cpu);
	cpu->counted_ns = watch->now_ns;
}

static void set_stalled(struct watch *watch, struct watch_cpu *cpu, bool is_stalled,
			enum stall_start start)
{
	struct stall done = stall_set(&cpu->stall, is_stalled, start, watch->now_ns);

	if (stall_counts(&done, 0, watch->set.waking_limit_ns))
		gap_feed_gap(&cpu->feed, done.since_ns, done.until_ns);
}

/* Comes after every change to the CPU. */
static void update(struct watch *watch, struct watch_cpu *cpu, enum stall_start start)
{
	set_stalled(watch, cpu,
		    (cpu->waiters && cpu->is_known) || (cpu->running && cpu->interrupts), start);
	if (cpu->running)
		watched_set_stalled(&watch->set, cpu->running, cpu->interrupts, start,
				    watch->now_ns);
}

/* Takes the thread off its CPU's books, and leaves its own stall as it is. */
static void unlink_thread(struct watch *watch, struct watched *thread)
{
	struct watch_cpu *cpu = MOVE(thread->on);

	if (!cpu)
		return;
	count_time(watch, cpu);
	if (cpu->running == thread)
		cpu->running = NULL;
	else
		DL_DELETE2(cpu->waiters, thread, previous_waiter, next_waiter);
}

static void withdraw(struct watch *watch, struct watched *thread)
{
	struct watch_cpu *cpu = thread->on;

	unlink_thread(watch, thread);
	if (cpu) {
		update(watch, cpu, STALL_FRESH);
		tell_role(watch, cpu);
	}
}

/* It sleeps, or is out of sight. */
static void lose_thread(struct watch *watch, struct watched *thread)
{
	withdraw(watch, thread);
	watched_set_stalled(&watch->set, thread, false, STALL_FRESH, watch->now_ns);
	thread->woken_ns = 0;
}

static void retire(struct watch *watch, struct watched *thread)
{
	lose_thread(watch, thread);
	if (thread->home)
		thread->home->main_user = NULL;
	/* Its number may now go to another process. */
	FOR_EACH(pid, watch->processes, watch->process_count)
		if (*pid == thread->sums.ids.tid)
			*pid = 0;
	watch->lanes->failed |= !watched_retire(&watch->set, thread, watch->now_ns);
}

static void link_waiter(struct watch *watch, struct watch_cpu *cpu, struct watched *thread,
			enum stall_start start)
{
	thread->on = cpu;
	DL_PREPEND2(cpu->waiters, thread, previous_waiter, next_waiter);
	watched_set_stalled(&watch->set, thread, cpu->is_known, start, watch->now_ns);
}

static void enqueue(struct watch *watch, struct watch_cpu *cpu, struct watched *thread)
{
	enum stall_start start = cpu->task.ids.host_tid ? STALL_FRESH : STALL_WAKING;

	withdraw(watch, thread);
	count_time(watch, cpu);
	link_waiter(watch, cpu, thread, start);
	update(watch, cpu, start);
	if (!cpu->task.ids.host_tid || cpu->running)
		tell_role(watch, cpu);
}

static void tell_wait(struct watch *watch, struct watch_cpu *cpu, const struct watched *thread)
{
	struct noise_event event = { watch->now_ns, NOISE_WAIT, .cause.task = thread->sums.ids,
				     .runtime_ns = window_overlap(&watch->set.window,
								  thread->stall.since_ns,
								  watch->now_ns) };

	if (stall_lasts(&thread->stall) && thread->stall.since_ns < cpu->stall.since_ns) {
		STR_COPY(event.cause.name, thread->sums.name);
		lanes_push(watch->lanes, cpu->feed.lane, &event);
	}
}

static void set_running(struct watch *watch, struct watch_cpu *cpu, struct watched *thread)
{
	tell_wait(watch, cpu, thread);
	if (thread->on == cpu)
		unlink_thread(watch, thread);
	else
		withdraw(watch, thread);
	thread->on = cpu;
	thread->was_seen = true;
	cpu->running = thread;
	watched_arrive(&watch->set, thread, cpu->feed.lane->cpu, watch->now_ns);
}

static bool is_preferred(const struct watch_cpu *cpu, const struct task_ids *ids)
{
	const struct task_ids *preferred = &cpu->feed.lane->preferred;

	return preferred->host_tid ? preferred->host_tid == ids->host_tid
				   : preferred->tid && preferred->tid == ids->tid;
}

/* A control loop that sleeps most of the time must not lose its place to what disturbs it. */
static bool wins_over(const struct watch *watch, struct watch_cpu *cpu, pid_t host_tid)
{
	uint64_t own_ns = usage_of(&cpu->usage, cpu->main_user->sums.ids.host_tid);
	bool leads = usage_of(&cpu->usage, host_tid) > own_ns / 4 * 5;
	bool is_early = watch->now_ns < watch->set.window.start_ns;
	bool is_due = own_ns < ACTIVE_NS || is_early;

	if (is_preferred(cpu, &cpu->task.ids))
		return true;
	if (is_preferred(cpu, &cpu->main_user->sums.ids) && (is_early || own_ns >= ACTIVE_NS))
		return false;
	if (leads && cpu->challenger != host_tid)
		cpu->takeover_ns = watch->now_ns + (is_due ? 0 : CHALLENGE_NS);
	if (leads || cpu->challenger == host_tid)
		cpu->challenger = leads ? host_tid : 0;
	return leads && watch->now_ns >= cpu->takeover_ns;
}

/* A main user that is being kept waiting stays one, or a long gap would end itself. */
static void choose_main_user(struct watch *watch, struct watch_cpu *cpu)
{
	pid_t host_tid = cpu->task.ids.host_tid;
	uint64_t ns = watch->now_ns - cpu->credited_ns;
	struct watched *old = cpu->main_user;

	cpu->credited_ns = watch->now_ns;
	if (watch->follows_processes || !cpu->is_known || !host_tid || cpu->task.is_self)
		return;
	usage_add(&cpu->usage, host_tid, ns, watch->now_ns);
	if (cpu->running || (cpu->waiters && watch->now_ns > watch->set.window.start_ns) ||
	    (old && !wins_over(watch, cpu, host_tid)))
		return;
	cpu->challenger = 0;
	cpu->feed.lane->result->user_changes += cpu->feed.lane->result->busy_ns > 0;
	if (old)
		retire(watch, old);

	struct watched *thread = add_thread(watch, &cpu->task);
	if (!thread)
		return;
	if (thread->home)
		thread->home->main_user = NULL;
	thread->home = cpu;
	cpu->main_user = thread;
	set_running(watch, cpu, thread);
	update(watch, cpu, STALL_FRESH);
	tell_role(watch, cpu);
}

/* Every event of a CPU shows who runs there. */
static void learn_task(struct watch *watch, struct watch_cpu *cpu, const struct noise_task *task)
{
	bool was_known = cpu->is_known,
	     is_news = !was_known || cpu->task.ids.host_tid != task->ids.host_tid;
	/* A thread that execs takes its process's number. */
	bool has_execed = is_news && cpu->running && watch->follows_processes && task->ids.pid &&
			  cpu->running->sums.ids.pid == task->ids.pid;

	count_time(watch, cpu);
	if (is_news && cpu->running)
		lose_thread(watch, cpu->running);
	if (is_news)
		cpu->credited_ns = watch->now_ns;
	cpu->task = *task;
	cpu->is_known = true;

	struct watched *thread = cpu->running ? NULL
				 : has_execed ? add_thread(watch, task)
					      : recognise(watch, cpu, task);
	if (thread && !is_news && !thread->was_seen)
		watched_add_stall(&watch->set, thread, &cpu->strangers_wait);
	if (is_news || thread)
		cpu->strangers_wait = (struct stall){ 0 };
	if (thread) {
		set_running(watch, cpu, thread);
		update(watch, cpu, STALL_FRESH);
	}
	/* Only now is it known that those who were runnable are waiting. */
	if (!was_known) {
		enum stall_start start = task->ids.host_tid ? STALL_FRESH : STALL_WAKING;

		gap_feed_on(&cpu->feed, watch->now_ns);
		for (struct watched *waiter = cpu->waiters; waiter; waiter = waiter->next_waiter)
			watched_set_stalled(&watch->set, waiter, true, start, watch->now_ns);
		update(watch, cpu, start);
	}
	if (cpu->running)
		watched_learn(cpu->running, task);
	if (is_news || thread)
		tell_role(watch, cpu);
}

static void on_interrupt(struct watch *watch, struct watch_cpu *cpu,
			 const struct noise_event *event)
{
	enum cause_kind kind = event->cause.kind;

	/* Whatever cannot be under it has lost its exit. */
	if (event->type == NOISE_EXIT)
		cpu->interrupts &= ~BIT(kind);
	else if (kind == CAUSE_SOFTIRQ)
		cpu->interrupts = BIT(kind);
	else if (!event->has_no_exit)
		cpu->interrupts = BIT(kind) | (cpu->interrupts &
					       (kind == CAUSE_NMI ? ~0U : BIT(CAUSE_SOFTIRQ)));
	update(watch, cpu, kind == CAUSE_SOFTIRQ ? STALL_SEQUEL : STALL_FRESH);
}

static void on_switch(struct watch *watch, struct watch_cpu *cpu, struct noise_event *event)
{
	struct watched *old = cpu->running,
		       *next = watched_on(watch, cpu, event->cause.task.host_tid);
	bool was_idle = !cpu->task.ids.host_tid;

	if (old)
		unlink_thread(watch, old);
	if (old && event->state == TASK_PREEMPTED)
		link_waiter(watch, cpu, old, STALL_SEQUEL);
	else if (old)
		watched_set_stalled(&watch->set, old, false, STALL_FRESH, watch->now_ns);
	cpu->interrupts = 0;
	cpu->task = (struct noise_task){ .ids = event->cause.task };
	STR_COPY(cpu->task.name, event->cause.name);
	cpu->strangers_wait = (struct stall){ 0 };
	if (!next && watch->expects_strangers)
		cpu->strangers_wait = (struct stall){
			strangers_take(&watch->strangers, event->cause.task.host_tid) ?: 1,
			watch->now_ns, was_idle
		};
	if (next) {
		if (next->sums.ids.tid)
			event->cause.task = next->sums.ids;
		/* Threads that take turns would otherwise make one endless gap. */
		if (next->on == cpu)
			set_stalled(watch, cpu, false, STALL_FRESH);
		set_running(watch, cpu, next);
	}
	if (was_idle && cpu->waiters)
		end_waking(cpu);
	describe(cpu, &cpu->task);
	event->is_to_measuring = cpu->task.is_measuring;
	event->cause.is_own = cpu->task.is_own;
	lanes_push(watch->lanes, cpu->feed.lane, event);
	update(watch, cpu, next ? STALL_FRESH : STALL_SEQUEL);
	if (!cpu->task.ids.host_tid && cpu->waiters)
		tell_role(watch, cpu);
	if (old && event->state == TASK_ENDED) {
		old->sums.has_ended = true;
		retire(watch, old);
	}
}

static void on_local(struct watch *watch, struct watch_cpu *cpu, const struct noise_event *original)
{
	struct noise_event event = *original;

	learn_task(watch, cpu, &event.task);
	if (event.type == NOISE_ROLE)
		return;
	if (event.type == NOISE_SWITCH)
		choose_main_user(watch, cpu);
	describe(cpu, &event.task);
	event.time_ns = watch->now_ns;
	if (event.type == NOISE_SWITCH) {
		on_switch(watch, cpu, &event);
		return;
	}
	lanes_push(watch->lanes, cpu->feed.lane, &event);
	if (event.type != NOISE_FUNCTION)
		on_interrupt(watch, cpu, &event);
}

/* What became of its threads cannot be known, so nothing is measured until an event shows who runs.
 */
static void on_loss(struct watch *watch, struct watch_cpu *cpu, const struct noise_event *event)
{
	count_time(watch, cpu);
	cpu->is_known = false;
	cpu->is_losing = event->type == NOISE_LOST_BEGIN;
	cpu->interrupts = 0;
	for (struct watched *thread; (thread = cpu->running ?: cpu->waiters);) {
		lose_thread(watch, thread);
		thread->was_seen = false;
	}
	if (cpu->stall.since_ns && stall_counts(&cpu->stall, 0, watch->set.waking_limit_ns))
		gap_feed_gap(&cpu->feed, cpu->stall.since_ns, cpu->stall.until_ns);
	cpu->stall = (struct stall){ 0 };
	lanes_mark(watch->lanes, cpu->feed.lane, event->type, watch->now_ns);
	gap_feed_off(&cpu->feed, watch->now_ns);
	if (watch->now_ns > watch->set.window.start_ns && !cpu->feed.lane->result->caveat[0])
		gap_feed_note_break(&cpu->feed, "trace events were lost", watch->now_ns);
}

/* After lost events, the thread may have last been seen on a CPU that is not watched. */
static void note_departure(struct watch *watch, const struct watched *thread)
{
	const struct lane *last = lanes_find(watch->lanes, thread->sums.cpu);
	struct watch_cpu *cpu = thread->on;

	if (!cpu && last && thread->sums.run_ns)
		cpu = &watch->cpus[last - watch->lanes->lanes];
	if (cpu && watch->now_ns > watch->set.window.start_ns)
		gap_feed_note_break(&cpu->feed, "a watched thread left for a CPU outside -c",
				    watch->now_ns);
}

static void on_arrival(struct watch *watch, struct watch_cpu *cpu, const struct noise_event *event)
{
	struct watched *thread = watched_find(&watch->set, event->cause.task.host_tid);
	bool counts = thread && cpu && !cpu->is_losing && (!thread->home || thread->home == cpu);

	if (!thread && watch->expects_strangers) {
		/* A move within the watched CPUs does not end the wait. */
		uint64_t since_ns = strangers_take(&watch->strangers, event->cause.task.host_tid);

		if (event->type == NOISE_WAKEUP || !since_ns)
			since_ns = watch->now_ns;
		if (cpu && !strangers_add(&watch->strangers, event->cause.task.host_tid, since_ns))
			watch->lanes->failed = true;
	}
	if (!thread || (event->type == NOISE_RUNNABLE && thread->was_seen))
		return;
	thread->was_seen = true;
	if (event->type == NOISE_MIGRATE && !cpu && !thread->home)
		note_departure(watch, thread);
	/* A thread can be woken before it has left, and is moved while it sleeps too. */
	if (event->type == NOISE_MIGRATE ? !thread->on : cpu && thread->on == cpu)
		return;
	if (!counts) {
		lose_thread(watch, thread);
		return;
	}
	if (event->type == NOISE_WAKEUP)
		thread->woken_ns = watch->now_ns;
	enqueue(watch, cpu, thread);
}

void watch_feed(struct watch *watch, struct lane *lane, const struct noise_event *event)
{
	struct watch_cpu *cpu = lane ? &watch->cpus[lane - watch->lanes->lanes] : NULL;

	watch->now_ns = MAX(watch->now_ns, event->time_ns);
	switch (event->type) {
	case NOISE_FORK:
		if (watch->follows_processes && recognise(watch, NULL, &event->task))
			add_thread(watch, &(struct noise_task){ .ids = event->cause.task });
		break;
	case NOISE_WAKEUP:
		lanes_push(watch->lanes, lane, event);
		on_arrival(watch, cpu, event);
		break;
	case NOISE_MIGRATE:
	case NOISE_RUNNABLE:
		on_arrival(watch, cpu, event);
		break;
	case NOISE_WAKING:
	case NOISE_IPI_SENT:
		lanes_push(watch->lanes, lane, event);
		break;
	case NOISE_FAULT:
	case NOISE_MINOR_FAULT_END:
	case NOISE_MAJOR_FAULT_END:
		if (cpu && cpu->running)
			watched_note_fault(&watch->set, cpu->running, event);
		break;
	case NOISE_LOST_BEGIN:
	case NOISE_LOST_END:
		/* Another CPU's loss may hide a wake-up or a move on any of ours. */
		FOR_EACH(each, cpu ?: watch->cpus, cpu ? 1 : watch->lanes->count)
			on_loss(watch, each, event);
		break;
	default:
		if (cpu && !cpu->is_losing)
			on_local(watch, cpu, event);
	}
}

void watch_advance(struct watch *watch, uint64_t now_ns)
{
	watch->now_ns = MAX(watch->now_ns, now_ns);
	FOR_EACH(cpu, watch->cpus, watch->lanes->count) {
		const struct stall *stall = &cpu->stall;

		count_time(watch, cpu);
		choose_main_user(watch, cpu);
		update(watch, cpu, STALL_FRESH);
		if (stall_counts(stall, watch->now_ns, watch->set.waking_limit_ns))
			gap_feed_silence(&cpu->feed, stall->since_ns,
					 stall->until_ns ?: watch->now_ns);
		else
			gap_feed_progress(&cpu->feed, stall->since_ns ?: watch->now_ns);
	}
}

void watch_visit(struct watch *watch, bool (*visit)(void *context, const struct noise_thread *),
		 void *context)
{
	FOR_EACH(bucket, watch->set.buckets, ARRAY_SIZE(watch->set.buckets))
		for (struct watched *thread = *bucket, *next; thread; thread = next) {
			next = thread->next;
			if (visit(context, &thread->sums) || thread->on)
				continue;
			thread->sums.has_ended = true;
			retire(watch, thread);
		}
}

size_t watch_thread_count(const struct watch *watch)
{
	return watch->set.count;
}

bool watch_knows_thread(const struct watch *watch, pid_t tid)
{
	FOR_EACH(bucket, watch->set.buckets, ARRAY_SIZE(watch->set.buckets))
		for (const struct watched *thread = *bucket; thread; thread = thread->next)
			if (thread->sums.ids.tid == tid)
				return true;
	return false;
}

void watch_finish(struct watch *watch)
{
	struct noise_result *result = watch->set.result;

	FOR_EACH(bucket, watch->set.buckets, ARRAY_SIZE(watch->set.buckets))
		while (*bucket)
			retire(watch, *bucket);
	FOR_EACH(thread, result->threads, result->thread_count)
		thread->is_unwatched = !thread->run_ns && !thread->noise_ns && thread->cpu >= 0 &&
				       !lanes_find(watch->lanes, thread->cpu);
	ARRAY_SORT(result->threads, result->thread_count, noise_thread_compare);
}

void watch_free(struct watch *watch)
{
	if (!watch)
		return;
	FOR_EACH(bucket, watch->set.buckets, ARRAY_SIZE(watch->set.buckets))
		for (struct watched *thread = *bucket, *next; thread; thread = next) {
			next = thread->next;
			free(thread);
		}
	strangers_free(&watch->strangers);
	free(watch->processes);
	free(watch->cpus);
	free(watch);
}
