#include "noise/stream/cpu_queue.h"

#include <string.h>

#include "noise/stream/delayed_threads.h"
#include "trace/wall_clock.h"

/* About 10 MB. Only a threshold of seconds on a very busy CPU makes so many wait. */
#define WAITING_LIMIT 65536

struct lane_key {
	uint64_t time_ns;
	uint32_t rank, index;
};

int lanes_init(struct lanes *lanes, struct noise_result *result, const char *engine,
	       const struct noise_observer *observer)
{
	*lanes = (struct lanes){ 0 };
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		lanes->cpu_limit = MAX(lanes->cpu_limit, cpu->cpu + 1);
	lanes->lanes = calloc(result->cpu_count + 1, sizeof(struct lane));
	lanes->by_cpu = calloc(lanes->cpu_limit + 1, sizeof(struct lane *));
	lanes->lineage = calloc(1, sizeof(*lanes->lineage));
	if (!lanes->lanes || !lanes->by_cpu || !lanes->lineage)
		return -ENOMEM;
	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		if (!noise_cpu_measured(cpu) || !str_equal(cpu->engine, engine))
			continue;

		struct lane *lane = &lanes->lanes[lanes->count++];
		*lane = (struct lane){ .cpu = cpu->cpu, .result = cpu };
		cpu->causes.lineage = lanes->lineage;
		lanes->by_cpu[cpu->cpu] = lane;
		cpuset_add(&lanes->cpus, cpu->cpu);
		lane->attribution = attribution_new(cpu, observer);
		if (!lane->attribution)
			return -ENOMEM;
	}
	return 0;
}

void lanes_free(struct lanes *lanes)
{
	FOR_EACH(lane, lanes->lanes, lanes->count) {
		attribution_free(lane->attribution);
		free(lane->events);
		free(lane->keys);
	}
	free(lanes->lanes);
	free(lanes->by_cpu);
	free(lanes->lineage);
	*lanes = (struct lanes){ 0 };
}

static bool resize(struct lane *lane, size_t capacity)
{
	void *events = reallocarray(lane->events, capacity, sizeof(*lane->events));
	if (!events)
		return false;
	lane->events = events;
	lane->capacity = MIN(lane->capacity, capacity);

	void *keys = reallocarray(lane->keys, capacity, sizeof(*lane->keys));
	if (!keys)
		return false;
	lane->keys = keys;
	lane->capacity = capacity;
	return true;
}

static void append(struct lanes *lanes, struct lane *lane, const struct noise_event *event)
{
	if (lane->count == lane->capacity && !resize(lane, MAX(lane->capacity * 2, 256)))
		lanes->failed = true;
	else
		lane->events[lane->count++] = *event;
}

static void set_dropping(struct lanes *lanes, struct lane *lane, bool dropping, uint64_t time_ns)
{
	if (dropping != lane->is_dropping)
		append(lanes, lane,
		       &(struct noise_event){ .type = dropping ? NOISE_LOST_BEGIN : NOISE_LOST_END,
					      .time_ns = time_ns });
	lane->is_dropping = dropping;
}

void lanes_push(struct lanes *lanes, struct lane *lane, const struct noise_event *event)
{
	bool is_loss = event->type == NOISE_LOST_BEGIN || event->type == NOISE_LOST_END;

	if (event->type >= NOISE_ENTER && !is_loss) {
		bool full = lane->count >= WAITING_LIMIT;

		/* The tracer tells of a thread when it ends, so the loss may reach far back. */
		if (event->type < NOISE_WAKING)
			set_dropping(lanes, lane, full, full ? 0 : event->time_ns);
		if (full) {
			lane->result->lost_events++;
			return;
		}
	}
	append(lanes, lane, event);
}

void lanes_offer(struct lanes *lanes, struct lane *lane, const struct noise_event *event)
{
	if (lanes->divert)
		lanes->divert(lanes->divert_context, lane, event);
	else if (lane)
		lanes_push(lanes, lane, event);
}

void lanes_mark(struct lanes *lanes, struct lane *lane, enum noise_event_type type,
		uint64_t time_ns)
{
	lanes_push(lanes, lane, &(struct noise_event){ .type = type, .time_ns = time_ns });
}

void lanes_go_untraced(struct lanes *lanes, struct noise_result *result, const char *reason)
{
	STR_COPY(result->not_traced, reason);
	FOR_EACH(lane, lanes->lanes, lanes->count) {
		lanes_mark(lanes, lane, NOISE_LOST_BEGIN, 0);
		if (noise_cpu_set_absent(lane->result, "lost_events", "nothing was traced") < 0)
			lanes->failed = true;
	}
}

static int compare_keys(const void *left, const void *right)
{
	const struct lane_key *a = left, *b = right;

	if (a->time_ns != b->time_ns)
		return COMPARE(a->time_ns, b->time_ns);
	return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->index, b->index);
}

static void flush(struct lane *lane, uint64_t until_ns)
{
	size_t ready = 0, kept = 0;

	for (size_t i = 0; i < lane->count; i++) {
		const struct noise_event *event = &lane->events[i];

		/* Within one nanosecond, what another CPU did comes before its effect here. */
		if (event->time_ns <= until_ns)
			lane->keys[ready++] = (struct lane_key){
				.time_ns = event->time_ns,
				.rank = event->type < NOISE_WAKING || event->is_local,
				.index = i,
			};
	}
	ARRAY_SORT(lane->keys, ready, compare_keys);
	FOR_EACH(key, lane->keys, ready) {
		attribution_feed(lane->attribution, &lane->events[key->index]);
		if (lane->kept_waiting)
			kept_waiting_feed(lane->kept_waiting, &lane->events[key->index]);
	}

	lane->flushed_ns = until_ns;

	size_t used = lane->count;
	FOR_EACH(event, lane->events, ready ? used : 0)
		if (event->time_ns > until_ns)
			lane->events[kept++] = *event;
	lane->count -= ready;
	/* A burst must not leave its memory behind. */
	if (lane->capacity > 1024 && used < lane->capacity / 8)
		resize(lane, lane->capacity / 2);
}

void lanes_flush(struct lanes *lanes, uint64_t end_ns)
{
	uint64_t wall_offset_ns = wall_clock_offset_ns();

	lanes->busiest = 0;
	FOR_EACH(lane, lanes->lanes, lanes->count) {
		lanes->busiest = MAX(lanes->busiest, lane->count);
		attribution_set_wall_clock(lane->attribution, wall_offset_ns);
		flush(lane, MIN(lane->horizon_ns, end_ns));
	}
}
