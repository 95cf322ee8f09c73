/* The passive engine: it runs nothing on the CPUs, and watches a real workload's gaps. */

#include <sched.h>

#include "host/quotas.h"
#include "noise/engines/passive/sched_tracker.h"
#include "noise/stream/gap_writer.h"
#include "trace/clock.h"
#include "trace/perf_source.h"

/* An event is stamped before it is written, and its CPU may be held up in between. */
#define LATENESS_NS (10 * NS_PER_MS)
/* To see who a CPU's main user is. */
#define SELECTION_NS (100 * NS_PER_MS)
#define UPKEEP_NS (500 * NS_PER_MS)

struct queued {
	struct cpu_queue *queue;
	struct trace_event event;
};

struct queue_key {
	uint64_t time_ns;
	size_t index;
};

struct passive {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct cpu_queues *queues;
	struct perf_source *trace;
	struct sched_tracker *tracker;
	struct queued *pending; /* of all CPUs */
	struct queue_key *keys;
	size_t count, capacity;
	uint64_t ready_ns; /* from when every tracepoint has been on */
	uint64_t start_ns; /* of the window; NOISE_NEVER until it is known */
	uint64_t upkeep_ns;
	bool has_lost, has_started;
	struct quotas quotas;
};

static bool resize(struct passive *passive, size_t capacity)
{
	void *pending = reallocarray(passive->pending, capacity, sizeof(*passive->pending));
	if (!pending)
		return false;
	passive->pending = pending;
	passive->capacity = MIN(passive->capacity, capacity);

	void *keys = reallocarray(passive->keys, capacity, sizeof(*passive->keys));
	if (!keys)
		return false;
	passive->keys = keys;
	passive->capacity = capacity;
	return true;
}

static void take_event(void *context, struct cpu_queue *queue, const struct trace_event *event)
{
	struct passive *passive = context;

	if (passive->count == passive->capacity &&
	    !resize(passive, MAX(2 * passive->capacity, 256))) {
		passive->queues->failed = true;
		return;
	}

	struct queued *queued = &passive->pending[passive->count++];
	*queued = (struct queued){ queue, *event };
	passive->has_lost |= event->type == TRACE_LOST_END;
	/* Its exit may not have been traced yet. It still shows who runs. */
	if (event->time_ns < passive->ready_ns &&
	    (event->type == TRACE_ENTER || event->type == TRACE_EXIT))
		queued->event.type = TRACE_ROLE;
}

static int compare_keys(const void *left, const void *right)
{
	const struct queue_key *a = left, *b = right;

	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->index, b->index);
}

static void feed_until(struct passive *passive, uint64_t until_ns)
{
	size_t ready = 0, kept = 0;

	for (size_t i = 0; i < passive->count; i++)
		if (passive->pending[i].event.time_ns <= until_ns)
			passive->keys[ready++] =
				(struct queue_key){ passive->pending[i].event.time_ns, i };
	ARRAY_SORT(passive->keys, ready, compare_keys);
	FOR_EACH(key, passive->keys, ready) {
		sched_tracker_feed(passive->tracker, passive->pending[key->index].queue,
				   &passive->pending[key->index].event);
		/* The lanes hold only so many. */
		if ((key - passive->keys) % 16384 == 16383) {
			sched_tracker_advance(passive->tracker, key->time_ns);
			cpu_queues_flush(passive->queues, until_ns);
		}
	}
	FOR_EACH(queued, passive->pending, passive->count)
		if (queued->event.time_ns > until_ns)
			passive->pending[kept++] = *queued;
	/* A storm must not leave its memory behind. */
	if (passive->capacity > 1024 && passive->count < passive->capacity / 8)
		resize(passive, passive->capacity / 2);
	passive->count = kept;
	sched_tracker_advance(passive->tracker, until_ns);
}

struct search {
	struct passive *passive;
	uint64_t since_ns;
};

static void add_runnable(struct passive *passive, pid_t host_tid, int cpu, uint64_t since_ns)
{
	take_event(
		passive, cpu_queues_find(passive->queues, cpu),
		&(struct trace_event){ since_ns, TRACE_RUNNABLE, .cause.task.host_tid = host_tid });
}

/* In a PID namespace, a thread's number on the host shows only once it runs. */
static void take_thread(void *context, pid_t pid, pid_t id, const struct task *task)
{
	struct search *search = context;
	struct passive *passive = search->passive;
	struct trace_task known = { .ids = { id, pid, id } };

	if (pid == passive->setup->tasks->our_id)
		return;
	if (id == pid && !passive->has_started)
		sched_tracker_add_process(passive->tracker, pid);
	if (passive->setup->tasks->in_pid_namespace || task->state == 'Z')
		return;
	STR_COPY(known.name, task->name);
	sched_tracker_add_thread(passive->tracker, &known, task->cpu);
	if (task->state == 'R')
		add_runnable(passive, id, task->cpu, search->since_ns);
}

static bool recheck_thread(void *context, const struct noise_thread *thread)
{
	struct passive *passive = context;
	uint64_t since_ns = clock_ns(NOISE_CLOCK);
	struct task task;

	if (task_read(passive->setup->tasks, task_view_id(passive->setup->tasks, &thread->ids),
		      &task) &&
	    task.state == 'R')
		add_runnable(passive, thread->ids.host_tid, task.cpu, since_ns);
	return true;
}

/* No event tells of a thread that was waiting already. */
static void find_threads(struct passive *passive)
{
	struct search search = { passive, clock_ns(NOISE_CLOCK) };

	if (passive->setup->options.passive.pid)
		task_for_family(passive->setup->tasks, passive->setup->options.passive.pid,
				take_thread, &search);
	else
		sched_tracker_visit(passive->tracker, recheck_thread, passive);
}

static bool check_thread(void *context, const struct noise_thread *thread)
{
	struct passive *passive = context;

	if (thread->ids.tid && sched_getscheduler(thread->ids.tid) < 0 && errno == ESRCH)
		return false;
	if (!passive->setup->options.passive.pid || thread->ids.tid == thread->ids.pid)
		quotas_follow(&passive->quotas, task_view_id(passive->setup->tasks, &thread->ids));
	return true;
}

/* A wake-up is recorded on the waker's CPU, so a measured CPU needs the events of all others. */
static void follow_hotplug(struct passive *passive)
{
	struct cpuset changed = perf_source_follow_hotplug(passive->trace);
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	/* Before the start, it is enough that the events have been opened again. */
	if (cpuset_is_empty(&changed) || now_ns < passive->start_ns)
		return;

	struct cpuset others = cpuset_minus(&changed, &passive->queues->cpus);
	struct duration_label when = duration_label(now_ns - passive->start_ns);
	FOR_EACH(queue, passive->queues->queues, passive->queues->count) {
		if (cpuset_has(&changed, queue->cpu))
			STR_FORMAT(queue->result->caveat, "it went offline within the first %s",
				   when.text);
		else if (!queue->result->caveat[0] && !cpuset_is_empty(&others))
			STR_FORMAT(queue->result->caveat,
				   "%s went offline or came online within the first %s, so "
				   "wake-ups from there may have been missed",
				   cpuset_label(&others).text, when.text);
	}
}

static void do_upkeep(struct passive *passive)
{
	struct task task;

	follow_hotplug(passive);
	if (passive->setup->options.passive.pid)
		quotas_follow(&passive->quotas, passive->setup->options.passive.pid);
	sched_tracker_visit(passive->tracker, check_thread, passive);
	passive->result->throttled_ns = quotas_read(&passive->quotas);
	if (passive->result->throttled_ns)
		sched_tracker_note_quota(passive->tracker);
	if (passive->has_lost)
		find_threads(passive);
	passive->has_lost = false;
	passive->result->workload.has_ended =
		passive->setup->options.passive.pid &&
		!sched_tracker_thread_count(passive->tracker) &&
		!task_read(passive->setup->tasks, passive->setup->options.passive.pid, &task);
}

static int passive_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
			struct noise_result *result, struct error *err)
{
	struct passive *passive = *state = calloc(1, sizeof(*passive));

	if (!passive)
		return error_no_memory(err);
	*passive = (struct passive){ setup, result, queues, .start_ns = NOISE_NEVER,
				     .quotas.root = setup->tasks->root };
	passive->tracker = sched_tracker_new(queues, result, setup->options.threshold_ns);
	if (!passive->tracker)
		return error_no_memory(err);
	sched_tracker_set_limit(passive->tracker, setup->options.passive.limit_ns);
	queues->divert = take_event;
	queues->divert_context = passive;
	if (setup->options.passive.pid && setup->tasks->in_pid_namespace)
		sched_tracker_expect_pid_namespace(passive->tracker);
	FOR_EACH(queue, queues->queues, queues->count)
		if (noise_cpu_set_absent(queue->result, "loop_ns", "no loop ran") < 0)
			return error_no_memory(err);

	int rc = perf_source_open(
		&passive->trace, setup, queues,
		TRACE_WANT_THREADS | (setup->options.passive.skips_faults ? 0 : TRACE_WANT_FAULTS),
		result, err);
	passive->ready_ns = clock_ns(NOISE_CLOCK);
	if (rc == 0 && setup->options.passive.pid) {
		sched_tracker_add_process(passive->tracker, setup->options.passive.pid);
		find_threads(passive);
	}
	return rc;
}

static int passive_poll(void *state, const struct noise_window *window, struct error *err)
{
	struct passive *passive = state;
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	(void)err;
	sched_tracker_set_window(passive->tracker, window);
	perf_source_drain(passive->trace);
	feed_until(passive, now_ns - LATENESS_NS);
	if (now_ns >= passive->upkeep_ns && passive->has_started) {
		/* A command may join a cgroup as it starts, and be gone soon after. */
		passive->upkeep_ns = now_ns + MIN(UPKEEP_NS, (now_ns - passive->ready_ns) / 4);
		do_upkeep(passive);
	}
	return 0;
}

static int passive_wake_fd(void *state)
{
	return perf_source_wake_fd(((struct passive *)state)->trace);
}

static int passive_unpark(void *state, struct error *err)
{
	struct passive *passive = state;
	const struct noise_window none = { NOISE_NEVER, NOISE_NEVER };

	while (!passive->setup->options.passive.pid &&
	       clock_ns(NOISE_CLOCK) < passive->ready_ns + SELECTION_NS) {
		sleep_ns(LATENESS_NS);
		passive_poll(passive, &none, err);
		cpu_queues_flush(passive->queues, NOISE_NEVER);
	}
	return 0;
}

static int passive_start(void *state, uint64_t duration_ns, struct noise_window *window,
			 struct error *err)
{
	struct passive *passive = state;

	(void)err;
	passive->has_started = true;
	perf_source_start(passive->trace);
	do_upkeep(passive);
	if (window->start_ns == NOISE_NEVER) {
		window->start_ns = clock_ns(NOISE_CLOCK);
		window->end_ns = duration_ns ? window->start_ns + duration_ns : NOISE_NEVER;
	}
	passive->start_ns = window->start_ns;
	sched_tracker_set_window(passive->tracker, window);
	return 0;
}

/* In a PID namespace, a thread that has never got its CPU is not known by its number on the host.
 */
static void check_unseen(void *context, pid_t pid, pid_t id, const struct task *task)
{
	struct passive *passive = context;
	struct cpu_queue *queue = cpu_queues_find(passive->queues, task->cpu);

	if (task->state != 'R' || !queue || pid == passive->setup->tasks->our_id ||
	    sched_tracker_knows_thread(passive->tracker, id))
		return;
	STR_FORMAT(queue->result->caveat,
		   "thread \"%s\", %d, never got its CPU, and inside a PID namespace such a wait "
		   "cannot be timed",
		   task->name, id);
}

static int passive_stop(void *state, struct error *err)
{
	struct passive *passive = state;

	follow_hotplug(passive);
	if (passive->setup->options.passive.pid && passive->setup->tasks->in_pid_namespace)
		task_for_family(passive->setup->tasks, passive->setup->options.passive.pid,
				check_unseen, passive);
	perf_source_stop(passive->trace);
	passive->result->throttled_ns =
		MAX(passive->result->throttled_ns, quotas_read(&passive->quotas));
	sched_tracker_finish(passive->tracker);
	return passive->queues->failed ? error_no_memory(err) : 0;
}

static void passive_close(void *state)
{
	struct passive *passive = state;

	if (!passive)
		return;
	perf_source_close(passive->trace);
	sched_tracker_free(passive->tracker);
	quotas_free(&passive->quotas);
	free(passive->pending);
	free(passive->keys);
	free(passive);
}

const struct noise_engine passive_engine = {
	.name = "passive",
	.traits = NOISE_TRAIT_PASSIVE,
	.open = passive_open,
	.unpark = passive_unpark,
	.start = passive_start,
	.poll = passive_poll,
	.wake_fd = passive_wake_fd,
	.stop = passive_stop,
	.close = passive_close,
};
