/* Follows a wait to its root, through the waits of the threads that ended it. */

#include "base/duration.h"
#include "noise/stalls/state.h"

#define SHORTEST_REMEMBERED_NS (100 * NS_PER_US)
/* A thread's waits explain the wait for it if they cover at least one such part of that. */
#define EXPLAINING_SHARE 5

int stall_chain_remember(struct stall_thread *thread, uint64_t now_ns)
{
	if (now_ns - thread->since_ns < SHORTEST_REMEMBERED_NS)
		return 0;
	if (!thread->recent)
		thread->recent = malloc(STALL_RECENT_WAITS * sizeof(*thread->recent));
	if (!thread->recent)
		return -ENOMEM;
	thread->recent[thread->recent_count++ % STALL_RECENT_WAITS] =
		(struct stall_recent_wait){ thread->since_ns, now_ns, thread->cpu, thread->wait };
	return 0;
}

static uint64_t overlap_ns(const struct stall_recent_wait *wait, uint64_t from_ns, uint64_t to_ns)
{
	from_ns = MAX(from_ns, wait->from_ns);
	to_ns = MIN(to_ns, wait->to_ns);
	return to_ns - MIN(from_ns, to_ns);
}

/* Returns the thread's longest wait in that time, or NULL. `*total_ns` has all of its reason. */
static const struct stall_recent_wait *find_longest(const struct stall_thread *thread,
						    uint64_t from_ns, uint64_t to_ns,
						    uint64_t *total_ns)
{
	size_t count = MIN(thread->recent_count, STALL_RECENT_WAITS);
	const struct stall_recent_wait *longest = NULL;

	FOR_EACH(wait, thread->recent, count)
		if (!longest ||
		    overlap_ns(wait, from_ns, to_ns) > overlap_ns(longest, from_ns, to_ns))
			longest = wait;
	*total_ns = 0;
	FOR_EACH(wait, thread->recent, count)
		if (longest && wait->part.reason == longest->part.reason &&
		    wait->part.name == longest->part.name)
			*total_ns += overlap_ns(wait, from_ns, to_ns);
	return longest;
}

static void name_holder(const struct stall_tracker *tracker, int number, uint64_t from_ns,
			uint64_t to_ns, struct stall_part *part)
{
	const struct stall_cpu *cpu = stall_tracker_cpu(tracker, number);
	struct stall_part leader;

	if (cpu && history_sum(cpu->history, from_ns, to_ns, &leader, 1) &&
	    !history_is_idle(&leader.other))
		part->other = leader.other;
}

void stall_chain_follow(const struct stall_tracker *tracker, const struct stall_thread *thread,
			struct stall_chain *out)
{
	uint64_t from_ns = thread->since_ns, to_ns = tracker->now_ns;
	pid_t next_tid = thread->wait.other.id.task.host_tid;
	enum stall_reason reason = thread->wait.reason;

	out->count = 0;
	out->first_tid = next_tid;
	out->wait_ns = to_ns - from_ns;
	while (out->count < STALL_CHAIN_DEPTH && next_tid && next_tid != thread->host_tid) {
		const struct stall_thread *next = stall_tracker_find(tracker, next_tid);
		uint64_t total_ns = 0;
		const struct stall_recent_wait *wait =
			next ? find_longest(next, from_ns, to_ns, &total_ns) : NULL;

		if (!total_ns || total_ns < (to_ns - from_ns) / EXPLAINING_SHARE)
			return;
		/* A thread that completes I/O may well have been idle until then. */
		if (wait->part.reason == STALL_SLEEP && !stall_reason_has_holder(reason))
			return;

		struct stall_part *part = &out->parts[out->count++];
		*part = wait->part;
		part->duration_ns = total_ns;
		from_ns = MAX(from_ns, wait->from_ns);
		to_ns = MIN(to_ns, wait->to_ns);
		if (part->reason == STALL_PREEMPTED)
			name_holder(tracker, wait->cpu, from_ns, to_ns, part);
		if (stall_reason_is_runnable(part->reason))
			return;
		reason = part->reason;
		next_tid = part->other.id.task.host_tid;
	}
}
