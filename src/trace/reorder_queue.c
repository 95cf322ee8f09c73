/* Events are appended as they come. A flush sorts small keys, and not the events themselves. */

#include "trace/reorder_queue.h"

#define FIRST_CAPACITY 256
/* A queue of up to this many events keeps its memory. */
#define KEPT_CAPACITY 1024

struct reorder_queue_key {
	uint64_t time_ns;
	uint32_t rank, index;
};

static int resize(struct reorder_queue *queue, size_t capacity)
{
	void *events = reallocarray(queue->events, capacity, sizeof(*queue->events));
	if (!events)
		return -ENOMEM;
	queue->events = events;
	queue->capacity = MIN(queue->capacity, capacity);

	void *keys = reallocarray(queue->keys, capacity, sizeof(*queue->keys));
	if (!keys)
		return -ENOMEM;
	queue->keys = keys;
	queue->capacity = capacity;
	return 0;
}

int reorder_queue_push(struct reorder_queue *queue, const struct trace_event *event)
{
	if (queue->count == queue->capacity) {
		int rc = resize(queue, MAX(queue->capacity * 2, FIRST_CAPACITY));

		if (rc < 0)
			return rc;
	}
	queue->events[queue->count++] = *event;
	return 0;
}

static int compare_keys(const void *left, const void *right)
{
	const struct reorder_queue_key *a = left, *b = right;

	if (a->time_ns != b->time_ns)
		return COMPARE(a->time_ns, b->time_ns);
	return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->index, b->index);
}

/* Writes the sorted keys of the events that are ready, and returns their number. */
static size_t sort_ready(struct reorder_queue *queue, uint64_t watermark_ns)
{
	size_t ready = 0;

	for (size_t i = 0; i < queue->count; i++) {
		const struct trace_event *event = &queue->events[i];

		if (event->time_ns > watermark_ns)
			continue;

		bool goes_first = queue->ties == REORDER_TIES_OTHER_CPUS_FIRST &&
				  trace_event_is_from_other_cpu(event);
		queue->keys[ready++] = (struct reorder_queue_key){ event->time_ns, !goes_first, i };
	}
	ARRAY_SORT(queue->keys, ready, compare_keys);
	return ready;
}

static void remove_ready(struct reorder_queue *queue, uint64_t watermark_ns)
{
	size_t kept = 0;

	FOR_EACH(event, queue->events, queue->count)
		if (event->time_ns > watermark_ns)
			queue->events[kept++] = *event;
	queue->count = kept;
}

void reorder_queue_flush(struct reorder_queue *queue, uint64_t watermark_ns,
			 void (*deliver)(void *context, const struct trace_event *event),
			 void *context)
{
	size_t used = queue->count, ready = sort_ready(queue, watermark_ns);

	FOR_EACH(key, queue->keys, ready)
		deliver(context, &queue->events[key->index]);
	assert(queue->count == used);
	if (ready)
		remove_ready(queue, watermark_ns);
	/* Give back the memory of a burst. If that fails, the queue only stays larger. */
	if (queue->capacity > KEPT_CAPACITY && used < queue->capacity / 8)
		resize(queue, queue->capacity / 2);
}

void reorder_queue_free(struct reorder_queue *queue)
{
	free(queue->events);
	free(queue->keys);
	*queue = (struct reorder_queue){ queue->ties };
}
