/* The passive engine: it runs nothing on the CPUs, and watches a real workload's gaps. */

#include <sched.h>

#include "host/quotas.h"
#include "noise/engines/passive/sched_tracker.h"
#include "noise/stream/gap_writer.h"
#include "noise/trace/perf_buffers.h"
#include "trace/clock.h"

/* An event is stamped before it is written, and its CPU may be held up in between. */
#define LATENESS_NS (10 * NS_PER_MS)
/* To see who a CPU's main user is. */
#define ACQUAINTANCE_NS (100 * NS_PER_MS)
#define UPKEEP_NS (500 * NS_PER_MS)

struct queued {
	struct cpu_queue *queue;
	struct noise_event event;
};

struct queue_key {
	uint64_t time_ns;
	size_t index;
};

struct passive {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct cpu_queues *queues;
	struct trace *trace;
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

static bool resize(struct passive *all, size_t capacity)
{
	void *pending = reallocarray(all->pending, capacity, sizeof(*all->pending));
	if (!pending)
		return false;
	all->pending = pending;
	all->capacity = MIN(all->capacity, capacity);

	void *keys = reallocarray(all->keys, capacity, sizeof(*all->keys));
	if (!keys)
		return false;
	all->keys = keys;
	all->capacity = capacity;
	return true;
}

static void take_event(void *context, struct cpu_queue *queue, const struct noise_event *event)
{
	struct passive *all = context;

	if (all->count == all->capacity && !resize(all, MAX(2 * all->capacity, 256))) {
		all->queues->failed = true;
		return;
	}

	struct queued *queued = &all->pending[all->count++];
	*queued = (struct queued){ queue, *event };
	all->has_lost |= event->type == NOISE_LOST_END;
	/* Its exit may not have been traced yet. It still shows who runs. */
	if (event->time_ns < all->ready_ns &&
	    (event->type == NOISE_ENTER || event->type == NOISE_EXIT))
		queued->event.type = NOISE_ROLE;
}

static int compare_keys(const void *left, const void *right)
{
	const struct queue_key *a = left, *b = right;

	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->index, b->index);
}

static void feed_until(struct passive *all, uint64_t until_ns)
{
	size_t ready = 0, kept = 0;

	for (size_t i = 0; i < all->count; i++)
		if (all->pending[i].event.time_ns <= until_ns)
			all->keys[ready++] = (struct queue_key){ all->pending[i].event.time_ns, i };
	ARRAY_SORT(all->keys, ready, compare_keys);
	FOR_EACH(key, all->keys, ready) {
		sched_tracker_feed(all->tracker, all->pending[key->index].queue,
				   &all->pending[key->index].event);
		/* The lanes hold only so many. */
		if ((key - all->keys) % 16384 == 16383) {
			sched_tracker_advance(all->tracker, key->time_ns);
			cpu_queues_flush(all->queues, until_ns);
		}
	}
	FOR_EACH(queued, all->pending, all->count)
		if (queued->event.time_ns > until_ns)
			all->pending[kept++] = *queued;
	/* A storm must not leave its memory behind. */
	if (all->capacity > 1024 && all->count < all->capacity / 8)
		resize(all, all->capacity / 2);
	all->count = kept;
	sched_tracker_advance(all->tracker, until_ns);
}

struct search {
	struct passive *all;
	uint64_t since_ns;
};

static void say_runnable(struct passive *all, pid_t host_tid, int cpu, uint64_t since_ns)
{
	take_event(
		all, cpu_queues_find(all->queues, cpu),
		&(struct noise_event){ since_ns, NOISE_RUNNABLE, .cause.task.host_tid = host_tid });
}

/* In a PID namespace, a thread's number on the host shows only once it runs. */
static void take_thread(void *context, pid_t pid, pid_t id, const struct task *task)
{
	struct search *search = context;
	struct passive *all = search->all;
	struct noise_task known = { .ids = { id, pid, id } };

	if (pid == all->setup->tasks->our_id)
		return;
	if (id == pid && !all->has_started)
		sched_tracker_add_process(all->tracker, pid);
	if (all->setup->tasks->in_pid_namespace || task->state == 'Z')
		return;
	STR_COPY(known.name, task->name);
	sched_tracker_add_thread(all->tracker, &known, task->cpu);
	if (task->state == 'R')
		say_runnable(all, id, task->cpu, search->since_ns);
}

static bool look_again(void *context, const struct noise_thread *thread)
{
	struct passive *all = context;
	uint64_t since_ns = clock_ns(NOISE_CLOCK);
	struct task task;

	if (task_read(all->setup->tasks, task_view_id(all->setup->tasks, &thread->ids), &task) &&
	    task.state == 'R')
		say_runnable(all, thread->ids.host_tid, task.cpu, since_ns);
	return true;
}

/* No event tells of a thread that was waiting already. */
static void find_threads(struct passive *all)
{
	struct search search = { all, clock_ns(NOISE_CLOCK) };

	if (all->setup->options.passive.pid)
		task_for_family(all->setup->tasks, all->setup->options.passive.pid, take_thread,
				&search);
	else
		sched_tracker_visit(all->tracker, look_again, all);
}

static bool check_thread(void *context, const struct noise_thread *thread)
{
	struct passive *all = context;

	if (thread->ids.tid && sched_getscheduler(thread->ids.tid) < 0 && errno == ESRCH)
		return false;
	if (!all->setup->options.passive.pid || thread->ids.tid == thread->ids.pid)
		quotas_follow(&all->quotas, task_view_id(all->setup->tasks, &thread->ids));
	return true;
}

/* A wake-up is recorded on the waker's CPU, so a measured CPU needs the events of all others. */
static void follow_hotplug(struct passive *all)
{
	struct cpuset changed = trace_follow_hotplug(all->trace);
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	/* Before the start, it is enough that the events have been opened again. */
	if (cpuset_is_empty(&changed) || now_ns < all->start_ns)
		return;

	struct cpuset others = cpuset_minus(&changed, &all->queues->cpus);
	struct duration_label when = duration_label(now_ns - all->start_ns);
	FOR_EACH(queue, all->queues->queues, all->queues->count) {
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

static void keep_up(struct passive *all)
{
	struct task task;

	follow_hotplug(all);
	if (all->setup->options.passive.pid)
		quotas_follow(&all->quotas, all->setup->options.passive.pid);
	sched_tracker_visit(all->tracker, check_thread, all);
	all->result->throttled_ns = quotas_read(&all->quotas);
	if (all->result->throttled_ns)
		sched_tracker_note_quota(all->tracker);
	if (all->has_lost)
		find_threads(all);
	all->has_lost = false;
	all->result->workload.has_ended =
		all->setup->options.passive.pid && !sched_tracker_thread_count(all->tracker) &&
		!task_read(all->setup->tasks, all->setup->options.passive.pid, &task);
}

static int passive_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
			struct noise_result *result, struct error *err)
{
	struct passive *all = *state = calloc(1, sizeof(*all));

	if (!all)
		return error_no_memory(err);
	*all = (struct passive){ setup, result, queues, .start_ns = NOISE_NEVER,
				 .quotas.root = setup->tasks->root };
	all->tracker = sched_tracker_new(queues, result, setup->options.threshold_ns);
	if (!all->tracker)
		return error_no_memory(err);
	sched_tracker_set_limit(all->tracker, setup->options.passive.limit_ns);
	queues->divert = take_event;
	queues->divert_context = all;
	if (setup->options.passive.pid && setup->tasks->in_pid_namespace)
		sched_tracker_expect_pid_namespace(all->tracker);
	FOR_EACH(queue, queues->queues, queues->count)
		if (noise_cpu_set_absent(queue->result, "loop_ns", "no loop ran") < 0)
			return error_no_memory(err);

	int rc = trace_open(&all->trace, setup, queues,
			    TRACEPOINTS_THREADS |
				    (setup->options.passive.skips_faults ? 0 : TRACEPOINTS_FAULTS),
			    result, err);
	all->ready_ns = clock_ns(NOISE_CLOCK);
	if (rc == 0 && setup->options.passive.pid) {
		sched_tracker_add_process(all->tracker, setup->options.passive.pid);
		find_threads(all);
	}
	return rc;
}

static int passive_poll(void *state, const struct noise_window *window, struct error *err)
{
	struct passive *all = state;
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	(void)err;
	sched_tracker_set_window(all->tracker, window);
	trace_drain(all->trace);
	feed_until(all, now_ns - LATENESS_NS);
	if (now_ns >= all->upkeep_ns && all->has_started) {
		/* A command may join a cgroup as it starts, and be gone soon after. */
		all->upkeep_ns = now_ns + MIN(UPKEEP_NS, (now_ns - all->ready_ns) / 4);
		keep_up(all);
	}
	return 0;
}

static int passive_wake_fd(void *state)
{
	return trace_wake_fd(((struct passive *)state)->trace);
}

static int passive_unpark(void *state, struct error *err)
{
	struct passive *all = state;
	const struct noise_window none = { NOISE_NEVER, NOISE_NEVER };

	while (!all->setup->options.passive.pid &&
	       clock_ns(NOISE_CLOCK) < all->ready_ns + ACQUAINTANCE_NS) {
		sleep_ns(LATENESS_NS);
		passive_poll(all, &none, err);
		cpu_queues_flush(all->queues, NOISE_NEVER);
	}
	return 0;
}

static int passive_start(void *state, uint64_t duration_ns, struct noise_window *window,
			 struct error *err)
{
	struct passive *all = state;

	(void)err;
	all->has_started = true;
	trace_release_reserve(all->trace);
	keep_up(all);
	if (window->start_ns == NOISE_NEVER) {
		window->start_ns = clock_ns(NOISE_CLOCK);
		window->end_ns = duration_ns ? window->start_ns + duration_ns : NOISE_NEVER;
	}
	all->start_ns = window->start_ns;
	sched_tracker_set_window(all->tracker, window);
	return 0;
}

/* In a PID namespace, a thread that has never got its CPU is not known by its number on the host.
 */
static void check_unseen(void *context, pid_t pid, pid_t id, const struct task *task)
{
	struct passive *all = context;
	struct cpu_queue *queue = cpu_queues_find(all->queues, task->cpu);

	if (task->state != 'R' || !queue || pid == all->setup->tasks->our_id ||
	    sched_tracker_knows_thread(all->tracker, id))
		return;
	STR_FORMAT(queue->result->caveat,
		   "thread \"%s\", %d, never got its CPU, and inside a PID namespace such a wait "
		   "cannot be timed",
		   task->name, id);
}

static int passive_stop(void *state, struct error *err)
{
	struct passive *all = state;

	follow_hotplug(all);
	if (all->setup->options.passive.pid && all->setup->tasks->in_pid_namespace)
		task_for_family(all->setup->tasks, all->setup->options.passive.pid, check_unseen,
				all);
	trace_stop(all->trace);
	all->result->throttled_ns = MAX(all->result->throttled_ns, quotas_read(&all->quotas));
	sched_tracker_finish(all->tracker);
	return all->queues->failed ? error_no_memory(err) : 0;
}

static void passive_close(void *state)
{
	struct passive *all = state;

	if (!all)
		return;
	trace_close(all->trace);
	sched_tracker_free(all->tracker);
	quotas_free(&all->quotas);
	free(all->pending);
	free(all->keys);
	free(all);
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
