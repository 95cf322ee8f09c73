/* What /proc adds to the stalls: the sleeps that began before the trace, and the names of mappings.
 */

#include <sys/syscall.h>

#include "host/task_sleep.h"
#include "noise/engines/passive/internal.h"
#include "trace/clock.h"

/* Reading a process's mappings holds its mmap_lock for a moment, so it is kept rare. */
#define MAPPINGS_APART_NS (250 * NS_PER_MS)
#define MAPPINGS_BURST 8

void passive_name_mapping(void *context, const struct task_ids *ids, uint64_t address,
			  uint64_t stall_ns, char *out, size_t size)
{
	struct passive *passive = context;
	const struct task_view *tasks = passive->setup->tasks;
	uint64_t now_ns = clock_ns(NOISE_CLOCK);
	uint64_t due_ns = MAX(passive->mappings_due_ns, now_ns) + MAPPINGS_APART_NS;

	if (due_ns <= now_ns + MAPPINGS_BURST * MAPPINGS_APART_NS)
		passive->mappings_due_ns = due_ns;
	else if (stall_ns <= passive->longest_mapped_ns)
		return;
	passive->longest_mapped_ns = MAX(passive->longest_mapped_ns, stall_ns);
	task_read_mapping(tasks, task_view_id(tasks, ids), address, out, size);
}

static enum place_futex read_futex(pid_t tid, const struct task_sleep *sleep)
{
	struct place_futex_call call = { sleep->arguments[0], (uint32_t)sleep->arguments[1],
					 (uint32_t)sleep->arguments[2] };

	call.has_memory = task_read_memory(tid, call.address - sizeof(call.memory.before),
					   &call.memory, sizeof(call.memory));
	return place_futex_of(&call);
}

void passive_note_asleep(struct passive *passive, pid_t id, const struct task *task)
{
	struct trace_event event = { .type = TRACE_ASLEEP,
				     .cpu = task->cpu,
				     .cause.task.host_tid = id };
	struct task_sleep sleep;

	if (task->state == 'D')
		event.place.flags |= PLACE_UNINTERRUPTIBLE;
	if (task->state == 'T' || task->state == 't')
		event.place.flags |= PLACE_STOPPED;
	if (task_sleep_read(passive->setup->tasks, id, &sleep)) {
		event.place.flags |= PLACE_KNOWN | (sleep.call >= 0 ? PLACE_IN_CALL : 0);
		event.place.call = (uint16_t)sleep.call;
		event.address = sleep.arguments[0];
		if (sleep.call == SYS_futex && task->state == 'S')
			event.place.futex = read_futex(id, &sleep);
	}
	/* If the thread has woken meanwhile, an earlier event shows that, and this one is ignored.
	 */
	event.time_ns = clock_ns(NOISE_CLOCK);
	passive_queue_event(passive, &event);
}
