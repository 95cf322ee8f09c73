/* Sums each run's threads by name. */
#include "result/compare_threads.h"

#include <string.h>

#include "base/duration.h"

static void add_thread(struct compare_threads_side *side, const struct noise_thread *thread,
		       uint64_t duration_ns)
{
	const struct stall_summary *stalls = &thread->stalls;

	side->is_present = true;
	side->max_ns = MAX(side->max_ns, stalls->max_ns);
	side->p99_ns = MAX(side->p99_ns, stalls->p99_ns);
	side->stalled_ns_per_s +=
		(double)stalls->total_ns * (double)NS_PER_S / (double)MAX(duration_ns, 1);
	side->wakeups += thread->latency.count;
	side->latency_ns += thread->latency.total_ns;
	side->max_latency_ns = MAX(side->max_latency_ns, thread->latency.max_ns);
	FOR_EACH(group, stalls->groups, stalls->group_count) {
		enum stall_reason reason = group->longest.reason;

		if (reason < STALL_REASONS && !group->is_unjudged)
			side->reason_max_ns[reason] =
				MAX(side->reason_max_ns[reason], group->max_ns);
	}
}

static int add_run(const struct noise_result *noise, bool is_after,
		   struct compare_threads_row **rows, size_t *count)
{
	/* A file could have more threads than a run keeps, and the search is quadratic. */
	FOR_EACH(thread, noise->workload.threads,
		 MIN(noise->workload.thread_count, NOISE_THREAD_LIMIT)) {
		struct compare_threads_row *found = NULL;

		if (thread->is_unwatched)
			continue;
		FOR_EACH(row, *rows, *count)
			if (str_equal(row->name, thread->name))
				found = row;
		found = found ?: ARRAY_PUSH(*rows, *count);
		if (!found)
			return -ENOMEM;
		found->name = thread->name;
		add_thread(is_after ? &found->after : &found->before, thread, noise->duration_ns);
	}
	return 0;
}

static uint64_t change_of(const struct compare_threads_row *row)
{
	if (!row->before.is_present || !row->after.is_present)
		return 0;
	return MAX(row->before.max_ns, row->after.max_ns) -
	       MIN(row->before.max_ns, row->after.max_ns);
}

static int largest_change_first(const void *left, const void *right)
{
	const struct compare_threads_row *a = left, *b = right;

	return COMPARE(change_of(b), change_of(a)) ?: strcmp(a->name, b->name);
}

int compare_threads(const struct noise_result *before, const struct noise_result *after,
		    struct compare_threads_row **rows, size_t *count)
{
	if (!before->workload.sight.are_followed || !after->workload.sight.are_followed ||
	    before->workload.sight.has_sleeps != after->workload.sight.has_sleeps)
		return 0;
	if (add_run(before, false, rows, count) < 0 || add_run(after, true, rows, count) < 0)
		return -ENOMEM;
	ARRAY_SORT(*rows, *count, largest_change_first);
	return 0;
}
