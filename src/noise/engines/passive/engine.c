/* The passive engine: it runs nothing on the CPUs, and watches a real workload's gaps. */

#include <sched.h>
#include <string.h>

#include "host/quotas.h"
#include "noise/engines/passive/membership.h"
#include "noise/engines/passive/sched_tracker.h"
#include "noise/stream/tracing.h"
#include "noise/stream/workload.h"
#include "result/owner_table.h"
#include "trace/clock.h"

/* Events wait this long, as the kernel stamps an event before it writes the record. */
#define LATENESS_NS (10 * NS_PER_MS)
/* How long the CPUs are observed before the start, to find each one's busiest thread. */
#define SELECTION_NS (100 * NS_PER_MS)
/* How often /proc and the cgroups are read, for what no event shows. */
#define UPKEEP_NS (500 * NS_PER_MS)
/* The per-CPU queues are bounded, so they are flushed after this many events. */
#define FLUSH_EVERY 16384

struct passive {
	const struct noise_setup *setup;
	struct noise_result *result;
	struct cpu_queues *queues;
	struct trace_source *source;
	struct sched_tracker *tracker;
	struct reorder_queue waiting; /* the events of all CPUs */
	int error;		      /* from the sink, for the next poll to return */
	uint64_t ready_ns;	      /* from when every tracepoint has been on */
	uint64_t start_ns;	      /* of the window; NOISE_NEVER until it is known */
	uint64_t fed_ns;	      /* the tracker has had the events up to this time */
	uint64_t upkeep_ns;
	bool has_lost, has_started;
	struct quotas quotas;
	struct membership membership; /* its folder is NULL unless a cgroup is watched */
};

static void queue_event(struct passive *passive, const struct trace_event *event)
{
	int rc = reorder_queue_push(&passive->waiting, event);

	if (rc < 0)
		passive->error = rc;
}

static void take_event(void *context, const struct trace_event *event)
{
	struct passive *passive = context;
	bool is_handler = event->type == TRACE_ENTER || event->type == TRACE_EXIT;

	/* The TRACE_MIGRATE that follows says all that the tracker needs. */
	if (event->type == TRACE_DEPART)
		return;
	if (event->type == TRACE_FORK)
		cpu_queues_note_fork(passive->queues, event);
	passive->has_lost |= event->type == TRACE_LOST_END;
	if (!is_handler || event->time_ns >= passive->ready_ns) {
		queue_event(passive, event);
		return;
	}

	/* During set-up, an entry may be traced without its exit. It still shows the thread. */
	struct trace_event role = *event;
	role.type = TRACE_ROLE;
	queue_event(passive, &role);
}

static void take_loss(void *context, int cpu, uint64_t count)
{
	cpu_queues_count_loss(((struct passive *)context)->queues, cpu, count);
}

static void take_cgroup(void *context, uint64_t cgroup_id, const char *path)
{
	struct passive *passive = context;

	owner_table_add_cgroup(passive->result->owner_table, cgroup_id, path);
	if (passive->membership.folder)
		membership_announce(&passive->membership, cgroup_id, path);
}

struct feeding {
	struct passive *passive;
	uint64_t until_ns;
	size_t count;
};

static void feed_event(void *context, const struct trace_event *event)
{
	struct feeding *feeding = context;
	struct passive *passive = feeding->passive;

	sched_tracker_feed(passive->tracker, event);
	if (++feeding->count % FLUSH_EVERY)
		return;
	/* Both keep an error, and return it again at the end of the poll. */
	sched_tracker_advance(passive->tracker, event->time_ns);
	cpu_queues_flush(passive->queues, feeding->until_ns);
}

static int feed_until(struct passive *passive, uint64_t until_ns)
{
	reorder_queue_flush(&passive->waiting, until_ns, feed_event,
			    &(struct feeding){ passive, until_ns });
	passive->fed_ns = until_ns;
	if (passive->error)
		return passive->error;
	return sched_tracker_advance(passive->tracker, until_ns);
}

struct search {
	struct passive *passive;
	uint64_t since_ns;
};

static void add_runnable(struct passive *passive, pid_t host_tid, int cpu, uint64_t since_ns)
{
	queue_event(passive, &(struct trace_event){ since_ns, TRACE_RUNNABLE, cpu,
						    .cause.task.host_tid = host_tid });
}

/* In a PID namespace, a thread's number on the host shows only once it runs. */
static void take_thread(void *context, pid_t pid, pid_t id, const struct task *task)
{
	struct search *search = context;
	struct passive *passive = search->passive;
	struct trace_task known = { .ids = { id, pid, id } };

	if (pid == passive->setup->tasks->our_id)
		return;
	if (id == pid && !passive->has_started && !passive->membership.folder)
		sched_tracker_add_process(passive->tracker, pid);
	if (passive->setup->tasks->in_pid_namespace || task->state == 'Z')
		return;
	STR_COPY(known.name, task->name);
	sched_tracker_add_thread(passive->tracker, &known, task->cpu);
	if (task->state == 'R')
		add_runnable(passive, id, task->cpu, search->since_ns);
}

static enum sched_tracker_fate recheck_thread(void *context, struct noise_thread *thread)
{
	struct passive *passive = context;
	uint64_t since_ns = clock_ns(NOISE_CLOCK);
	struct task task;

	if (task_read(passive->setup->tasks, task_view_id(passive->setup->tasks, &thread->ids),
		      &task) &&
	    task.state == 'R')
		add_runnable(passive, thread->ids.host_tid, task.cpu, since_ns);
	return SCHED_TRACKER_STAYS;
}

/* Looks in /proc for runnable threads, as no event shows a thread that is already waiting. */
static void find_threads(struct passive *passive)
{
	struct search search = { passive, clock_ns(NOISE_CLOCK) };

	if (workload_is_named(&passive->setup->options.passive))
		workload_for_each_thread(&passive->setup->options.passive, passive->setup->tasks,
					 take_thread, &search);
	else
		sched_tracker_visit(passive->tracker, recheck_thread, passive);
}

static bool has_exited(pid_t tid)
{
	return tid && sched_getscheduler(tid) < 0 && errno == ESRCH;
}

/* Follows the CPU quota of a thread that lives. */
static enum sched_tracker_fate check_thread(void *context, struct noise_thread *thread)
{
	struct passive *passive = context;

	/* A cgroup's events are held back for longer, so check_member decides on its threads. */
	if (!passive->membership.folder && has_exited(thread->ids.tid))
		return SCHED_TRACKER_HAS_EXITED;
	if (!workload_is_named(&passive->setup->options.passive) ||
	    thread->ids.tid == thread->ids.pid)
		quotas_follow(&passive->quotas, task_view_id(passive->setup->tasks, &thread->ids));
	return SCHED_TRACKER_STAYS;
}

static bool is_member(void *membership, const struct trace_task *task)
{
	return membership_has(membership, task);
}

static enum sched_tracker_fate check_member(void *context, struct noise_thread *thread)
{
	struct passive *passive = context;
	pid_t tid = task_view_id(passive->setup->tasks, &thread->ids);

	if (!tid || membership_folder_of(&passive->membership, tid))
		return SCHED_TRACKER_STAYS;
	if (has_exited(tid))
		return SCHED_TRACKER_HAS_EXITED;
	/* Its sums are from its time here, and not from where it has gone. */
	STR_COPY(thread->cgroup, passive->result->workload.cgroup);
	thread->owner = passive->result->workload.owner;
	return SCHED_TRACKER_HAS_LEFT;
}

/* A thread that cannot be listed may be on any CPU. */
static void note_unlisted(struct passive *passive)
{
	const struct cgroup_threads *threads = &passive->membership.latest;

	FOR_EACH(queue, passive->queues->queues, passive->queues->count) {
		if (threads->error)
			STR_FORMAT(queue->result->caveat,
				   "a part of the cgroup could not be read: %s",
				   threads->error == -E2BIG ? "it has too many descendants"
							    : strerror(-threads->error));
		else if (threads->has_hidden)
			STR_COPY(queue->result->caveat,
				 "some threads of the cgroup are outside our PID namespace");
	}
}

/* Lists the cgroup, watches the threads that have joined, and lets go of those that have left. */
static int follow_cgroup(struct passive *passive)
{
	struct membership *membership = &passive->membership;
	struct task task;
	int rc = membership_update(membership);

	if (rc < 0)
		return rc;
	note_unlisted(passive);
	FOR_EACH(member, membership->latest.members, membership->latest.count) {
		if (cgroup_threads_folder_of(&membership->earlier, member->id))
			continue;

		struct search search = { passive, clock_ns(NOISE_CLOCK) };
		if (task_read(passive->setup->tasks, member->id, &task))
			take_thread(&search, task.process, member->id, &task);
	}
	sched_tracker_visit(passive->tracker, check_member, passive);
	passive->result->workload.has_ended =
		membership_is_empty(membership) && !sched_tracker_thread_count(passive->tracker);
	return 0;
}

/* A wake-up is recorded on the waker's CPU, so a measured CPU needs the events of all others. */
static void follow_hotplug(struct passive *passive)
{
	struct cpuset changed = trace_source_follow_hotplug(passive->source);
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	/* Before the start, it is enough that the events have been opened again. */
	if (cpuset_is_empty(&changed) || now_ns < passive->start_ns)
		return;

	struct cpuset others = cpuset_minus(&changed, &passive->queues->targets.cpus);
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
	if (passive->setup->options.passive.pid)
		passive->result->workload.has_ended =
			!sched_tracker_thread_count(passive->tracker) &&
			!task_read(passive->setup->tasks, passive->setup->options.passive.pid,
				   &task);
}

static void name_owner(void *context, struct noise_thread *thread)
{
	struct passive *passive = context;

	if (thread->cgroup[0])
		return;

	const struct owner_table_cgroup *cgroup =
		owner_table_of_thread(passive->result->owner_table, &thread->ids);
	if (!cgroup)
		return;
	STR_COPY(thread->cgroup, cgroup->path);
	thread->owner = cgroup->owner;
	/* A job's user was found at the start, and cannot be once its processes have gone. */
	const struct owner *known = &passive->result->workload.owner;
	if (!thread->owner.user[0] && str_equal(thread->owner.kind, known->kind) &&
	    str_equal(thread->owner.name, known->name))
		STR_COPY(thread->owner.user, known->user);
}

static void passive_close(void *state)
{
	struct passive *passive = state;

	if (!passive)
		return;
	trace_source_close(passive->source);
	sched_tracker_free(passive->tracker);
	quotas_free(&passive->quotas);
	membership_free(&passive->membership);
	reorder_queue_free(&passive->waiting);
	free(passive);
}
DEFINE_AUTO(struct passive *, passive_close)

static int open_source(struct passive *passive, struct error *err)
{
	const struct noise_setup *setup = passive->setup;
	struct trace_request request = tracing_request(setup, passive->queues);

	request.sink = (struct trace_sink){ take_event, take_loss, passive, take_cgroup };
	request.wants |= TRACE_WANT_THREADS;
	if (!setup->options.passive.skips_faults)
		request.wants |= TRACE_WANT_FAULTS;
	request.needs_all_wakeups = true;
	/* This engine opens before the other one. */
	request.shares_limits = setup->is_mixed;
	return tracing_open(&request, passive->result, &passive->source, err);
}

static int passive_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
			struct noise_result *result, struct error *err)
{
	AUTO(passive_close) struct passive *passive = calloc(1, sizeof(*passive));
	pid_t pid = setup->options.passive.pid;

	if (!passive)
		return error_no_memory(err);
	*passive = (struct passive){ setup, result, queues, .start_ns = NOISE_NEVER,
				     .quotas.root = setup->tasks->root };
	passive->tracker = sched_tracker_new(queues, result, setup->options.threshold_ns);
	if (!passive->tracker)
		return error_no_memory(err);
	if (setup->options.passive.cgroup)
		membership_init(&passive->membership, setup->tasks->root,
				setup->options.passive.cgroup);
	sched_tracker_set_completer(passive->tracker, name_owner, passive);
	sched_tracker_set_limit(passive->tracker, setup->options.passive.limit_ns);
	if (workload_is_named(&setup->options.passive) && setup->tasks->in_pid_namespace)
		sched_tracker_expect_pid_namespace(passive->tracker);
	FOR_EACH(queue, queues->queues, queues->count)
		if (noise_cpu_set_absent(queue->result, "loop_ns", "no loop ran") < 0)
			return error_no_memory(err);

	int rc = open_source(passive, err);
	if (rc < 0)
		return rc;
	passive->ready_ns = clock_ns(NOISE_CLOCK);
	if (pid) {
		sched_tracker_add_process(passive->tracker, pid);
		find_threads(passive);
	} else if (passive->membership.folder) {
		sched_tracker_follow_group(passive->tracker, is_member, &passive->membership);
		if (follow_cgroup(passive) < 0)
			return error_no_memory(err);
	}
	*state = MOVE(passive);
	return 0;
}

/* The events up to the latest listing must have been fed, as they are judged by the last two. */
static bool is_listing_due(const struct passive *passive, const struct noise_window *window,
			   uint64_t now_ns)
{
	const struct membership *membership = &passive->membership;

	if (passive->fed_ns < membership->listed_ns || membership->listed_ns >= window->end_ns)
		return false;
	return now_ns >= MIN(membership->due_ns, window->end_ns);
}

static int passive_poll(void *state, const struct noise_window *window, struct error *err)
{
	struct passive *passive = state;
	uint64_t now_ns = clock_ns(NOISE_CLOCK), until_ns = now_ns - LATENESS_NS;

	sched_tracker_set_window(passive->tracker, window);
	trace_source_drain(passive->source, NULL);
	if (passive->membership.folder) {
		if (is_listing_due(passive, window, now_ns) && follow_cgroup(passive) < 0)
			return error_no_memory(err);
		until_ns = MIN(until_ns, passive->membership.listed_ns);
	}
	if (feed_until(passive, until_ns) < 0)
		return error_no_memory(err);
	if (now_ns >= passive->upkeep_ns && passive->has_started) {
		/* A command may join a cgroup as it starts, and be gone soon after. */
		passive->upkeep_ns = now_ns + MIN(UPKEEP_NS, (now_ns - passive->ready_ns) / 4);
		do_upkeep(passive);
	}
	return 0;
}

static int passive_wake_fd(void *state)
{
	return trace_source_wake_fd(((struct passive *)state)->source);
}

static int passive_unpark(void *state, struct error *err)
{
	struct passive *passive = state;
	const struct noise_window none = { NOISE_NEVER, NOISE_NEVER };

	if (workload_is_named(&passive->setup->options.passive))
		return 0;
	while (clock_ns(NOISE_CLOCK) < passive->ready_ns + SELECTION_NS) {
		sleep_ns(LATENESS_NS);

		int rc = passive_poll(passive, &none, err);
		if (rc < 0)
			return rc;
		if (cpu_queues_flush(passive->queues, NOISE_NEVER) < 0)
			return error_no_memory(err);
	}
	return 0;
}

static int passive_start(void *state, uint64_t duration_ns, struct noise_window *window,
			 struct error *err)
{
	struct passive *passive = state;

	(void)err;
	passive->has_started = true;
	trace_source_start(passive->source);
	do_upkeep(passive);
	if (window->start_ns == NOISE_NEVER) {
		window->start_ns = clock_ns(NOISE_CLOCK);
		window->end_ns = duration_ns ? window->start_ns + duration_ns : NOISE_NEVER;
	}
	passive->start_ns = window->start_ns;
	sched_tracker_set_window(passive->tracker, window);
	return 0;
}

/* Inside a PID namespace, a thread that never ran cannot be matched with its events. */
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
	if (passive->setup->tasks->in_pid_namespace)
		workload_for_each_thread(&passive->setup->options.passive, passive->setup->tasks,
					 check_unseen, passive);
	trace_source_stop(passive->source);
	passive->result->throttled_ns =
		MAX(passive->result->throttled_ns, quotas_read(&passive->quotas));
	if (sched_tracker_finish(passive->tracker) < 0 || passive->error)
		return error_no_memory(err);
	return 0;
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
