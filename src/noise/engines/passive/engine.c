/* The passive engine: it runs nothing on the CPUs, and watches a real workload's gaps. */

#include "noise/engines/passive/internal.h"
#include "noise/stream/tracing.h"
#include "noise/stream/workload.h"
#include "result/owner_table.h"
#include "trace/wall_clock.h"

/* Events wait this long, as the kernel stamps an event before it writes the record. */
#define LATENESS_NS (10 * NS_PER_MS)
/* How long the CPUs are observed before the start, to find each one's busiest thread. */
#define SELECTION_NS (100 * NS_PER_MS)
/* How often /proc and the cgroups are read, for what no event shows. */
#define UPKEEP_NS (500 * NS_PER_MS)
/* The per-CPU queues are bounded, so they are flushed after this many events. */
#define FLUSH_EVERY 16384

void passive_queue_event(struct passive *passive, const struct trace_event *event)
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
		passive_queue_event(passive, event);
		return;
	}

	/* During set-up, an entry may be traced without its exit. It still shows the thread. */
	struct trace_event role = *event;
	role.type = TRACE_ROLE;
	passive_queue_event(passive, &role);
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

	/* These go first, so that they have seen a thread's end before they let go of it. */
	if (passive->stalls) {
		stall_tracker_feed(passive->stalls, event);
		wakeup_tracker_feed(passive->wakeups, event);
	}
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
	if (passive->stalls && (stall_tracker_advance(passive->stalls, until_ns) < 0 ||
				wakeup_tracker_advance(passive->wakeups, until_ns) < 0))
		return -ENOMEM;
	return sched_tracker_advance(passive->tracker, until_ns);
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
	follow_hotplug(passive);
	passive_check_threads(passive);
}

static void passive_close(void *state)
{
	struct passive *passive = state;

	if (!passive)
		return;
	trace_source_close(passive->source);
	stall_tracker_free(passive->stalls);
	wakeup_tracker_free(passive->wakeups);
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
	if (setup->options.passive.follows_stalls)
		request.wants |= TRACE_WANT_TIMERS;
	request.needs_all_wakeups = true;
	request.follows_stalls = setup->options.passive.follows_stalls;
	request.traces_calls = setup->options.passive.traces_calls;
	/* This engine opens before the other one. */
	request.shares_limits = setup->is_mixed;
	return tracing_open(&request, passive->result, &passive->source, err);
}

static int follow_stalls(struct passive *passive)
{
	const struct noise_setup *setup = passive->setup;
	const struct noise_passive_options *options = &setup->options.passive;
	struct noise_stall_sight *sight = &passive->result->workload.sight;
	enum trace_places places = passive->source->places;
	struct stall_tracker_setup tracker_setup = {
		&passive->queues->targets,
		places,
		MIN(options->limit_ns ?: UINT64_MAX, WAIT_SPAN_WAKING_LIMIT_NS),
	};
	struct book_rules rules = {
		.threshold_ns = setup->options.threshold_ns,
		.limit_ns = options->stall_limit_ns,
		.report_above_ns = options->report_stalls_above_ns,
		.name_mapping = passive_name_mapping,
		.mapping_context = passive,
		.observer = setup->observer,
	};

	passive->stalls = stall_tracker_new(&tracker_setup, &rules);
	passive->wakeups = wakeup_tracker_new(&(struct wakeup_tracker_setup){
		&passive->queues->targets, passive->result, places == TRACE_PLACES_EXACT,
		sched_tracker_find_watched, passive->tracker });
	if (!passive->stalls || !passive->wakeups)
		return -ENOMEM;
	sched_tracker_share_threads(passive->tracker, passive->stalls, passive->wakeups);
	sight->are_followed = true;
	sight->has_sleeps = places >= TRACE_PLACES_OF_SLEEPS;
	sight->lacks_first_sleeps = setup->tasks->in_pid_namespace;
	if (places >= TRACE_PLACES_SAMPLED)
		STR_COPY(sight->calls,
			 places == TRACE_PLACES_EXACT ? NOISE_CALLS_EXACT : NOISE_CALLS_SAMPLED);
	return 0;
}

static void set_window(struct passive *passive, const struct noise_window *window)
{
	sched_tracker_set_window(passive->tracker, window);
	if (!passive->stalls)
		return;
	stall_tracker_set_window(passive->stalls, window->start_ns, window->end_ns);
	stall_tracker_set_wall_clock(passive->stalls, wall_clock_offset_ns());
	wakeup_tracker_set_window(passive->wakeups, window->start_ns, window->end_ns);
	wakeup_tracker_set_wall_clock(passive->wakeups, wall_clock_offset_ns());
}

static int passive_open(void **state, const struct noise_setup *setup, struct cpu_queues *queues,
			struct noise_result *result, struct error *err)
{
	AUTO(passive_close) struct passive *passive = calloc(1, sizeof(*passive));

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
	sched_tracker_pick_threads(passive->tracker, &setup->options.passive.picked);
	sched_tracker_set_limit(passive->tracker, setup->options.passive.limit_ns);
	sched_tracker_prefer_jobs(passive->tracker, setup->options.passive.prefers_jobs);
	if (workload_is_named(&setup->options.passive) && setup->tasks->in_pid_namespace)
		sched_tracker_expect_pid_namespace(passive->tracker);
	FOR_EACH(queue, queues->queues, queues->count)
		if (noise_cpu_set_absent(queue->result, "loop_ns", "no loop ran") < 0)
			return error_no_memory(err);

	int rc = open_source(passive, err);
	if (rc < 0)
		return rc;
	passive->ready_ns = clock_ns(NOISE_CLOCK);
	if ((setup->options.passive.follows_stalls && follow_stalls(passive) < 0) ||
	    passive_find_workload(passive) < 0)
		return error_no_memory(err);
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

	set_window(passive, window);
	trace_source_drain(passive->source, NULL);
	if (passive->membership.folder) {
		if (is_listing_due(passive, window, now_ns) && passive_follow_cgroup(passive) < 0)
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
	set_window(passive, window);
	return 0;
}

static int passive_stop(void *state, struct error *err)
{
	struct passive *passive = state;

	follow_hotplug(passive);
	passive_note_unseen(passive);
	trace_source_stop(passive->source);
	passive->result->throttled_ns =
		MAX(passive->result->throttled_ns, quotas_read(&passive->quotas));
	passive_name_quota(passive);
	if (sched_tracker_finish(passive->tracker) < 0 || passive->error)
		return error_no_memory(err);
	if (!passive->stalls)
		return 0;
	passive->result->workload.sight.longest_unclassified_ns =
		stall_tracker_longest_unclassified_ns(passive->stalls);
	if (stall_tracker_advance(passive->stalls, 0) < 0 ||
	    wakeup_tracker_advance(passive->wakeups, 0) < 0)
		return error_no_memory(err);
	return 0;
}

static void passive_keep_stacks(void *state, const struct stack_names_source *source)
{
	struct passive *passive = state;

	if (passive->stalls)
		stall_tracker_keep_stacks(passive->stalls, source);
}

static void passive_for_each_thread(void *state, noise_thread_visitor *visit, void *context)
{
	sched_tracker_for_each_picked(((struct passive *)state)->tracker, visit, context);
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
	.keep_stacks = passive_keep_stacks,
	.for_each_thread = passive_for_each_thread,
	.close = passive_close,
};
