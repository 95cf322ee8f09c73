/* Builds events from attributes. It is apart from events.c, whose parser needs libpfm. */
#include "perf/events.h"

/* A generic or raw event names no PMU, and goes to that of the core. */
static uint64_t long_bit_of(const struct pmus *pmus, const struct event_part *part)
{
	uint32_t type = part->attr.type;

	if (part->pmu)
		return part->pmu->long_bit;
	if (type != PERF_TYPE_HARDWARE && type != PERF_TYPE_HW_CACHE && type != PERF_TYPE_RAW)
		return 0;
	FOR_EACH(pmu, pmus->pmus, pmus->count)
		if (pmu->is_core)
			return pmu->long_bit;
	return 0;
}

int event_add_part(struct event *event, const struct pmus *pmus, const struct perf_event_attr *attr,
		   const struct pmu *pmu, struct error *err)
{
	struct event_part *part = ARRAY_PUSH(event->parts, event->part_count);

	if (!part)
		return error_no_memory(err);
	*part = (struct event_part){
		.attr = *attr, .pmu = pmu, .cpus = pmu ? pmu->cpus : pmus->host->online, .scale = 1
	};
	/* Without this, an Arm counter has 32 bits, and interrupts its CPU every 2^31 events. */
	part->added_long = long_bit_of(pmus, part) & ~attr->config1;
	part->attr.config1 |= part->added_long;
	return 0;
}

void event_part_narrow(struct event_part *part)
{
	part->attr.config1 &= ~part->added_long;
	part->added_long = 0;
}

/* With several kinds of core, a generic event says in its upper half which PMU it is for. */
int event_add_generic(struct event *event, const struct pmus *pmus, struct perf_event_attr attr,
		      const struct pmu *only, struct error *err)
{
	uint64_t config = attr.config;

	if (attr.type == PERF_TYPE_SOFTWARE && config <= PERF_COUNT_SW_TASK_CLOCK)
		STR_COPY(event->unit, "ns");
	if (attr.type == PERF_TYPE_SOFTWARE || pmus->core_count < 2)
		return event_add_part(event, pmus, &attr, NULL, err);
	FOR_EACH(pmu, pmus->pmus, pmus->count) {
		if (!pmu->is_core || (only && pmu != only))
			continue;
		attr.config = config | (uint64_t)pmu->type << 32;

		int rc = event_add_part(event, pmus, &attr, pmu, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

void events_free(struct events *events)
{
	FOR_EACH(event, events->events, events->count) {
		free(event->name);
		free(event->problem);
		free(event->parts);
	}
	free(events->events);
	*events = (struct events){ 0 };
}
