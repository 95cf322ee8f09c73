/* Chooses a CPU's tracepoints and filters, and opens them as perf events. */

#include "trace/perf_cpu.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "perf/event.h"
#include "trace/clock.h"

/* perf counts a page fault when it begins, and the fault's kind when it ends. */
static const struct fault_event {
	uint64_t config;
	enum trace_event_type type;
} fault_events[PERF_CPU_FAULT_EVENTS] = {
	{ PERF_COUNT_SW_PAGE_FAULTS, TRACE_FAULT },
	{ PERF_COUNT_SW_PAGE_FAULTS_MIN, TRACE_MINOR_FAULT_END },
	{ PERF_COUNT_SW_PAGE_FAULTS_MAJ, TRACE_MAJOR_FAULT_END },
};

size_t perf_cpu_watermark(const struct perf_cpu *cpu)
{
	return trace_budget_watermark(&cpu->plan->demand, cpu->is_target,
				      cpuset_has(&cpu->plan->request.host->quiet, cpu->cpu));
}

/* Opens a disabled event, and adds it to the CPU's. Returns its descriptor, or a negated errno. */
static int open_event(struct perf_cpu *cpu, uint32_t type, uint64_t config)
{
	struct perf_event_attr attr = {
		.type = type,
		.config = config,
		.sample_period = 1,
		.sample_type = cpu->sample_type,
		.sample_id_all = true,
		.disabled = true,
		.use_clockid = true,
		.clockid = NOISE_CLOCK,
		.watermark = true,
		.wakeup_watermark = perf_cpu_watermark(cpu),
	};

	/* The kernel looks for `cgroup` only in events that ask for another such record too. */
	if (cpu->plan->has_cgroups && !cpu->fd_count)
		attr.cgroup = attr.ksymbol = true;

	AUTO_CLOSE int fd = perf_open_on_cpu(&attr, cpu->cpu, -1);
	if (fd < 0)
		return fd;

	int *slot = ARRAY_PUSH(cpu->fds, cpu->fd_count);
	if (!slot)
		return -ENOMEM;
	*slot = MOVE_FD(fd);
	return *slot;
}

/* The CPUs at which the tracepoint's records on `cpu` may be aimed. */
static struct cpuset targets_of(const struct perf_cpu *cpu, const struct tracepoint *point)
{
	struct cpuset targets = cpu->plan->request.targets->cpus;

	/*
	 * When a CPU wakes a thread for itself, the sched_wakeup that follows has the same facts.
	 */
	if (point->row->role == ROLE_WAKING)
		cpuset_remove(&targets, cpu->cpu);
	return targets;
}

static bool wants_point(const struct perf_cpu *cpu, const struct tracepoint *point,
			enum trace_remote_level remote)
{
	if (!tracepoint_is_remote(point))
		return cpu->is_target;
	if (cpu->is_target)
		return point->row->role != ROLE_WAKING || cpu->plan->request.targets->count > 1;
	return remote == REMOTE_ALL || (remote == REMOTE_ARRIVALS && !tracepoint_only_names(point));
}

static bool wants_faults(const struct perf_cpu *cpu)
{
	return cpu->is_target && cpu->plan->request.wants & TRACE_WANT_FAULTS;
}

/* A tracepoint's raw data says which one it is. Only page faults need the event's id for that. */
static uint64_t sample_type_of(const struct perf_cpu *cpu)
{
	uint64_t sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;

	if (cpu->plan->has_cgroups)
		sample_type |= PERF_SAMPLE_CGROUP;
	return wants_faults(cpu) ? sample_type | PERF_SAMPLE_IDENTIFIER : sample_type;
}

struct perf_cpu perf_cpu_of(const struct perf_cpu_plan *plan, int number)
{
	struct perf_cpu cpu = {
		.plan = plan,
		.cpu = number,
		.is_target = cpuset_has(&plan->request.targets->cpus, number),
		.generation = host_cpu_generation(plan->request.host, number, 0),
	};

	cpu.sample_type = sample_type_of(&cpu);
	return cpu;
}

size_t perf_cpu_descriptors_needed(const struct perf_cpu *cpu, enum trace_remote_level remote)
{
	size_t count = wants_faults(cpu) ? PERF_CPU_FAULT_EVENTS : 0;

	FOR_EACH(point, cpu->plan->points.points, cpu->plan->points.count)
		count += wants_point(cpu, point, remote);
	return count;
}

static int open_point(struct perf_cpu *cpu, const struct tracepoint *point)
{
	const struct tracepoint_row *row = point->row;
	struct cpuset targets = targets_of(cpu, point);
	AUTO_BUF struct buf filter = { 0 }, origins = { 0 };

	int fd = open_event(cpu, PERF_TYPE_TRACEPOINT, point->format.id);
	if (fd < 0)
		return fd;
	if (tracepoint_is_remote(point) && row->role != ROLE_FORK)
		tracepoint_filter(point, row->fields[0], &targets, &filter);
	if (row->role == ROLE_MIGRATE) {
		tracepoint_filter(point, row->fields[4], &targets, &origins);
		buf_printf(&filter, " || %s", buf_str(&origins));
	}
	/* This filter only saves work, so it may fail: kernels before 6.6 cannot filter a mask. */
	if (filter.length)
		ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter.data);
	if (row->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, row->filter) < 0)
		return -errno;
	return 0;
}

static int open_faults(struct perf_cpu *cpu)
{
	for (size_t i = 0; i < PERF_CPU_FAULT_EVENTS; i++) {
		int fd = open_event(cpu, PERF_TYPE_SOFTWARE, fault_events[i].config);

		if (fd < 0)
			return fd;
		if (ioctl(fd, PERF_EVENT_IOC_ID, &cpu->fault_ids[i]) < 0)
			return -errno;
	}
	return 0;
}

void perf_cpu_close(struct perf_cpu *cpu)
{
	perf_ring_unmap(&cpu->ring);
	FOR_EACH(fd, cpu->fds, cpu->fd_count)
		close_fd(fd);
	free(MOVE(cpu->fds));
	cpu->fd_count = 0;
}

int perf_cpu_open_events(struct perf_cpu *cpu)
{
	const struct perf_cpu_plan *plan = cpu->plan;

	FOR_EACH(point, plan->points.points, plan->points.count) {
		if (!wants_point(cpu, point, plan->budget.remote))
			continue;

		int rc = open_point(cpu, point);
		if (rc < 0)
			return rc;
	}
	return wants_faults(cpu) ? open_faults(cpu) : 0;
}

int perf_cpu_map_ring(struct perf_cpu *cpu)
{
	if (!cpu->fd_count)
		return 0;
	return perf_ring_map(&cpu->ring, cpu->fds[0],
			     trace_budget_ring_bytes(&cpu->plan->budget, cpu->is_target));
}

int perf_cpu_enable(struct perf_cpu *cpu)
{
	struct epoll_event filled = { .events = EPOLLIN | EPOLLET };

	if (cpu->fd_count && cpu->plan->epoll_fd >= 0 &&
	    epoll_ctl(cpu->plan->epoll_fd, EPOLL_CTL_ADD, cpu->fds[0], &filled) < 0)
		return -errno;
	for (size_t i = 1; i < cpu->fd_count; i++)
		if (ioctl(cpu->fds[i], PERF_EVENT_IOC_SET_OUTPUT, cpu->fds[0]) < 0)
			return -errno;
	FOR_EACH(fd, cpu->fds, cpu->fd_count)
		if (ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
			return -errno;
	return 0;
}

static int open_cpu(struct perf_cpu *cpu)
{
	int rc = perf_cpu_open_events(cpu);

	if (rc == 0)
		rc = perf_cpu_map_ring(cpu);
	if (rc == 0)
		rc = perf_cpu_enable(cpu);
	if (rc < 0)
		perf_cpu_close(cpu);
	return rc;
}

int perf_cpu_reopen(struct perf_cpu *cpu)
{
	struct perf_cpu old = *cpu;

	/* Open the new events first, so that no tracepoint is switched off and on again. */
	cpu->fds = NULL;
	cpu->fd_count = 0;
	cpu->ring = (struct perf_ring){ 0 };

	int rc = open_cpu(cpu);
	perf_cpu_close(&old);
	/* The limits on files and locked memory may have had no room for both sets. */
	return rc < 0 ? open_cpu(cpu) : 0;
}

void perf_cpu_disable(const struct perf_cpu *cpu)
{
	FOR_EACH(fd, cpu->fds, cpu->fd_count)
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
}

bool perf_cpu_is_fault(const struct perf_cpu *cpu, uint64_t id, enum trace_event_type *type)
{
	if (!wants_faults(cpu))
		return false;
	for (size_t i = 0; i < PERF_CPU_FAULT_EVENTS; i++)
		if (id == cpu->fault_ids[i]) {
			*type = fault_events[i].type;
			return true;
		}
	return false;
}
