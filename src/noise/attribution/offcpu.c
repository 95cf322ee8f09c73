/* A small table with least-recently-used replacement. */

#include "noise/attribution/offcpu.h"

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
