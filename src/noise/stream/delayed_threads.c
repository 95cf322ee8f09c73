/* Times each runnable thread's wait, counting only the time in which the probe had the CPU. */

#include "noise/stream/delayed_threads.h"

#include <string.h>

#include "base/duration.h"
#include "host/pinning.h"

#define WAIT_LIMIT 256
#define WAITER_LIMIT 32
#define RESULT_LIMIT 64
/* How long a thread stays exempt. After that it is checked again, as it may have been pinned. */
#define EXEMPTION_NS (200 * NS_PER_MS)
/* A thread that /proc does not show counts as pinned if it has not migrated after this long. */
#define STUCK_NS (20 * NS_PER_MS)

/* A thread that is runnable on this CPU. Its times are on the probe's clock: see probe_time_ns. */
struct wait {
	pid_t host_tid, tid;
	int rank;
	char name[TASK_NAME_SIZE];
	uint64_t since_ns;
	uint64_t counted_ns; /* how much of it is in the sums */
};

struct delayed_threads {
	const struct noise_setup *setup;
	const struct cpuset *probed;
	int cpu, probe_rank;
	uint64_t now_ns;
	uint64_t probe_ran_ns, probe_since_ns; /* the latter is 0 while the probe is off the CPU */
	struct wait waits[WAIT_LIMIT];
	size_t wait_count;
	struct noise_delayed_thread waiters[WAITER_LIMIT];
	size_t waiter_count;
	/* Threads that /proc has shown to be neither pinned nor real-time. */
	struct exemption {
		pid_t host_tid;
		uint64_t until_ns;
	} exemptions[64];
};

/* A sleeping probe never runs for long, so any of its time counts. */
static uint64_t least_ns(const struct delayed_threads *delayed)
{
	return delayed->setup->options.sleep.period_ns ? NS_PER_US : DELAYED_THREADS_LEAST_NS;
}

struct delayed_threads *delayed_threads_new(const struct noise_setup *setup,
					    const struct cpuset *probed, int cpu)
{
	const struct priority *priority = noise_setup_priority(setup);
	struct delayed_threads *delayed = calloc(1, sizeof(*delayed));

	if (!delayed)
		return NULL;
	delayed->setup = setup;
	delayed->probed = probed;
	delayed->cpu = cpu;
	delayed->probe_rank = priority_kernel_rank(priority ? priority : &(struct priority){ 0 });
	return delayed;
}

void delayed_threads_free(struct delayed_threads *delayed)
{
	free(delayed);
}

/* A clock that moves only while the probe has the CPU. */
static uint64_t probe_time_ns(const struct delayed_threads *delayed)
{
	return delayed->probe_ran_ns +
	       (delayed->probe_since_ns ? delayed->now_ns - delayed->probe_since_ns : 0);
}

static void set_probe_running(struct delayed_threads *delayed, bool is_running)
{
	delayed->probe_ran_ns = probe_time_ns(delayed);
	delayed->probe_since_ns = is_running ? delayed->now_ns : 0;
}

static bool is_realtime(int rank)
{
	return rank < PRIORITY_FIRST_ORDINARY_RANK;
}

/* Fills in `out`. Returns whether the thread is one to report. */
static bool describe(const struct delayed_threads *delayed, const struct wait *wait,
		     uint64_t waited_ns, struct noise_delayed_thread *out)
{
	const struct task_view *tasks = delayed->setup->tasks;
	const struct host *host = delayed->setup->host;
	struct task task;

	*out = (struct noise_delayed_thread){
		.ids = { .host_tid = wait->host_tid,
			 .tid = tasks->in_pid_namespace ? wait->tid : wait->host_tid },
		.cpu = delayed->cpu,
		.is_realtime = is_realtime(wait->rank),
	};
	STR_COPY(out->name, wait->name);
	if (task_read(tasks, task_view_id(tasks, &out->ids), &task)) {
		if (task.process == tasks->our_id)
			return false;
		STR_COPY(out->name, task.name);
		out->ids.pid = tasks->has_our_ids ? task.process : 0;
		out->is_kernel = task.is_kernel;
		if (is_realtime(delayed->probe_rank))
			out->is_pinned = pinning_holds_beside_realtime(
				host, &task.affinity, delayed->cpu, delayed->probed);
		else
			out->is_pinned = pinning_holds(host, &task.affinity, delayed->cpu,
						       delayed->cpu, delayed->probed);
	} else {
		/* The kernel's per-CPU and interrupt threads all have a slash in their names. */
		out->is_kernel = strchr(wait->name, '/');
		out->is_pinned = waited_ns >= STUCK_NS && is_realtime(delayed->probe_rank);
	}
	/* A sleeping probe takes microseconds, which matter only to a real-time program. */
	if (delayed->setup->options.sleep.period_ns)
		return out->is_realtime && !out->is_kernel;
	/* The kernel's workers share a CPU with an ordinary probe as they would with a program. */
	if (out->is_kernel && !is_realtime(delayed->probe_rank))
		return false;
	return out->is_pinned || out->is_realtime;
}

static int compare_waiters(const void *left, const void *right)
{
	const struct noise_delayed_thread *a = left, *b = right;

	if (a->is_kernel != b->is_kernel)
		return COMPARE(a->is_kernel, b->is_kernel);
	return COMPARE(b->total_ns, a->total_ns);
}

/* Finds or starts the thread's sums. NULL if the thread is not one to report. */
static struct noise_delayed_thread *waiter_of(struct delayed_threads *delayed,
					      const struct wait *wait, uint64_t waited_ns)
{
	struct exemption *exemption =
		&delayed->exemptions[(unsigned)wait->host_tid % ARRAY_SIZE(delayed->exemptions)];
	struct noise_delayed_thread waiter;

	FOR_EACH(known, delayed->waiters, delayed->waiter_count)
		if (known->ids.host_tid == wait->host_tid)
			return known;
	if (exemption->host_tid == wait->host_tid && delayed->now_ns < exemption->until_ns)
		return NULL;
	if (!describe(delayed, wait, waited_ns, &waiter)) {
		/* A thread that /proc does not show is judged by the length of each wait. */
		if (waiter.ids.tid)
			*exemption = (struct exemption){ wait->host_tid,
							 delayed->now_ns + EXEMPTION_NS };
		return NULL;
	}
	/* A new thread replaces the one that has waited least. */
	if (delayed->waiter_count == WAITER_LIMIT) {
		ARRAY_SORT(delayed->waiters, delayed->waiter_count, compare_waiters);
		delayed->waiter_count--;
	}
	delayed->waiters[delayed->waiter_count] = waiter;
	return &delayed->waiters[delayed->waiter_count++];
}

static uint64_t length_of(const struct delayed_threads *delayed, const struct wait *wait)
{
	/* A thread that outranks the probe waits for the kernel, or for its own limit. */
	if (is_realtime(wait->rank) && wait->rank < delayed->probe_rank)
		return 0;
	return probe_time_ns(delayed) - wait->since_ns;
}

static void count_wait(struct delayed_threads *delayed, struct wait *wait)
{
	uint64_t ns = length_of(delayed, wait);
	struct noise_delayed_thread *waiter =
		ns >= least_ns(delayed) ? waiter_of(delayed, wait, ns) : NULL;

	if (!waiter)
		return;
	if (!wait->counted_ns || !waiter->count)
		waiter->count++;
	waiter->total_ns += ns - wait->counted_ns;
	waiter->max_ns = MAX(waiter->max_ns, ns);
	waiter->total_ns = MAX(waiter->total_ns, waiter->max_ns);
	wait->counted_ns = ns;
}

static void end_wait(struct delayed_threads *delayed, pid_t host_tid, bool counts)
{
	FOR_EACH(wait, delayed->waits, delayed->wait_count)
		if (wait->host_tid == host_tid) {
			if (counts)
				count_wait(delayed, wait);
			*wait = delayed->waits[--delayed->wait_count];
			return;
		}
}

static void begin_wait(struct delayed_threads *delayed, const struct task_ids *ids,
		       const char *name, int rank)
{
	/* A thread that arrives only now was not waiting here, so an older entry is stale. */
	end_wait(delayed, ids->host_tid, false);
	if (!ids->host_tid || delayed->wait_count == WAIT_LIMIT)
		return;

	struct wait *wait = &delayed->waits[delayed->wait_count++];
	*wait = (struct wait){ ids->host_tid, ids->tid, rank, .since_ns = probe_time_ns(delayed) };
	STR_COPY(wait->name, name);
}

static void on_switch(struct delayed_threads *delayed, const struct trace_event *event)
{
	set_probe_running(delayed, event->is_to_measuring);
	end_wait(delayed, event->task.ids.host_tid, false);
	end_wait(delayed, event->cause.task.host_tid, !event->is_to_measuring);
	if (event->state == TASK_PREEMPTED && !event->task.is_measuring)
		begin_wait(delayed, &event->task.ids, event->task.name, event->rank);
}

void delayed_threads_feed(struct delayed_threads *delayed, const struct trace_event *event)
{
	delayed->now_ns = MAX(delayed->now_ns, event->time_ns);
	switch (event->type) {
	case TRACE_SWITCH:
		on_switch(delayed, event);
		break;
	case TRACE_ENTER:
		/* A thread can be woken before it has left the CPU. */
		end_wait(delayed, event->task.ids.host_tid, false);
		set_probe_running(delayed, event->task.is_measuring);
		break;
	case TRACE_WAKEUP:
		/* A timer that expires at once wakes a sleeping probe while that is running. */
		if (!event->is_local || event->cause.task.host_tid != event->task.ids.host_tid)
			begin_wait(delayed, &event->cause.task, event->arrival_name, event->rank);
		break;
	case TRACE_MIGRATE:
		begin_wait(delayed, &event->cause.task, event->arrival_name, event->rank);
		break;
	case TRACE_DEPART:
		end_wait(delayed, event->cause.task.host_tid, true);
		break;
	case TRACE_LOST_BEGIN:
		set_probe_running(delayed, false);
		delayed->wait_count = 0;
		break;
	default:
		break;
	}
}

/* From Linux 6.12, a thread that has just fallen asleep can still be moved between run queues. */
static bool is_asleep(const struct delayed_threads *delayed, const struct wait *wait)
{
	const struct task_view *tasks = delayed->setup->tasks;
	struct task_ids ids = { .host_tid = wait->host_tid, .tid = wait->tid };
	struct task task;

	return task_read(tasks, task_view_id(tasks, &ids), &task) && task.state != 'R';
}

void delayed_threads_advance(struct delayed_threads *delayed, uint64_t now_ns)
{
	delayed->now_ns = MAX(delayed->now_ns, now_ns);
	FOR_EACH(wait, delayed->waits, delayed->wait_count) {
		if (length_of(delayed, wait) < least_ns(delayed))
			continue;
		if (wait->counted_ns || !is_asleep(delayed, wait))
			count_wait(delayed, wait);
	}
}

const struct noise_delayed_thread *
delayed_threads_user_thread(const struct delayed_threads *delayed)
{
	FOR_EACH(waiter, delayed->waiters, delayed->waiter_count)
		if (!waiter->is_kernel)
			return waiter;
	return NULL;
}

int delayed_threads_report(const struct delayed_threads *delayed, struct noise_result *result)
{
	FOR_EACH(waiter, delayed->waiters, delayed->waiter_count) {
		struct noise_delayed_thread *slot =
			ARRAY_PUSH(result->loop.delayed, result->loop.delayed_count);

		if (!slot)
			return -ENOMEM;
		*slot = *waiter;
	}
	ARRAY_SORT(result->loop.delayed, result->loop.delayed_count, compare_waiters);
	result->loop.delayed_count = MIN(result->loop.delayed_count, RESULT_LIMIT);
	return 0;
}
