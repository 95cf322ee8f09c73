#include "noise/stream/cpu_queue.h"

#include <string.h>

#include "noise/stream/delayed_threads.h"
#include "trace/wall_clock.h"

/* About 10 MB. Only a threshold of seconds on a very busy CPU makes so many wait. */
#define WAITING_LIMIT 65536

struct cpu_queue_key {
	uint64_t time_ns;
	uint32_t rank, index;
};

int cpu_queues_init(struct cpu_queues *queues, struct noise_result *result, const char *engine,
		    const struct noise_observer *observer)
{
	*queues = (struct cpu_queues){ 0 };
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		queues->cpu_limit = MAX(queues->cpu_limit, cpu->cpu + 1);
	queues->queues = calloc(result->cpu_count + 1, sizeof(struct cpu_queue));
	queues->by_cpu = calloc(queues->cpu_limit + 1, sizeof(struct cpu_queue *));
	queues->fork_table = calloc(1, sizeof(*queues->fork_table));
	if (!queues->queues || !queues->by_cpu || !queues->fork_table)
		return -ENOMEM;
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		if (!noise_cpu_measured(cpu) || !str_equal(cpu->engine, engine))
			continue;

		struct cpu_queue *queue = &queues->queues[queues->count++];
		*queue = (struct cpu_queue){ .cpu = cpu->cpu, .result = cpu };
		cpu->causes.fork_table = queues->fork_table;
		queues->by_cpu[cpu->cpu] = queue;
		cpuset_add(&queues->cpus, cpu->cpu);
		queue->attribution = attribution_new(cpu, observer);
		if (!queue->attribution)
			return -ENOMEM;
	}
	return 0;
}

void cpu_queues_free(struct cpu_queues *queues)
{
	FOR_EACH(queue, queues->queues, queues->count) {
		attribution_free(queue->attribution);
		free(queue->events);
		free(queue->keys);
	}
	free(queues->queues);
	free(queues->by_cpu);
	free(queues->fork_table);
	*queues = (struct cpu_queues){ 0 };
}

static bool resize(struct cpu_queue *queue, size_t capacity)
{
	void *events = reallocarray(queue->events, capacity, sizeof(*queue->events));
	if (!events)
		return false;
	queue->events = events;
	queue->capacity = MIN(queue->capacity, capacity);

	void *keys = reallocarray(queue->keys, capacity, sizeof(*queue->keys));
	if (!keys)
		return false;
	queue->keys = keys;
	queue->capacity = capacity;
	return true;
}

static void append(struct cpu_queues *queues, struct cpu_queue *queue,
		   const struct trace_event *event)
{
	if (queue->count == queue->capacity && !resize(queue, MAX(queue->capacity * 2, 256)))
		queues->failed = true;
	else
		queue->events[queue->count++] = *event;
}

static void set_dropping(struct cpu_queues *queues, struct cpu_queue *queue, bool dropping,
			 uint64_t time_ns)
{
	if (dropping != queue->is_dropping)
		append(queues, queue,
		       &(struct trace_event){ .type = dropping ? TRACE_LOST_BEGIN : TRACE_LOST_END,
					      .time_ns = time_ns });
	queue->is_dropping = dropping;
}

void cpu_queues_push(struct cpu_queues *queues, struct cpu_queue *queue,
		     const struct trace_event *event)
{
	bool is_loss = event->type == TRACE_LOST_BEGIN || event->type == TRACE_LOST_END;

	if (event->type >= TRACE_ENTER && !is_loss) {
		bool full = queue->count >= WAITING_LIMIT;

		/* The tracer tells of a thread when it ends, so the loss may reach far back. */
		if (event->type < TRACE_WAKING)
			set_dropping(queues, queue, full, full ? 0 : event->time_ns);
		if (full) {
			queue->result->lost_events++;
			return;
		}
	}
	append(queues, queue, event);
}

void cpu_queues_offer(struct cpu_queues *queues, struct cpu_queue *queue,
		      const struct trace_event *event)
{
	if (queues->divert)
		queues->divert(queues->divert_context, queue, event);
	else if (queue)
		cpu_queues_push(queues, queue, event);
}

void cpu_queues_mark(struct cpu_queues *queues, struct cpu_queue *queue, enum trace_event_type type,
		     uint64_t time_ns)
{
	cpu_queues_push(queues, queue, &(struct trace_event){ .type = type, .time_ns = time_ns });
}

void cpu_queues_go_untraced(struct cpu_queues *queues, struct noise_result *result,
			    const char *reason)
{
	STR_COPY(result->not_traced, reason);
	FOR_EACH(queue, queues->queues, queues->count) {
		cpu_queues_mark(queues, queue, TRACE_LOST_BEGIN, 0);
		if (noise_cpu_set_absent(queue->result, "lost_events", "nothing was traced") < 0)
			queues->failed = true;
	}
}

static int compare_keys(const void *left, const void *right)
{
	const struct cpu_queue_key *a = left, *b = right;

	if (a->time_ns != b->time_ns)
		return COMPARE(a->time_ns, b->time_ns);
	return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->index, b->index);
}

static void flush(struct cpu_queue *queue, uint64_t until_ns)
{
	size_t ready = 0, kept = 0;

	for (size_t i = 0; i < queue->count; i++) {
		const struct trace_event *event = &queue->events[i];

		/* Within one nanosecond, what another CPU did comes before its effect here. */
		if (event->time_ns <= until_ns)
			queue->keys[ready++] = (struct cpu_queue_key){
				.time_ns = event->time_ns,
				.rank = event->type < TRACE_WAKING || event->is_local,
				.index = i,
			};
	}
	ARRAY_SORT(queue->keys, ready, compare_keys);
	FOR_EACH(key, queue->keys, ready) {
		attribution_feed(queue->attribution, &queue->events[key->index]);
		if (queue->delayed)
			delayed_threads_feed(queue->delayed, &queue->events[key->index]);
	}

	queue->flushed_ns = until_ns;

	size_t used = queue->count;
	FOR_EACH(event, queue->events, ready ? used : 0)
		if (event->time_ns > until_ns)
			queue->events[kept++] = *event;
	queue->count -= ready;
	/* A burst must not leave its memory behind. */
	if (queue->capacity > 1024 && used < queue->capacity / 8)
		resize(queue, queue->capacity / 2);
}

void cpu_queues_flush(struct cpu_queues *queues, uint64_t end_ns)
{
	uint64_t wall_offset_ns = wall_clock_offset_ns();

	queues->busiest = 0;
	FOR_EACH(queue, queues->queues, queues->count) {
		queues->busiest = MAX(queues->busiest, queue->count);
		attribution_set_wall_clock(queue->attribution, wall_offset_ns);
		flush(queue, MIN(queue->watermark_ns, end_ns));
	}
}
