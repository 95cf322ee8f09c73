/* A small table with least-recently-used replacement. */

#include "noise/attribution/offcpu.h"

#include "base/duration.h"

#define ORIGIN_LIFETIME_NS (50 * NS_PER_MS)

struct offcpu_thread *offcpu_table_get(struct offcpu_table *offcpu, pid_t host_tid, uint64_t now_ns)
{
	struct offcpu_thread *found = offcpu->threads;

	FOR_EACH(thread, offcpu->threads, ARRAY_SIZE(offcpu->threads)) {
		if (thread->host_tid == host_tid) {
			found = thread;
			break;
		}
		if (thread->used_ns < found->used_ns)
			found = thread;
	}
	if (found->host_tid != host_tid)
		*found = (struct offcpu_thread){ .host_tid = host_tid };
	found->used_ns = now_ns;
	return found;
}

void offcpu_origin_note(struct offcpu_origin *origin, const char *name, uint64_t now_ns)
{
	STR_COPY(origin->name, name);
	origin->time_ns = now_ns;
}

const char *offcpu_origin_take(struct offcpu_origin *origin, uint64_t now_ns)
{
	bool is_fresh = origin->time_ns && now_ns - origin->time_ns < ORIGIN_LIFETIME_NS;

	origin->time_ns = 0;
	return is_fresh ? origin->name : "";
}
