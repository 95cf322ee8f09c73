/* A hash table of the watched threads, and the arithmetic of their sums. */

#include "noise/engines/passive/thread_table.h"

#include "noise/stalls/book.h"

struct thread_table_entry *thread_table_find(const struct thread_table *table, pid_t host_tid)
{
	struct thread_table_entry *thread;

	HASH_FIND_INT(table->by_host_tid, &host_tid, thread);
	return thread;
}

void thread_table_learn(struct thread_table_entry *thread, const struct trace_task *task)
{
	thread->sums.ids.pid = task->ids.pid ?: thread->sums.ids.pid;
	thread->sums.ids.tid = task->ids.tid ?: thread->sums.ids.tid;
	if (task->name[0])
		STR_COPY(thread->sums.name, task->name);
}

struct thread_table_entry *thread_table_add(struct thread_table *table,
					    const struct trace_task *task)
{
	struct thread_table_entry *thread = calloc(1, sizeof(*thread));

	if (!thread)
		return NULL;
	*thread = (struct thread_table_entry){ .sums = { task->ids, .cpu = -1 } };
	thread_table_learn(thread, task);
	HASH_ADD_INT(table->by_host_tid, sums.ids.host_tid, thread);
	if (!HASH_WAS_ADDED(thread)) {
		free(thread);
		return NULL;
	}
	return thread;
}

void thread_table_add_wait(const struct thread_table *table, struct thread_table_entry *thread,
			   const struct wait_span *wait_span)
{
	struct noise_thread *sums = &thread->sums;
	uint64_t ns =
		noise_window_overlap(&table->window, wait_span->since_ns, wait_span->until_ns);

	if (!wait_span_counts(wait_span, 0, table->waking_limit_ns) || ns < table->threshold_ns)
		return;
	sums->count++;
	sums->noise_ns += ns;
	sums->max_ns = MAX(sums->max_ns, ns);
}

void thread_table_set_waiting(const struct thread_table *table, struct thread_table_entry *thread,
			      bool is_waiting, enum wait_span_start start, uint64_t now_ns)
{
	struct wait_span done = wait_span_set(&thread->wait_span, is_waiting, start, now_ns);

	if (done.since_ns)
		thread_table_add_wait(table, thread, &done);
	if (is_waiting && thread->fault_since_ns)
		thread->fault_so_far_ns +=
			noise_window_overlap(&table->window, thread->fault_since_ns, now_ns);
	if (!thread->in_fault)
		return;
	if (is_waiting)
		thread->fault_since_ns = 0;
	else if (!thread->fault_since_ns)
		thread->fault_since_ns = now_ns;
}

static bool is_inside(const struct thread_table *table, uint64_t now_ns)
{
	return now_ns > table->window.start_ns && now_ns <= table->window.end_ns;
}

void thread_table_arrive(const struct thread_table *table, struct thread_table_entry *thread,
			 int cpu, uint64_t now_ns)
{
	struct noise_thread *sums = &thread->sums;

	if (is_inside(table, now_ns) && thread->woken_ns) {
		uint64_t ns = noise_window_overlap(&table->window, thread->woken_ns, now_ns);

		sums->wakeups++;
		sums->wakeup_ns += ns;
		sums->wakeup_max_ns = MAX(sums->wakeup_max_ns, ns);
	}
	sums->migrations += is_inside(table, now_ns) && sums->cpu >= 0 && sums->cpu != cpu;
	sums->cpu = cpu;
	thread->woken_ns = 0;
}

void thread_table_note_fault(const struct thread_table *table, struct thread_table_entry *thread,
			     const struct trace_event *event)
{
	struct noise_thread *sums = &thread->sums;

	/* The kernel also counts the pages that it maps ahead of use. Those have no TRACE_FAULT. */
	if (event->type != TRACE_FAULT && thread->in_fault && is_inside(table, event->time_ns)) {
		if (event->type == TRACE_MAJOR_FAULT_END)
			sums->major_faults++;
		else
			sums->minor_faults++;
		sums->fault_ns +=
			thread->fault_so_far_ns +
			noise_window_overlap(&table->window, thread->fault_since_ns ?: NOISE_NEVER,
					     event->time_ns);
	}
	thread->in_fault = event->type == TRACE_FAULT;
	thread->fault_since_ns = thread->in_fault ? event->time_ns : 0;
	thread->fault_so_far_ns = 0;
}

static void add_sums(struct noise_thread *sums, const struct noise_thread *earlier)
{
	sums->run_ns += earlier->run_ns;
	sums->noise_ns += earlier->noise_ns;
	sums->count += earlier->count;
	sums->max_ns = MAX(sums->max_ns, earlier->max_ns);
	sums->wakeups += earlier->wakeups;
	sums->wakeup_ns += earlier->wakeup_ns;
	sums->wakeup_max_ns = MAX(sums->wakeup_max_ns, earlier->wakeup_max_ns);
	sums->migrations += earlier->migrations;
	sums->minor_faults += earlier->minor_faults;
	sums->major_faults += earlier->major_faults;
	sums->fault_ns += earlier->fault_ns;
}

/* Percentiles cannot be added. So a thread that was watched twice keeps its worse wake-ups. */
static void choose_latency(struct noise_result *result, struct noise_thread *sums,
			   struct noise_thread *earlier)
{
	if (earlier->latency.max_ns > sums->latency.max_ns) {
		struct noise_latency later = sums->latency;

		sums->latency = earlier->latency;
		earlier->latency = later;
	}
	result->workload.untimed_wakeups += earlier->latency.count;
}

static void store(const struct thread_table *table, struct noise_thread *place,
		  struct noise_thread *sums)
{
	noise_thread_free(place);
	*place = *sums;
	sums->stalls = (struct stall_summary){ 0 };
	sums->latency = (struct noise_latency){ 0 };
	if (table->complete)
		table->complete(table->complete_context, place);
}

/* The thread that the result has less need of comes last. */
static int compare_need(const struct noise_thread *a, const struct noise_thread *b)
{
	return COMPARE(MAX(b->stalls.max_ns, b->latency.max_ns),
		       MAX(a->stalls.max_ns, a->latency.max_ns))
		       ?: noise_thread_compare(a, b);
}

/* Adds a thread's sums to the result, where they may replace those of another. */
static int keep(const struct thread_table *table, struct noise_thread *sums)
{
	struct noise_result *result = table->result;
	struct noise_thread *least = result->workload.threads;

	result->workload.faults += sums->minor_faults + sums->major_faults;
	result->workload.major_faults += sums->major_faults;
	result->workload.fault_ns += sums->fault_ns;
	result->workload.longest_wait_ns = MAX(result->workload.longest_wait_ns, sums->max_ns);
	FOR_EACH(known, result->workload.threads, result->workload.thread_count) {
		if (!known->has_ended && known->ids.host_tid == sums->ids.host_tid) {
			int rc = book_merge_summary(&sums->stalls, &known->stalls);

			add_sums(sums, known);
			choose_latency(result, sums, known);
			store(table, known, sums);
			return rc;
		}
		least = compare_need(known, least) > 0 ? known : least;
	}
	if (result->workload.thread_count < NOISE_THREAD_LIMIT) {
		least = ARRAY_PUSH(result->workload.threads, result->workload.thread_count);
		if (!least)
			return -ENOMEM;
	} else {
		result->workload.threads_left_out++;
		if (compare_need(sums, least) >= 0)
			return 0;
	}
	store(table, least, sums);
	return 0;
}

int thread_table_retire(struct thread_table *table, struct thread_table_entry *thread,
			uint64_t now_ns)
{
	const struct noise_thread *sums = &thread->sums;

	thread_table_set_waiting(table, thread, false, WAIT_SPAN_FRESH, now_ns);
	thread_table_add_wait(table, thread, &thread->wait_span);

	bool matters = sums->run_ns || sums->noise_ns || sums->stalls.count ||
		       (!thread->home && !sums->has_ended);
	int rc = matters && !thread->is_ignored ? keep(table, &thread->sums) : 0;
	HASH_DEL(table->by_host_tid, thread);
	noise_thread_free(&thread->sums);
	free(thread);
	return rc;
}

void thread_table_free(struct thread_table *table)
{
	struct thread_table_entry *thread = table->by_host_tid;

	HASH_CLEAR(hh, table->by_host_tid);
	while (thread) {
		struct thread_table_entry *next = thread->hh.next;

		noise_thread_free(&thread->sums);
		free(thread);
		thread = next;
	}
}
