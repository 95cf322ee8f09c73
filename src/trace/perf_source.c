/*
 * The source that records tracepoints in per-CPU perf rings. Unlike a tracefs instance, these need
 * no work on a CPU that may never yield, cannot clash with another run, and end with the process
 * however it dies. Unlike BPF, they work on old kernels and need no library.
 */

#include <fcntl.h>
#include <sys/epoll.h>

#include "perf/event.h"
#include "trace/perf_reader.h"
#include "trace/release.h"

struct perf_source {
	struct trace_source base;
	struct perf_cpu_plan plan;
	struct perf_reader reader;
	struct perf_cgroups *cgroups; /* may be NULL */
	struct perf_stacks *stacks;   /* may be NULL */
	int reserve[TRACE_RESERVE];
	struct perf_cpu *cpus; /* all that are present, as an offline CPU may come online */
	size_t cpu_count;
	bool has_stopped;
};

extern const struct trace_source_ops perf_source_ops;

static struct trace_demand demand_of(const struct perf_source *source)
{
	const struct trace_request *request = &source->plan.request;
	struct trace_demand demand = {
		.least = request->needs_all_wakeups ? REMOTE_ARRIVALS : REMOTE_NONE,
		.wakes_reader = request->wakes_reader,
		.takes_stacks = request->stacks && !request->measurers_sleep,
		.is_shared = request->shares_limits,
	};

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		if (!cpuset_has(&request->host->online, cpu->cpu))
			continue;
		if (cpu->is_target)
			demand.measured_cpus++;
		else
			demand.other_cpus++;
		for (enum trace_remote_level remote = 0; remote < REMOTE_LEVELS; remote++)
			demand.descriptors[remote] += perf_cpu_descriptors_needed(cpu, remote);
	}
	return demand;
}

static int map_all_rings(struct perf_source *source)
{
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		int rc = perf_cpu_map_ring(cpu);

		if (rc == 0)
			continue;
		FOR_EACH(each, source->cpus, source->cpu_count)
			perf_ring_unmap(&each->ring);
		return rc;
	}
	return 0;
}

static int open_all_cpus(struct perf_source *source, struct error *err)
{
	struct cpuset online = host_online_now(source->plan.request.host);
	int rc;

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		if (!cpu->is_target && !cpuset_has(&online, cpu->cpu))
			continue;
		rc = perf_cpu_open_events(cpu);
		/* The /sys under another root may list a CPU that this kernel cannot have. */
		if (rc == -EINVAL && !cpu->is_target && !cpu->fd_count)
			continue;
		if (rc == -ENODEV)
			return error_set(err, ENODEV, "CPU %d went offline as tracing began",
					 cpu->cpu);
		if (rc < 0)
			return perf_explain(rc, "tracing", err);
	}
	while ((rc = map_all_rings(source)) < 0) {
		rc = trace_budget_shrink(&source->plan.demand, &source->plan.budget, rc, err);
		if (rc < 0)
			return rc;
	}
	/* This comes before the recording starts, as the rings are not read meanwhile. */
	if (source->plan.request.stacks && source->plan.request.measurers_sleep)
		STR_COPY(source->base.no_stacks,
			 "the perf source would take one within every wake-up; use the BPF source");
	else if (source->plan.request.stacks)
		source->stacks = perf_stacks_open(&source->plan, source->base.no_stacks,
						  sizeof(source->base.no_stacks));
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		rc = perf_cpu_enable(cpu);
		if (rc < 0)
			return perf_explain(rc, "tracing", err);
	}
	return 0;
}

static struct perf_source *source_new(const struct trace_request *request)
{
	const struct host *host = request->host;
	struct cpuset cpus = cpuset_union(&host->present, &host->online);
	AUTO_FREE struct perf_source *source = calloc(1, sizeof(*source));

	if (!source)
		return NULL;
	source->cpus = calloc(cpuset_count(&cpus), sizeof(*source->cpus));
	if (!source->cpus)
		return NULL;
	source->base.ops = &perf_source_ops;
	source->plan.request = *request;
	source->plan.has_cgroups = request->sink.on_cgroup && perf_cgroups_are_sampled();
	source->plan.epoll_fd = -1;
	FOR_EACH(fd, source->reserve, TRACE_RESERVE)
		*fd = -1;
	CPUSET_FOR_EACH(number, &cpus)
		source->cpus[source->cpu_count++] = perf_cpu_of(&source->plan, number);
	return MOVE(source);
}

static void release_reserve(struct perf_source *source)
{
	FOR_EACH(fd, source->reserve, TRACE_RESERVE)
		close_fd(fd);
}

static void release_events(struct perf_source *source)
{
	AUTO_FREE int *fds = NULL;
	size_t count = 0;

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		if (!source->has_stopped)
			perf_cpu_disable(cpu);
		FOR_EACH(fd, cpu->fds, cpu->fd_count) {
			int *slot = ARRAY_PUSH(fds, count);

			if (slot)
				*slot = MOVE_FD(*fd);
		}
		perf_cpu_close(cpu);
	}
	trace_release(fds, count);
}

static void source_free(struct perf_source *source)
{
	release_reserve(source);
	close_fd(&source->plan.epoll_fd);
	perf_stacks_close(source->stacks);
	release_events(source);
	perf_cgroups_free(source->cgroups);
	tracepoints_free(&source->plan.points);
	free(source->cpus);
	free(source);
}

DEFINE_AUTO(struct perf_source *, source_free)

static int perf_source_open(const struct trace_request *request, struct trace_source **out,
			    struct error *err)
{
	if (!request->tracefs)
		return error_set(err, EACCES, "%s", request->no_tracefs);

	AUTO(source_free) struct perf_source *source = source_new(request);
	if (!source)
		return error_no_memory(err);

	struct perf_cpu_plan *plan = &source->plan;
	int rc = tracepoints_load(request->tracefs, request->wants, &plan->points, err);
	if (rc < 0)
		return rc;
	if (plan->has_cgroups) {
		source->cgroups = perf_cgroups_new(request);
		if (!source->cgroups)
			return error_no_memory(err);
	}

	/* If this fails there is no wake_fd, and the reader polls. */
	if (request->wakes_reader)
		plan->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	plan->demand = demand_of(source);
	rc = trace_budget_plan(&plan->demand, &plan->budget, err);
	if (rc < 0)
		return rc;
	FOR_EACH(fd, source->reserve, TRACE_RESERVE)
		*fd = open("/", O_PATH | O_CLOEXEC);
	rc = open_all_cpus(source, err);
	if (rc < 0)
		return rc;
	perf_reader_init(&source->reader, plan, source->cgroups, source->stacks);
	trace_budget_explain(&plan->demand, &plan->budget, source->base.limit_note,
			     sizeof(source->base.limit_note));
	*out = &MOVE(source)->base;
	return 0;
}

static void perf_source_start(struct trace_source *base)
{
	struct perf_source *source = (struct perf_source *)base;

	release_reserve(source);
	if (source->stacks)
		perf_stacks_start(source->stacks);
}

static int perf_source_wake_fd(struct trace_source *base)
{
	struct perf_source *source = (struct perf_source *)base;

	/* A ring that is no larger than its watermark would wake us only when it is too late. */
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		if (cpu->ring.page && cpu->ring.size <= perf_cpu_watermark(cpu))
			return -1;
	return source->plan.epoll_fd;
}

/* It needs no limit, as it reads each ring only up to where the kernel was when it began. */
static void perf_source_drain(struct trace_source *base,
			      UNUSED const struct trace_drain_limit *limit)
{
	struct perf_source *source = (struct perf_source *)base;
	int epoll_fd = source->plan.epoll_fd;
	struct epoll_event seen[64];

	/* Clear the wake-ups first, so that a ring that fills from here on wakes us again. */
	if (epoll_fd >= 0)
		while (epoll_wait(epoll_fd, seen, ARRAY_SIZE(seen), 0) == ARRAY_SIZE(seen))
			continue;
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		perf_reader_drain(&source->reader, cpu);
}

static struct cpuset perf_source_follow_hotplug(struct trace_source *base)
{
	struct perf_source *source = (struct perf_source *)base;
	struct cpuset changed = { 0 };

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		if (!trace_source_has_cpu_changed(&source->plan.request, cpu->cpu,
						  &cpu->generation))
			continue;
		cpuset_add(&changed, cpu->cpu);
		perf_reader_drain(&source->reader, cpu);

		bool is_online = cpu->generation;
		int rc = is_online ? perf_cpu_reopen(cpu) : -ENODEV;
		bool is_traced = rc == 0;
		if (rc == -ENODEV)
			cpu->generation = 0; /* to try again; see host_cpu_generation */
		if (is_traced && cpu->is_target && source->stacks)
			perf_stacks_reopen(source->stacks, cpu->cpu);
		/* A CPU that is no target and stays offline does nothing that could be missed. */
		perf_reader_mark_break(&source->reader, cpu,
				       !is_traced && (cpu->is_target || is_online));
	}
	return changed;
}

static void perf_source_stop(struct trace_source *base)
{
	struct perf_source *source = (struct perf_source *)base;

	perf_source_drain(base, NULL);
	if (source->stacks)
		perf_stacks_stop(source->stacks);
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		perf_cpu_disable(cpu);
		perf_reader_finish(&source->reader, cpu);
	}
	source->has_stopped = true;
}

static void perf_source_close(struct trace_source *base)
{
	source_free((struct perf_source *)base);
}

const struct trace_source_ops perf_source_ops = {
	.name = "perf",
	.supplies = TRACE_WANT_ENTRIES | TRACE_WANT_EXITS | TRACE_WANT_DETAILS |
		    TRACE_WANT_THREADS | TRACE_WANT_FAULTS | TRACE_WANT_TIMERS,
	.open = perf_source_open,
	.start = perf_source_start,
	.wake_fd = perf_source_wake_fd,
	.drain = perf_source_drain,
	.follow_hotplug = perf_source_follow_hotplug,
	.stop = perf_source_stop,
	.close = perf_source_close,
};
