/* Two ring buffers for one CPU, of gaps and of events. */

#include "run/recorder/ring.h"

#include <assert.h>

#include "noise/attribution/gap_stats.h"
#include "result/cause_table.h"

/* Entries are numbered from the first that was ever added. These take either array. */
#define OLDEST(array, count) ((count)-MIN((count), ARRAY_SIZE(array)))
#define ENTRY(array, index) (&(array)[(index) % ARRAY_SIZE(array)])

int recorder_ring_add_gap(struct recorder_ring *ring, const struct noise_gap *gap)
{
	struct noise_gap *slot = ENTRY(ring->gaps, ring->gap_count++);

	ring->complete_from_ns = MAX(ring->complete_from_ns, slot->at_ns + slot->duration_ns);
	free(slot->chain);
	*slot = (struct noise_gap){ 0 };
	return noise_gap_duplicate(slot, gap);
}

void recorder_ring_add_event(struct recorder_ring *ring, const struct trace_event *event)
{
	static const char *const names[] = {
		[TRACE_ENTER] = "enter",   [TRACE_EXIT] = "exit",	[TRACE_SWITCH] = "switch",
		[TRACE_WAKEUP] = "wakeup", [TRACE_LOST_BEGIN] = "lost", [TRACE_WAIT] = "waited",
		[TRACE_WAKING] = "waking",
	};

	if (event->type == TRACE_RUN_START)
		ring->origin_ns = event->time_ns;
	if (!ring->origin_ns || event->time_ns < ring->origin_ns)
		return;

	uint64_t at_ns = event->time_ns - ring->origin_ns;
	if (event->type == TRACE_MEASURE_ON)
		ring->complete_from_ns = at_ns;
	if (event->type >= ARRAY_SIZE(names) || !names[event->type])
		return;

	struct noise_recorded_event *recorded = ENTRY(ring->events, ring->event_count++);
	*recorded = (struct noise_recorded_event){ at_ns, .id = event->cause };
	STR_COPY(recorded->type, names[event->type]);
	if (event->type == TRACE_LOST_BEGIN)
		recorded->id = cause_id_of_kind(CAUSE_UNKNOWN);
	/* A wake-up event carries the name of the waker. */
	if (event->type == TRACE_WAKEUP || event->type == TRACE_WAKING)
		STR_FORMAT(recorded->id.name, "by %.60s", event->cause.name);
}

uint64_t recorder_ring_start(const struct recorder_ring *ring, uint64_t from_ns)
{
	FOR_EACH(gap, ring->gaps, RECORDER_RING_GAPS)
		if (gap->at_ns < from_ns && gap->at_ns + gap->duration_ns > from_ns)
			from_ns = gap->at_ns;
	return MAX(from_ns, ring->complete_from_ns);
}

static void add_origin(struct cause *cause, const struct noise_link *link)
{
	enum cause_relation relation = noise_link_relation(link);
	bool is_request = relation == RELATION_ARMED_BY || relation == RELATION_QUEUED_BY;
	struct cause_detail detail = { relation, is_request ? link->address : 0, .count = 1,
				       .total_ns = link->duration_ns };
	struct cause_stack stack = { relation, .count = 1, .total_ns = link->duration_ns };

	STR_COPY(detail.name, link->origin);
	cause_add_detail(cause, &detail);
	if (!link->origin_stack)
		return;
	STR_COPY(stack.origin, link->origin);
	stack.id = (uint32_t)link->origin_stack;
	stack.address = relation == RELATION_SENT_BY ? link->address : detail.address;
	cause_add_stack(cause, &stack);
}

static int add_to_cause(struct cause_table *causes, const struct noise_link *link)
{
	struct cause *cause = cause_table_get(causes, &link->id);

	if (!cause)
		return -ENOMEM;
	cause->count++;
	cause->total_ns += link->duration_ns;
	cause->max_ns = MAX(cause->max_ns, link->duration_ns);
	if (link->address)
		cause_add_detail(cause, &(struct cause_detail){ RELATION_FUNCTION, link->address,
								.count = 1,
								.total_ns = link->duration_ns });
	if (link->stack)
		cause_add_stack(cause, &(struct cause_stack){ .id = (uint32_t)link->stack,
							      .is_at_sleep = link->is_at_sleep,
							      .count = 1,
							      .total_ns = link->duration_ns });
	if (link->origin[0])
		add_origin(cause, link);
	return 0;
}

static int copy_gap(struct noise_cpu *out, struct gap_stats *stats, const struct noise_gap *gap,
		    uint64_t base_ns)
{
	struct noise_gap *copy = ARRAY_PUSH(out->gaps, out->gap_count);

	if (!copy || noise_gap_duplicate(copy, gap) < 0)
		return -ENOMEM;
	copy->at_ns -= base_ns;
	out->unexplained_steal_ns += copy->steal_ns;
	gap_stats_add_gap(stats, copy);
	FOR_EACH(link, copy->chain, copy->chain_count)
		if (add_to_cause(&out->causes, link) < 0)
			return -ENOMEM;
	return 0;
}

static void delete_stats(struct gap_stats *stats)
{
	gap_stats_free(stats);
	free(stats);
}
DEFINE_AUTO(struct gap_stats *, delete_stats)

int recorder_ring_to_result(const struct recorder_ring *ring, uint64_t base_ns, uint64_t from_ns,
			    uint64_t to_ns, struct noise_cpu *out)
{
	AUTO(delete_stats) struct gap_stats *stats = calloc(1, sizeof(*stats));

	assert(base_ns <= from_ns && from_ns <= to_ns);
	if (!stats)
		return -ENOMEM;
	gap_stats_init(stats, out);
	gap_stats_add_runtime(stats, from_ns - base_ns, to_ns - from_ns);
	for (uint64_t i = OLDEST(ring->gaps, ring->gap_count); i < ring->gap_count; i++) {
		const struct noise_gap *gap = ENTRY(ring->gaps, i);

		if (gap->at_ns < from_ns || gap->at_ns + gap->duration_ns > to_ns)
			continue;
		if (copy_gap(out, stats, gap, base_ns) < 0)
			return -ENOMEM;
	}
	for (uint64_t i = OLDEST(ring->events, ring->event_count); i < ring->event_count; i++) {
		const struct noise_recorded_event *event = ENTRY(ring->events, i);

		if (event->at_ns < from_ns || event->at_ns > to_ns)
			continue;

		struct noise_recorded_event *copy = ARRAY_PUSH(out->events, out->event_count);
		if (!copy)
			return -ENOMEM;
		*copy = *event;
		copy->at_ns -= base_ns;
	}
	if (cause_table_rank(&out->causes) < 0)
		return -ENOMEM;
	return gap_stats_finish(stats, to_ns - base_ns);
}

void recorder_ring_free(struct recorder_ring *ring)
{
	if (!ring)
		return;
	FOR_EACH(gap, ring->gaps, RECORDER_RING_GAPS)
		free(gap->chain);
	free(ring);
}
