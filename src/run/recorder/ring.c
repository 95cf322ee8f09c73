#include "run/recorder/ring.h"

#include "noise/attribution/gap_stats.h"

/* The oldest entry of a ring that has taken `count`. */
#define OLDEST(ring, count) ((count)-MIN((count), ARRAY_SIZE(ring)))
#define ENTRY(ring, index) (&(ring)[(index) % ARRAY_SIZE(ring)])

bool recorder_ring_add_gap(struct recorder_ring *ring, const struct noise_gap *gap)
{
	struct noise_gap *slot = ENTRY(ring->gaps, ring->gap_count++);

	ring->complete_from_ns = MAX(ring->complete_from_ns, slot->at_ns + slot->duration_ns);
	free(slot->chain);
	if (noise_gap_copy(slot, gap))
		return true;
	*slot = (struct noise_gap){ 0 };
	return false;
}

void recorder_ring_add_event(struct recorder_ring *ring, const struct noise_event *event)
{
	static const char *const names[] = {
		[NOISE_ENTER] = "enter",   [NOISE_EXIT] = "exit",	[NOISE_SWITCH] = "switch",
		[NOISE_WAKEUP] = "wakeup", [NOISE_LOST_BEGIN] = "lost", [NOISE_WAIT] = "waited",
	};

	if (event->type == NOISE_RUN_START)
		ring->origin_ns = event->time_ns;
	if (!ring->origin_ns || event->time_ns < ring->origin_ns)
		return;

	uint64_t at_ns = event->time_ns - ring->origin_ns;
	if (event->type == NOISE_MEASURE_ON)
		ring->complete_from_ns = at_ns;
	if (event->type >= ARRAY_SIZE(names) || !names[event->type])
		return;

	struct noise_recorded_event *recorded = ENTRY(ring->events, ring->event_count++);
	*recorded = (struct noise_recorded_event){ at_ns, .id = event->cause };
	STR_COPY(recorded->type, names[event->type]);
	if (event->type == NOISE_LOST_BEGIN)
		recorded->id = cause_id_of_kind(CAUSE_UNKNOWN);
	/* A wake-up's name is its waker's. */
	if (event->type == NOISE_WAKEUP)
		STR_FORMAT(recorded->id.name, "by %.60s", event->cause.name);
}

uint64_t recorder_ring_start(const struct recorder_ring *ring, uint64_t from_ns)
{
	FOR_EACH(gap, ring->gaps, RECORDER_RING_GAPS)
		if (gap->at_ns < from_ns && gap->at_ns + gap->duration_ns > from_ns)
			from_ns = gap->at_ns;
	return MAX(from_ns, ring->complete_from_ns);
}

static void add_link(struct cause_table *causes, const struct noise_link *link)
{
	struct cause *cause = cause_table_get(causes, &link->id);
	struct cause_detail detail = { RELATION_FUNCTION, link->address, .count = 1,
				       .total_ns = link->duration_ns };

	if (!cause)
		return;
	cause->count++;
	cause->total_ns += link->duration_ns;
	cause->max_ns = MAX(cause->max_ns, link->duration_ns);
	if (link->address)
		cause_add_detail(cause, &detail);
	detail.relation = link->id.kind == CAUSE_THREAD ? RELATION_WOKEN_BY : RELATION_SENT_BY;
	detail.address = 0;
	STR_COPY(detail.name, link->origin);
	if (link->origin[0])
		cause_add_detail(cause, &detail);
}

int recorder_ring_to_result(const struct recorder_ring *ring, uint64_t base_ns, uint64_t from_ns,
			    uint64_t to_ns, struct noise_cpu *out)
{
	AUTO_FREE struct gap_stats *stats = calloc(1, sizeof(*stats));

	if (!stats)
		return -ENOMEM;
	gap_stats_init(stats, out);
	gap_stats_add_runtime(stats, from_ns - base_ns, to_ns - from_ns);
	for (uint64_t i = OLDEST(ring->gaps, ring->gap_count); i < ring->gap_count; i++) {
		const struct noise_gap *gap = ENTRY(ring->gaps, i);

		if (gap->at_ns < from_ns || gap->at_ns + gap->duration_ns > to_ns)
			continue;

		struct noise_gap *copy = ARRAY_PUSH(out->gaps, out->gap_count);
		if (!copy || !noise_gap_copy(copy, gap))
			return -ENOMEM;
		copy->at_ns -= base_ns;
		gap_stats_add_gap(stats, copy);
		FOR_EACH(link, copy->chain, copy->chain_count)
			add_link(&out->causes, link);
	}
	for (uint64_t i = OLDEST(ring->events, ring->event_count); i < ring->event_count; i++) {
		const struct noise_recorded_event *recorded = ENTRY(ring->events, i);

		if (recorded->at_ns < from_ns || recorded->at_ns > to_ns)
			continue;

		struct noise_recorded_event *copy = ARRAY_PUSH(out->events, out->event_count);
		if (!copy)
			return -ENOMEM;
		*copy = *recorded;
		copy->at_ns -= base_ns;
	}
	cause_table_rank(&out->causes);
	return out->causes.failed ? -ENOMEM : gap_stats_finish(stats, to_ns - base_ns);
}

void recorder_ring_free(struct recorder_ring *ring)
{
	FOR_EACH(gap, ring ? ring->gaps : NULL, RECORDER_RING_GAPS)
		free(gap->chain);
	free(ring);
}
