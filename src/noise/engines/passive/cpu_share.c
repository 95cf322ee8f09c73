/* Each thread's CPU time loses an eighth every 125 ms, so that old work fades. */

#include "noise/engines/passive/cpu_share.h"

#include "base/duration.h"

#define FADE_STEP_NS (125 * NS_PER_MS)
#define FADE_STEPS 8

void cpu_share_add(struct cpu_share *share, pid_t host_tid, uint64_t ns, uint64_t now_ns)
{
	struct cpu_share_entry *place = share->threads;
	uint64_t steps = (now_ns - share->faded_ns) / FADE_STEP_NS;

	share->faded_ns += steps * FADE_STEP_NS;
	FOR_EACH(entry, share->threads, ARRAY_SIZE(share->threads)) {
		for (uint64_t step = 0; step < MIN(steps, 10 * FADE_STEPS); step++)
			entry->ns -= entry->ns / FADE_STEPS;
		if (place->host_tid != host_tid &&
		    (entry->host_tid == host_tid || entry->ns < place->ns))
			place = entry;
	}
	*place = (struct cpu_share_entry){ host_tid,
					   ns + (place->host_tid == host_tid ? place->ns : 0) };
}

uint64_t cpu_share_of(const struct cpu_share *share, pid_t host_tid)
{
	FOR_EACH(entry, share->threads, ARRAY_SIZE(share->threads))
		if (entry->host_tid == host_tid)
			return entry->ns;
	return 0;
}
