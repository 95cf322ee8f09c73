/* The tracker's life cycle and settings. sched_state.h says where the rest of it is. */

#include "noise/engines/passive/sched_state.h"

struct sched_tracker *sched_tracker_new(struct cpu_queues *queues, struct noise_result *result,
					uint64_t threshold_ns)
{
	AUTO_FREE struct sched_tracker *tracker = calloc(1, sizeof(*tracker));

	if (!tracker)
		return NULL;
	tracker->cpus = calloc(queues->count + 1, sizeof(*tracker->cpus));
	if (!tracker->cpus)
		return NULL;
	tracker->queues = queues;
	tracker->threads.result = result;
	tracker->threads.threshold_ns = threshold_ns;
	tracker->threads.waking_limit_ns = WAIT_SPAN_WAKING_LIMIT_NS;
	for (size_t i = 0; i < queues->count; i++)
		tracker->cpus[i].writer =
			(struct gap_writer){ queues, &queues->queues[i], threshold_ns,
					     .is_exact = true, .is_on = true };
	sched_tracker_set_window(tracker, &(struct noise_window){ NOISE_NEVER, NOISE_NEVER });
	return MOVE(tracker);
}

void sched_tracker_set_window(struct sched_tracker *tracker, const struct noise_window *window)
{
	tracker->threads.window = *window;
	FOR_EACH(cpu, tracker->cpus, tracker->queues->count)
		cpu->writer.window = *window;
}

void sched_tracker_set_limit(struct sched_tracker *tracker, uint64_t limit_ns)
{
	tracker->threads.waking_limit_ns = MIN(limit_ns ?: UINT64_MAX, WAIT_SPAN_WAKING_LIMIT_NS);
}

void sched_tracker_prefer_jobs(struct sched_tracker *tracker, bool prefers_jobs)
{
	tracker->prefers_jobs = prefers_jobs;
}

void sched_tracker_set_completer(struct sched_tracker *tracker, thread_table_completer *complete,
				 void *context)
{
	tracker->threads.complete = complete;
	tracker->threads.complete_context = context;
}

void sched_tracker_share_threads(struct sched_tracker *tracker, struct stall_tracker *stalls,
				 struct wakeup_tracker *wakeups)
{
	tracker->stalls = stalls;
	tracker->wakeups = wakeups;
}

struct noise_thread *sched_tracker_find_watched(void *tracker, pid_t host_tid)
{
	struct thread_table_entry *thread =
		thread_table_find(&((struct sched_tracker *)tracker)->threads, host_tid);

	return thread && !thread->is_ignored ? &thread->sums : NULL;
}

void sched_tracker_pick_threads(struct sched_tracker *tracker,
				const struct noise_picked_threads *picked)
{
	tracker->picked = *picked;
}

void sched_tracker_expect_pid_namespace(struct sched_tracker *tracker)
{
	tracker->is_in_pid_namespace = true;
}

void sched_tracker_note_quota(struct sched_tracker *tracker)
{
	tracker->has_quota = true;
}

void sched_tracker_add_process(struct sched_tracker *tracker, pid_t pid)
{
	pid_t *place = ARRAY_PUSH(tracker->processes, tracker->process_count);

	tracker->follows_processes = true;
	if (place)
		*place = pid;
	else
		tracker->error = -ENOMEM;
}

void sched_tracker_follow_group(struct sched_tracker *tracker, sched_tracker_filter *is_member,
				void *context)
{
	tracker->follows_processes = true;
	tracker->is_member = is_member;
	tracker->member_context = context;
}

void sched_tracker_add_thread(struct sched_tracker *tracker, const struct trace_task *task, int cpu)
{
	struct thread_table_entry *thread = tracker_add_entry(tracker, task);

	if (!thread || thread->was_seen || thread->is_ignored)
		return;
	thread->sums.cpu = cpu;
	if (tracker->is_member)
		tracker_place_newcomer(tracker, thread);
}

int sched_tracker_advance(struct sched_tracker *tracker, uint64_t now_ns)
{
	tracker->now_ns = MAX(tracker->now_ns, now_ns);
	FOR_EACH(cpu, tracker->cpus, tracker->queues->count) {
		const struct wait_span *wait_span = &cpu->wait_span;

		watched_cpu_count_time(tracker, cpu);
		busiest_thread_choose(tracker, cpu);
		watched_cpu_update(tracker, cpu, WAIT_SPAN_FRESH);
		if (wait_span_counts(wait_span, tracker->now_ns, tracker->threads.waking_limit_ns))
			gap_writer_silence(&cpu->writer, wait_span->since_ns,
					   wait_span->until_ns ?: tracker->now_ns);
		else
			gap_writer_progress(&cpu->writer, wait_span->since_ns ?: tracker->now_ns);
	}
	return tracker->error;
}

void sched_tracker_visit(struct sched_tracker *tracker, uint64_t now_ns,
			 sched_tracker_visitor *visit, void *context)
{
	struct thread_table_entry *thread, *next;

	HASH_ITER(hh, tracker->threads.by_host_tid, thread, next) {
		enum sched_tracker_fate fate = visit(context, &thread->sums);

		if (fate == SCHED_TRACKER_HAS_EXITED && !thread->sums.has_ended) {
			thread->sums.has_ended = true;
			thread->gone_ns = now_ns;
		}

		/* Its last events may still be on their way, and would make a second thread of it.
		 */
		bool is_past = !thread->on && tracker->now_ns >= thread->gone_ns;
		if (fate == SCHED_TRACKER_HAS_LEFT || (fate == SCHED_TRACKER_HAS_EXITED && is_past))
			watched_cpu_retire(tracker, thread);
	}
}

void sched_tracker_for_each_picked(const struct sched_tracker *tracker, noise_thread_visitor *visit,
				   void *context)
{
	const struct thread_table_entry *thread, *next;

	HASH_ITER(hh, tracker->threads.by_host_tid, thread, next)
		if (!thread->is_ignored)
			visit(context, &thread->sums);
}

size_t sched_tracker_thread_count(const struct sched_tracker *tracker)
{
	return HASH_COUNT(tracker->threads.by_host_tid);
}

bool sched_tracker_knows_thread(const struct sched_tracker *tracker, pid_t tid)
{
	const struct thread_table_entry *thread, *next;

	HASH_ITER(hh, tracker->threads.by_host_tid, thread, next)
		if (thread->sums.ids.tid == tid)
			return true;
	return false;
}

int sched_tracker_finish(struct sched_tracker *tracker)
{
	struct noise_result *result = tracker->threads.result;

	while (tracker->threads.by_host_tid)
		watched_cpu_retire(tracker, tracker->threads.by_host_tid);
	FOR_EACH(thread, result->workload.threads, result->workload.thread_count)
		thread->is_unwatched = !thread->run_ns && !thread->noise_ns && thread->cpu >= 0 &&
				       !cpu_queues_find(tracker->queues, thread->cpu);
	ARRAY_SORT(result->workload.threads, result->workload.thread_count, noise_thread_compare);
	return tracker->error;
}

void sched_tracker_free(struct sched_tracker *tracker)
{
	if (!tracker)
		return;
	thread_table_free(&tracker->threads);
	unmatched_waits_free(&tracker->unmatched);
	free(tracker->processes);
	free(tracker->cpus);
	free(tracker);
}
