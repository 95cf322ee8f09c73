#include "noise/attribution/offcpu.h"

#include "base/duration.h"

#define ORIGIN_LIFETIME_NS (50 * NS_PER_MS)

struct waiting_thread *offstage_thread(struct offstage *offstage, pid_t host_tid, uint64_t now_ns)
{
	struct waiting_thread *found = offstage->threads;

	for (size_t i = 0; i < ARRAY_SIZE(offstage->threads) && found->host_tid != host_tid; i++)
		if (offstage->threads[i].host_tid == host_tid ||
		    offstage->threads[i].used_ns < found->used_ns)
			found = &offstage->threads[i];
	if (found->host_tid != host_tid)
		*found = (struct waiting_thread){ .host_tid = host_tid };
	found->used_ns = now_ns;
	return found;
}

void origin_note(struct origin *origin, const char *name, uint64_t now_ns)
{
	STR_COPY(origin->name, name);
	origin->time_ns = now_ns;
}

const char *origin_take(struct origin *origin, uint64_t now_ns)
{
	bool is_fresh = origin->time_ns && now_ns - origin->time_ns < ORIGIN_LIFETIME_NS;

	origin->time_ns = 0;
	return is_fresh ? origin->name : "";
}
