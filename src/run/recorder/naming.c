/* A short queue of results, which leave it in the order in which they came. */

#include "run/recorder/naming.h"

#include <string.h>

#include "base/duration.h"
#include "run/stacks.h"

#define WAIT_NS (2 * NS_PER_S)

static bool is_pending(struct stack_table *stacks, uint64_t id)
{
	return id && (!stacks || stack_table_is_pending(stacks, (uint32_t)id));
}

/* The causes of a recorded result are sums of its gaps, so they have no other stacks. */
static bool has_pending_stack(struct stack_table *stacks, const struct noise_result *noise)
{
	FOR_EACH(link, noise->workload.spike.chain, noise->workload.spike.chain_count)
		if (is_pending(stacks, link->stack) || is_pending(stacks, link->other_stack))
			return true;
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		FOR_EACH(gap, cpu->gaps, cpu->gap_count)
			FOR_EACH(link, gap->chain, gap->chain_count)
				if (is_pending(stacks, link->stack) ||
				    is_pending(stacks, link->origin_stack))
					return true;
	return false;
}

static int hand_on_oldest(struct recorder_naming *naming)
{
	AUTO(recorder_store_discard) struct result *result = naming->entries->result;

	naming->count--;
	memmove(naming->entries, naming->entries + 1, naming->count * sizeof(*naming->entries));
	if (run_stacks_name(naming->stacks, &result->noise) < 0)
		return -ENOMEM;
	recorder_store_add(naming->store, MOVE(result));
	return 0;
}

int recorder_naming_add(struct recorder_naming *naming, struct result *result)
{
	int rc = naming->count == RECORDER_NAMING_LIMIT ? hand_on_oldest(naming) : 0;

	naming->entries[naming->count++] =
		(struct recorder_naming_entry){ result, clock_ns(CLOCK_MONOTONIC) + WAIT_NS };
	return rc < 0 ? rc : recorder_naming_poll(naming);
}

static bool is_oldest_due(const struct recorder_naming *naming)
{
	return !has_pending_stack(naming->stacks, &naming->entries->result->noise) ||
	       clock_ns(CLOCK_MONOTONIC) >= naming->entries->deadline_ns;
}

int recorder_naming_poll(struct recorder_naming *naming)
{
	while (naming->count && is_oldest_due(naming))
		if (hand_on_oldest(naming) < 0)
			return -ENOMEM;
	return 0;
}

int recorder_naming_flush(struct recorder_naming *naming)
{
	int rc = 0;

	while (naming->count)
		if (hand_on_oldest(naming) < 0)
			rc = -ENOMEM;
	return rc;
}
