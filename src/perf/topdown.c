/* Recognises top-down events by their codes. */
#include "perf/topdown.h"

/* These codes are not the hardware's. The kernel defines them, with an event number of 0. */
#define SLOTS 0x0400
#define FIRST_METRIC 0x8000
#define LAST_METRIC 0x8700

/* The event number and the unit mask; or 0 on a PMU without top-down events. */
static uint64_t code_of(const struct event_part *part)
{
	if (!part->pmu || !part->pmu->has_slots || part->attr.type != part->pmu->type)
		return 0;
	return part->attr.config & 0xffff;
}

bool topdown_is_slots(const struct event_part *part)
{
	return code_of(part) == SLOTS;
}

bool topdown_is_metric(const struct event_part *part)
{
	uint64_t code = code_of(part);

	return code >= FIRST_METRIC && code <= LAST_METRIC && (code & 0xff) == 0;
}

struct event_part topdown_slots_for(const struct event_part *metric)
{
	struct event_part slots = *metric;

	slots.attr.config = SLOTS;
	return slots;
}
