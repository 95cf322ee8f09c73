/* The tracker's threads, and how the time of each state is charged. */

#include "base/duration.h"
#include "noise/stalls/state.h"

/* Threads that are not watched are forgotten beyond this number, the oldest first. */
#define BYSTANDER_LIMIT 4096
/* Who had the CPU during a shorter wait is not looked up. */
#define SHORTEST_EXPLAINED_NS (10 * NS_PER_US)
#define NAMED_HOLDERS 3

struct stall_tracker *stall_tracker_new(const struct stall_tracker_setup *setup,
					const struct book_rules *rules)
{
	struct stall_tracker *tracker = calloc(1, sizeof(*tracker));

	if (!tracker)
		return NULL;
	*tracker = (struct stall_tracker){ *setup, *rules, .start_ns = UINT64_MAX,
					   .end_ns = UINT64_MAX };
	classify_calls_init(&tracker->calls);
	tracker->cpus = calloc(setup->targets->count + 1, sizeof(*tracker->cpus));

	bool is_whole = tracker->cpus;
	for (size_t i = 0; is_whole && i < setup->targets->count; i++) {
		tracker->cpus[i].number = setup->targets->list[i].cpu;
		tracker->cpus[i].history = calloc(1, sizeof(struct history));
		is_whole = tracker->cpus[i].history;
	}
	if (is_whole)
		return tracker;
	stall_tracker_free(tracker);
	return NULL;
}

static void free_thread(struct stall_thread *thread)
{
	if (thread->time)
		thread_time_free(thread->time);
	free(thread->time);
	free(thread->recent);
	free(thread);
}

void stall_tracker_free(struct stall_tracker *tracker)
{
	if (!tracker)
		return;

	struct stall_thread *thread = tracker->threads;
	HASH_CLEAR(hh, tracker->threads);
	while (thread) {
		struct stall_thread *next = thread->hh.next;

		free_thread(thread);
		thread = next;
	}
	FOR_EACH(cpu, tracker->cpus, tracker->setup.targets->count)
		free(cpu->history);
	free(tracker->cpus);
	free(tracker);
}

void stall_tracker_set_window(struct stall_tracker *tracker, uint64_t start_ns, uint64_t end_ns)
{
	tracker->start_ns = start_ns;
	tracker->end_ns = end_ns;
}

void stall_tracker_set_wall_clock(struct stall_tracker *tracker, uint64_t offset_ns)
{
	if (tracker->start_ns != UINT64_MAX)
		tracker->rules.wall_start_ns = tracker->start_ns + offset_ns;
}

void stall_tracker_note_quota(struct stall_tracker *tracker)
{
	tracker->has_quota = true;
}

uint64_t stall_tracker_longest_unclassified_ns(const struct stall_tracker *tracker)
{
	return tracker->longest_unclassified_ns;
}

bool stall_tracker_set_time(struct stall_tracker *tracker, uint64_t time_ns)
{
	uint64_t inside_ns = MIN(time_ns, tracker->end_ns);

	tracker->now_ns = MAX(tracker->now_ns, inside_ns - MIN(inside_ns, tracker->start_ns));
	return time_ns <= tracker->end_ns;
}

struct stall_cpu *stall_tracker_cpu(const struct stall_tracker *tracker, int cpu)
{
	const struct trace_target *target = trace_targets_find(tracker->setup.targets, cpu);

	return target ? &tracker->cpus[target - tracker->setup.targets->list] : NULL;
}

const struct stall_party *stall_cpu_handler(const struct stall_cpu *cpu)
{
	for (int level = STALL_HANDLER_LEVELS - 1; level >= 0; level--)
		if (cpu->active_handlers & 1U << level)
			return &cpu->handlers[level];
	return NULL;
}

bool stall_tracker_is_in_own_code(const struct stall_tracker *tracker,
				  const struct stall_thread *thread)
{
	return thread->state == STATE_RUNNING && !thread->is_reclaiming &&
	       !stall_tracker_cpu(tracker, thread->cpu)->active_handlers;
}

struct stall_thread *stall_tracker_find(const struct stall_tracker *tracker, pid_t host_tid)
{
	struct stall_thread *thread;

	HASH_FIND_INT(tracker->threads, &host_tid, thread);
	return thread;
}

void stall_tracker_forget(struct stall_tracker *tracker, struct stall_thread *thread)
{
	struct stall_cpu *cpu = stall_tracker_cpu(tracker, thread->cpu);

	assert(!thread->time);
	if (cpu && cpu->running == thread) {
		cpu->running = NULL;
		cpu->is_known = false;
	}
	HASH_DEL(tracker->threads, thread);
	free_thread(thread);
}

/* Forgets half of them at once, so that the walk past the watched threads is rare. */
static void forget_bystanders(struct stall_tracker *tracker)
{
	struct stall_thread *thread, *next;

	HASH_ITER(hh, tracker->threads, thread, next) {
		if (HASH_COUNT(tracker->threads) - tracker->watched_count <= BYSTANDER_LIMIT / 2)
			return;
		if (!thread->time && thread->state != STATE_RUNNING)
			stall_tracker_forget(tracker, thread);
	}
}

struct stall_thread *stall_tracker_get(struct stall_tracker *tracker, pid_t host_tid)
{
	struct stall_thread *thread = stall_tracker_find(tracker, host_tid);

	if (thread)
		return thread;
	if (HASH_COUNT(tracker->threads) - tracker->watched_count >=
	    BYSTANDER_LIMIT + tracker->setup.targets->count)
		forget_bystanders(tracker);
	thread = calloc(1, sizeof(*thread));
	if (thread) {
		*thread = (struct stall_thread){ host_tid, .since_ns = tracker->now_ns, .cpu = -1 };
		HASH_ADD_INT(tracker->threads, host_tid, thread);
	}
	if (thread && HASH_WAS_ADDED(thread))
		return thread;
	free(thread);
	tracker->error = -ENOMEM;
	return NULL;
}

static void account_running(struct stall_tracker *tracker, struct stall_thread *thread, uint64_t ns)
{
	const struct stall_party *handler =
		stall_cpu_handler(stall_tracker_cpu(tracker, thread->cpu));
	struct thread_time *time = thread->time;

	if (handler) {
		struct stall_part part = { STALL_PREEMPTED, .duration_ns = ns, .other = *handler };

		thread_time_add_stall(time, thread->since_ns,
				      handler->id.kind == CAUSE_SOFTIRQ ? START_SOFTIRQ
									: START_INTERRUPT,
				      &part, 1, NULL);
	} else if (thread->is_reclaiming) {
		struct stall_part part = thread->wait;

		part.duration_ns = ns;
		part.stack = time->stay ? time->stay_part.stack : 0;
		thread_time_add_stall(time, thread->since_ns, START_FRESH, &part, 1, NULL);
	} else {
		thread_time_add_own(time, ns);
		thread_time_expire(time);
	}
}

/* A CPU idles beside a runnable thread if a limit holds that back, or while the CPU wakes up. */
static void name_idle_time(const struct stall_tracker *tracker, const struct stall_thread *thread,
			   struct stall_part *part)
{
	bool is_long = part->duration_ns >= NS_PER_MS;

	part->other = (struct stall_party){ 0 };
	if (is_long && (tracker->has_quota || !thread->has_waker))
		part->reason = STALL_THROTTLED;
	else
		part->other.id = cause_id_of_kind(CAUSE_UNEXPLAINED);
}

static void account_runnable(struct stall_tracker *tracker, struct stall_thread *thread,
			     uint64_t ns)
{
	const struct stall_cpu *cpu = stall_tracker_cpu(tracker, thread->cpu);
	struct thread_time *time = thread->time;
	struct stall_part parts[NAMED_HOLDERS + 1];
	size_t count = 0;

	if (thread->is_waking && history_is_idle(&cpu->task) &&
	    ns < tracker->setup.waking_limit_ns) {
		time->book.thread->stalls.times.waking_ns += ns;
		return;
	}
	/* A stall may have many waits, so each is explained from a part of the length that counts.
	 */
	if (thread->wait.reason == STALL_PREEMPTED && ns >= SHORTEST_EXPLAINED_NS &&
	    book_wants(&time->book, time->rules, 4 * (ns + thread_time_open_ns(time))))
		count = history_sum(cpu->history, thread->since_ns, tracker->now_ns, parts,
				    NAMED_HOLDERS);
	FOR_EACH(part, parts, count) {
		ns -= part->duration_ns;
		if (history_is_idle(&part->other))
			name_idle_time(tracker, thread, part);
	}
	if (ns)
		parts[count++] = (struct stall_part){ thread->wait.reason, .duration_ns = ns };
	thread_time_add_stall(time, thread->since_ns, START_PREEMPTION, parts, count, NULL);
}

static void account_asleep(struct stall_tracker *tracker, struct stall_thread *thread, uint64_t ns)
{
	struct thread_time *time = thread->time;
	struct stall_times *times = &time->book.thread->stalls.times;
	struct stall_chain chain;

	if (thread->verdict == CLASSIFY_IDLE) {
		times->idle_ns += ns;
		return;
	}
	if (thread->verdict == CLASSIFY_NOT_KNOWN) {
		times->unclassified_ns += ns;
		tracker->longest_unclassified_ns = MAX(tracker->longest_unclassified_ns, ns);
		return;
	}
	thread->wait.duration_ns = ns;
	stall_chain_follow(tracker, thread, &chain);
	thread_time_add_stall(time, thread->since_ns, START_FRESH, &thread->wait, 1,
			      chain.count ? &chain : NULL);
}

void stall_tracker_account(struct stall_tracker *tracker, struct stall_thread *thread)
{
	uint64_t ns = tracker->now_ns - thread->since_ns;

	thread->polled_ns = 0;
	if (!ns || thread->state == STATE_ENDED)
		return;
	if (thread->time) {
		struct stall_times *times = &thread->time->book.thread->stalls.times;

		times->lifetime_ns += ns;
		thread->time->cpu = thread->cpu;
		if (thread->state == STATE_RUNNING)
			account_running(tracker, thread, ns);
		else if (thread->state == STATE_RUNNABLE)
			account_runnable(tracker, thread, ns);
		else if (thread->state == STATE_ASLEEP)
			account_asleep(tracker, thread, ns);
		else
			times->unseen_ns += ns;
		tracker->error = tracker->error ?: thread->time->error;
	}
	if ((thread->state == STATE_RUNNABLE || thread->state == STATE_ASLEEP) &&
	    stall_chain_remember(thread, tracker->now_ns) < 0)
		tracker->error = -ENOMEM;
	thread->since_ns = tracker->now_ns;
}

void stall_tracker_account_until(struct stall_tracker *tracker, struct stall_thread *thread,
				 uint64_t until_ns)
{
	uint64_t now_ns = tracker->now_ns;

	tracker->now_ns = MAX(until_ns, thread->since_ns - thread->polled_ns);
	if (thread->time && tracker->now_ns < thread->since_ns)
		thread_time_take_back(thread->time, thread->since_ns - tracker->now_ns);
	thread->since_ns = MIN(thread->since_ns, tracker->now_ns);
	stall_tracker_account(tracker, thread);
	tracker->now_ns = now_ns;
}

static bool is_stalled(const struct stall_thread *thread)
{
	return thread->state == STATE_RUNNABLE ||
	       (thread->state == STATE_ASLEEP && thread->verdict == CLASSIFY_STALL);
}

static void end_stalls(struct stall_tracker *tracker, struct stall_thread *thread)
{
	stall_tracker_account(tracker, thread);
	if (!thread->time)
		return;
	thread_time_rest(thread->time, is_stalled(thread));
	tracker->error = tracker->error ?: thread->time->error;
}

void stall_tracker_lose(struct stall_tracker *tracker, struct stall_thread *thread)
{
	struct stall_cpu *cpu = stall_tracker_cpu(tracker, thread->cpu);

	end_stalls(tracker, thread);
	if (cpu && cpu->running == thread) {
		cpu->running = NULL;
		cpu->is_known = false;
	}
	if (thread->state != STATE_ENDED)
		thread->state = STATE_UNSEEN;
	thread->is_in_fault = thread->is_reclaiming = false;
	thread->exact_call = (struct place){ 0 };
}

void stall_tracker_watch(struct stall_tracker *tracker, struct noise_thread *sums)
{
	struct stall_thread *thread = stall_tracker_get(tracker, sums->ids.host_tid);

	if (!thread || thread->time)
		return;
	stall_tracker_account(tracker, thread);
	thread->time = calloc(1, sizeof(*thread->time));
	if (!thread->time) {
		tracker->error = -ENOMEM;
		return;
	}
	thread->time->book.thread = sums;
	thread->time->rules = &tracker->rules;
	tracker->watched_count++;
}

void stall_tracker_release(struct stall_tracker *tracker, struct noise_thread *sums)
{
	struct stall_thread *thread = stall_tracker_find(tracker, sums->ids.host_tid);

	if (!thread || !thread->time)
		return;
	end_stalls(tracker, thread);
	if (book_finish(&thread->time->book) < 0)
		tracker->error = -ENOMEM;
	thread_time_free(thread->time);
	free(MOVE(thread->time));
	tracker->watched_count--;
}

int stall_tracker_advance(struct stall_tracker *tracker, uint64_t now_ns)
{
	stall_tracker_set_time(tracker, now_ns);
	FOR_EACH(cpu, tracker->cpus, tracker->setup.targets->count) {
		struct stall_thread *thread = cpu->running;

		if (!thread || !thread->time || !stall_tracker_is_in_own_code(tracker, thread))
			continue;

		uint64_t polled_ns = thread->polled_ns + tracker->now_ns - thread->since_ns;
		stall_tracker_account(tracker, thread);
		thread->polled_ns = polled_ns;
	}
	return tracker->error;
}

static void keep_part(struct stall_part *part, const struct stack_names_source *source)
{
	part->stack = part->stack ? source->keep(source->context, part->stack) : 0;
	part->other_stack =
		part->other_stack ? source->keep(source->context, part->other_stack) : 0;
}

void stall_tracker_keep_stacks(struct stall_tracker *tracker,
			       const struct stack_names_source *source)
{
	struct stall_thread *thread, *next;

	HASH_ITER(hh, tracker->threads, thread, next) {
		if (!thread->time)
			continue;
		keep_part(&thread->wait, source);
		stack_names_keep_stalls(&thread->time->book.thread->stalls, source);
		stack_names_keep_stalls(&thread->time->book.unclear, source);
	}
}
