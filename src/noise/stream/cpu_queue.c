/* Bounds each CPU's reorder queue, and feeds what comes out of it to attribution. */

#include "noise/stream/cpu_queue.h"

#include "noise/stream/delayed_threads.h"
#include "result/owner_table.h"
#include "trace/wall_clock.h"

/* About 10 MB. Only a threshold of seconds on a very busy CPU makes so many events wait. */
#define WAITING_LIMIT 65536

static int add_queues(struct cpu_queues *queues, struct noise_result *result,
		      const struct noise_observer *observer)
{
	queues->queues = calloc(queues->targets.count + 1, sizeof(*queues->queues));
	queues->fork_table = calloc(1, sizeof(*queues->fork_table));
	if (!queues->queues || !queues->fork_table)
		return -ENOMEM;
	FOR_EACH(target, queues->targets.list, queues->targets.count) {
		struct cpu_queue *queue = &queues->queues[queues->count++];

		*queue = (struct cpu_queue){
			.cpu = target->cpu,
			.result = noise_result_cpu(result, target->cpu),
			.measurer = &target->measurer,
			.waiting.ties = REORDER_TIES_OTHER_CPUS_FIRST,
		};
		queue->attribution = attribution_new(queue->result, observer);
		if (!queue->attribution)
			return -ENOMEM;
	}

	return 0;
}

int cpu_queues_init(struct cpu_queues *out, struct noise_result *result, const char *engine,
		    const struct noise_observer *observer)
{
	struct cpu_queues queues = { .owner_table = result->owner_table };
	struct cpuset cpus = { 0 };

	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (noise_cpu_measured(cpu) && str_equal(cpu->engine, engine))
			cpuset_add(&cpus, cpu->cpu);

	int rc = trace_targets_init(&queues.targets, &cpus);
	if (rc < 0)
		return rc;
	rc = add_queues(&queues, result, observer);
	if (rc < 0) {
		cpu_queues_free(&queues);
		return rc;
	}
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (cpuset_has(&cpus, cpu->cpu)) {
			cpu->causes.fork_table = queues.fork_table;
			cpu->causes.owner_table = queues.owner_table;
		}
	*out = queues;
	return 0;
}

void cpu_queues_free(struct cpu_queues *queues)
{
	FOR_EACH(queue, queues->queues, queues->count) {
		attribution_free(queue->attribution);
		reorder_queue_free(&queue->waiting);
	}
	free(queues->queues);
	free(queues->fork_table);
	trace_targets_free(&queues->targets);
	*queues = (struct cpu_queues){ 0 };
}

static void append(struct cpu_queues *queues, struct cpu_queue *queue,
		   const struct trace_event *event)
{
	int rc = reorder_queue_push(&queue->waiting, event);

	if (rc < 0)
		queues->error = rc;
}

/* The osnoise tracer reports a thread only when it ends, so a loss is taken to begin at time 0. */
static void set_dropping(struct cpu_queues *queues, struct cpu_queue *queue, bool is_dropping,
			 uint64_t time_ns)
{
	if (is_dropping == queue->is_dropping)
		return;
	if (is_dropping)
		append(queues, queue, &(struct trace_event){ 0, TRACE_LOST_BEGIN });
	else
		append(queues, queue, &(struct trace_event){ time_ns, TRACE_LOST_END });
	queue->is_dropping = is_dropping;
}

void cpu_queues_push(struct cpu_queues *queues, struct cpu_queue *queue,
		     const struct trace_event *event)
{
	const struct trace_event_traits *traits = trace_event_traits_of(event->type);
	bool is_full = queue->waiting.count >= WAITING_LIMIT;

	owner_table_note(queues->owner_table, event);
	/* A missing remote event costs only a name, and leaves the CPU's own history whole. */
	if (traits->origin == TRACE_ORIGIN_LOCAL)
		set_dropping(queues, queue, is_full, event->time_ns);
	if (is_full && traits->may_be_dropped)
		queue->result->lost_events++;
	else
		append(queues, queue, event);
}

void cpu_queues_mark(struct cpu_queues *queues, struct cpu_queue *queue, enum trace_event_type type,
		     uint64_t time_ns)
{
	cpu_queues_push(queues, queue, &(struct trace_event){ .type = type, .time_ns = time_ns });
}

void cpu_queues_count_loss(struct cpu_queues *queues, int cpu, uint64_t count)
{
	struct cpu_queue *queue = cpu_queues_find(queues, cpu);

	if (queue)
		queue->result->lost_events += count;
}

void cpu_queues_note_fork(struct cpu_queues *queues, const struct trace_event *event)
{
	assert(event->type == TRACE_FORK);
	owner_table_note(queues->owner_table, event);
	fork_table_add(queues->fork_table, event->cause.task.host_tid, &event->task.ids);
}

int cpu_queues_go_untraced(struct cpu_queues *queues, struct noise_result *result,
			   const char *reason)
{
	STR_COPY(result->not_traced, reason);
	FOR_EACH(queue, queues->queues, queues->count) {
		cpu_queues_mark(queues, queue, TRACE_LOST_BEGIN, 0);
		if (noise_cpu_set_absent(queue->result, "lost_events", "nothing was traced") < 0)
			return -ENOMEM;
	}
	return 0;
}

static void deliver(void *context, const struct trace_event *event)
{
	struct cpu_queue *queue = context;

	attribution_feed(queue->attribution, event);
	if (queue->delayed)
		delayed_threads_feed(queue->delayed, event);
}

int cpu_queues_flush(struct cpu_queues *queues, uint64_t end_ns)
{
	uint64_t wall_offset_ns = wall_clock_offset_ns();

	owner_table_poll(queues->owner_table);
	queues->peak_count = 0;
	FOR_EACH(queue, queues->queues, queues->count) {
		uint64_t until_ns = MIN(queue->watermark_ns, end_ns);

		queues->peak_count = MAX(queues->peak_count, queue->waiting.count);
		attribution_set_wall_clock(queue->attribution, wall_offset_ns);
		reorder_queue_flush(&queue->waiting, until_ns, deliver, queue);
		queue->flushed_ns = until_ns;
	}
	return queues->error;
}
