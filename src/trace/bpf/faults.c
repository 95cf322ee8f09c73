/* perf counts a page fault when it begins, and the fault's kind when it ends. */

#include "trace/bpf/faults.h"

#include <sys/ioctl.h>

#include "perf/event.h"

static const struct fault_program {
	uint64_t config;
	const char *name;
} programs[FAULT_EVENTS] = {
	{ PERF_COUNT_SW_PAGE_FAULTS, "on_fault" },
	{ PERF_COUNT_SW_PAGE_FAULTS_MIN, "on_minor_fault" },
	{ PERF_COUNT_SW_PAGE_FAULTS_MAJ, "on_major_fault" },
};

static int open_event(const struct fault_program *program, const struct object *object, int cpu)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = program->config,
					.sample_period = 1 };
	AUTO_CLOSE int fd = perf_open_on_cpu(&attr, cpu, -1);

	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, object_program_fd(object, program->name)) < 0)
		return -errno;
	return MOVE_FD(fd);
}

int fault_events_open(struct fault_events *events, const struct object *object, int cpu)
{
	bool replaces = events->count;

	/* Each old event goes after its successor has come, so that perf's hook stays switched on.
	 */
	for (size_t i = 0; i < FAULT_EVENTS; i++) {
		int fd = open_event(&programs[i], object, cpu);

		if (fd < 0) {
			fault_events_close(events);
			return fd;
		}
		if (replaces)
			close_fd(&events->fds[i]);
		else
			events->count++;
		events->fds[i] = fd;
	}
	return 0;
}

void fault_events_close(struct fault_events *events)
{
	FOR_EACH(fd, events->fds, events->count)
		close_fd(fd);
	events->count = 0;
}
