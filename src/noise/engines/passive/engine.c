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
	struct lane *lane;
	struct noise_event event;
};

struct queue_key {
	uint64_t time_ns;
	size_t index;
};

struct passive {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct lanes *lanes;
	struct trace *trace;
	struct watch *watch;
	struct queued *queue; /* of all CPUs */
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
	void *queue = reallocarray(all->queue, capacity, sizeof(*all->queue));
	if (!queue)
		return false;
	all->queue = queue;
	all->capacity = MIN(all->capacity, capacity);

	void *keys = reallocarray(all->keys, capacity, sizeof(*all->keys));
	if (!keys)
		return false;
	all->keys = keys;
	all->capacity = capacity;
	return true;
}

static void take_event(void *context, struct lane *lane, const struct noise_event *event)
{
	struct passive *all = context;

	if (all->count == all->capacity && !resize(all, MAX(2 * all->capacity, 256))) {
		all->lanes->failed = true;
		return;
	}

	struct queued *queued = &all->queue[all->count++];
	*queued = (struct queued){ lane, *event };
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
		if (all->queue[i].event.time_ns <= until_ns)
			all->keys[ready++] = (struct queue_key){ all->queue[i].event.time_ns, i };
	ARRAY_SORT(all->keys, ready, compare_keys);
	FOR_EACH(key, all->keys, ready) {
		watch_feed(all->watch, all->queue[key->index].lane, &all->queue[key->index].event);
		/* The lanes hold only so many. */
		if ((key - all->keys) % 16384 == 16383) {
			watch_advance(all->watch, key->time_ns);
			lanes_flush(all->lanes, until_ns);
		}
	}
	FOR_EACH(queued, all->queue, all->count)
		if (queued->event.time_ns > until_ns)
			all->queue[kept++] = *queued;
	/* A storm must not leave its memory behind. */
	if (all->capacity > 1024 && all->count < all->capacity / 8)
		resize(all, all->capacity / 2);
	all->count = kept;
	watch_advance(all->watch, until_ns);
}

struct search {
	struct passive *all;
	uint64_t since_ns;
};

static void say_runnable(struct passive *all, pid_t host_tid, int cpu, uint64_t since_ns)
{
	take_event(
		all, lanes_find(all->lanes, cpu),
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
		watch_add_process(all->watch, pid);
	if (all->setup->tasks->in_pid_namespace || task->state == 'Z')
		return;
	STR_COPY(known.name, task->name);
	watch_add_thread(all->watch, &known, task->cpu);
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

	if (all->setup->pid)
		task_for_family(all->setup->tasks, all->setup->pid, take_thread, &search);
	else
		watch_visit(all->watch, look_again, all);
}

static bool check_thread(void *context, const struct noise_thread *thread)
{
	struct passive *all = context;

	if (thread->ids.tid && sched_getscheduler(thread->ids.tid) < 0 && errno == ESRCH)
		return false;
	if (!all->setup->pid || thread->ids.tid == thread->ids.pid)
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

	struct cpuset others = cpuset_minus(&changed, &all->lanes->cpus);
	struct duration_label when = duration_label(now_ns - all->start_ns);
	FOR_EACH(lane, all->lanes->lanes, all->lanes->count) {
		if (cpuset_has(&changed, lane->cpu))
			STR_FORMAT(lane->result->caveat, "it went offline within the first %s",
				   when.text);
		else if (!lane->result->caveat[0] && !cpuset_is_empty(&others))
			STR_FORMAT(lane->result->caveat,
				   "%s went offline or came online within the first %s, so "
				   "wake-ups from there may have been missed",
				   cpuset_label(&others).text, when.text);
	}
}

static void keep_up(struct passive *all)
{
	struct task task;

	follow_hotplug(all);
	if (all->setup->pid)
		quotas_follow(&all->quotas, all->setup->pid);
	watch_visit(all->watch, check_thread, all);
	all->result->throttled_ns = quotas_read(&all->quotas);
	if (all->result->throttled_ns)
		watch_note_quota(all->watch);
	if (all->has_lost)
		find_threads(all);
	all->has_lost = false;
	all->result->has_workload_ended = all->setup->pid && !watch_thread_count(all->watch) &&
					  !task_read(all->setup->tasks, all->setup->pid, &task);
}

static int passive_open(void **state, const struct noise_setup *setup, struct lanes *lanes,
			struct noise_result *result, struct error *err)
{
	struct passive *all = *state = calloc(1, sizeof(*all));

	if (!all)
		return error_no_memory(err);
	*all = (struct passive){ setup, result, lanes, .start_ns = NOISE_NEVER,
				 .quotas.root = setup->tasks->root };
	all->watch = watch_new(lanes, result, setup->threshold_ns);
	if (!all->watch)
		return error_no_memory(err);
	watch_set_limit(all->watch, setup->limit_ns);
	lanes->divert = take_event;
	lanes->divert_context = all;
	if (setup->pid && setup->tasks->in_pid_namespace)
		watch_expect_strangers(all->watch);
	FOR_EACH(lane, lanes->lanes, lanes->count)
		if (noise_cpu_set_absent(lane->result, "loop_ns", "no loop ran") < 0)
			return error_no_memory(err);

	int rc = trace_open(&all->trace, setup, lanes,
			    TRACEPOINTS_THREADS | (setup->skips_faults ? 0 : TRACEPOINTS_FAULTS),
			    result, err);
	all->ready_ns = clock_ns(NOISE_CLOCK);
	if (rc == 0 && setup->pid) {
		watch_add_process(all->watch, setup->pid);
		find_threads(all);
	}
	return rc;
}

static int passive_poll(void *state, const struct noise_window *window, struct error *err)
{
	struct passive *all = state;
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	(void)err;
	watch_set_window(all->watch, window);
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

static int passive_release(void *state, struct error *err)
{
	struct passive *all = state;
	const struct noise_window none = { NOISE_NEVER, NOISE_NEVER };

	while (!all->setup->pid && clock_ns(NOISE_CLOCK) < all->ready_ns + ACQUAINTANCE_NS) {
		sleep_ns(LATENESS_NS);
		passive_poll(all, &none, err);
		lanes_flush(all->lanes, NOISE_NEVER);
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
	watch_set_window(all->watch, window);
	return 0;
}

/* In a PID namespace, a thread that has never got its CPU is not known by its number on the host.
 */
static void check_unseen(void *context, pid_t pid, pid_t id, const struct task *task)
{
	struct passive *all = context;
	struct lane *lane = lanes_find(all->lanes, task->cpu);

	if (task->state != 'R' || !lane || pid == all->setup->tasks->our_id ||
	    watch_knows_thread(all->watch, id))
		return;
	STR_FORMAT(lane->result->caveat,
		   "thread \"%s\", %d, never got its CPU, and inside a PID namespace such a wait "
		   "cannot be timed",
		   task->name, id);
}

static int passive_stop(void *state, struct error *err)
{
	struct passive *all = state;

	follow_hotplug(all);
	if (all->setup->pid && all->setup->tasks->in_pid_namespace)
		task_for_family(all->setup->tasks, all->setup->pid, check_unseen, all);
	trace_stop(all->trace);
	all->result->throttled_ns = MAX(all->result->throttled_ns, quotas_read(&all->quotas));
	watch_finish(all->watch);
	return all->lanes->failed ? error_no_memory(err) : 0;
}

static void passive_close(void *state)
{
	struct passive *all = state;

	if (!all)
		return;
	trace_close(all->trace);
	watch_free(all->watch);
	quotas_free(&all->quotas);
	free(all->queue);
	free(all->keys);
	free(all);
}

const struct noise_engine passive_engine = {
	.name = NOISE_PASSIVE,
	.open = passive_open,
	.release = passive_release,
	.start = passive_start,
	.poll = passive_poll,
	.wake_fd = passive_wake_fd,
	.stop = passive_stop,
	.close = passive_close,
};
