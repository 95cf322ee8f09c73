/*
 * The source that records tracepoints in per-CPU perf rings. Unlike a tracefs instance, these need
 * no work on a CPU that may never yield, cannot clash with another run, and end with the process
 * however it dies.
 */

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "perf/event.h"
#include "perf/ring.h"
#include "trace/budget.h"
#include "trace/clock.h"
#include "trace/decode.h"
#include "trace/perf_record.h"

/* perf counts a page fault when it begins, and the fault's kind when it ends. */
static const struct fault_event {
	uint64_t config;
	enum trace_event_type type;
} fault_events[] = {
	{ PERF_COUNT_SW_PAGE_FAULTS, TRACE_FAULT },
	{ PERF_COUNT_SW_PAGE_FAULTS_MIN, TRACE_MINOR_FAULT_END },
	{ PERF_COUNT_SW_PAGE_FAULTS_MAJ, TRACE_MAJOR_FAULT_END },
};
#define FAULT_EVENTS ARRAY_SIZE(fault_events)

struct perf_cpu {
	struct perf_source *source;
	int cpu;
	bool is_target;	      /* if not, the CPU is traced only for what it does to the targets */
	uint64_t sample_type; /* the layout of every record in its ring */
	int *fds;	      /* the first owns the ring */
	size_t fd_count;
	struct perf_ring ring;
	uint64_t fault_ids[FAULT_EVENTS];
	uint64_t generation; /* see host_cpu_generation */
	uint64_t last_ns;    /* of the last record */
	bool was_full;	     /* the ring has been full, so records may have been lost */
	bool has_loss_count; /* the kernel has reported a number of lost records */
};

struct perf_source {
	struct trace_source base;
	struct trace_request request;
	struct tracepoints points;
	struct trace_decoder decoder;
	int64_t clock_offset_ns;
	struct trace_demand demand;
	struct trace_budget budget;
	int epoll_fd; /* of all rings; -1 unless they wake the reader */
	int reserve[TRACE_RESERVE];
	struct perf_cpu *cpus; /* all that are present, as an offline CPU may come online */
	size_t cpu_count;
};

extern const struct trace_source_ops perf_source_ops;

static size_t watermark_of(const struct perf_cpu *cpu)
{
	return trace_budget_watermark(&cpu->source->demand, cpu->is_target,
				      cpuset_has(&cpu->source->request.host->quiet, cpu->cpu));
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
		.wakeup_watermark = watermark_of(cpu),
	};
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
	struct cpuset targets = cpu->source->request.targets->cpus;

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
		return point->row->role != ROLE_WAKING || cpu->source->request.targets->count > 1;
	return remote == REMOTE_ALL || (remote == REMOTE_ARRIVALS && !tracepoint_only_names(point));
}

static bool wants_faults(const struct perf_cpu *cpu)
{
	return cpu->is_target && cpu->source->request.wants & TRACE_WANT_FAULTS;
}

/* A tracepoint's raw data says which one it is. Only page faults need the event's id for that. */
static uint64_t sample_type_of(const struct perf_cpu *cpu)
{
	uint64_t sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;

	return wants_faults(cpu) ? sample_type | PERF_SAMPLE_IDENTIFIER : sample_type;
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
	for (size_t i = 0; i < FAULT_EVENTS; i++) {
		int fd = open_event(cpu, PERF_TYPE_SOFTWARE, fault_events[i].config);

		if (fd < 0)
			return fd;
		if (ioctl(fd, PERF_EVENT_IOC_ID, &cpu->fault_ids[i]) < 0)
			return -errno;
	}
	return 0;
}

static void close_cpu(struct perf_cpu *cpu)
{
	perf_ring_unmap(&cpu->ring);
	FOR_EACH(fd, cpu->fds, cpu->fd_count)
		close_fd(fd);
	free(MOVE(cpu->fds));
	cpu->fd_count = 0;
}

static int open_events(struct perf_cpu *cpu)
{
	const struct perf_source *source = cpu->source;

	FOR_EACH(point, source->points.points, source->points.count) {
		if (!wants_point(cpu, point, source->budget.remote))
			continue;

		int rc = open_point(cpu, point);
		if (rc < 0)
			return rc;
	}
	return wants_faults(cpu) ? open_faults(cpu) : 0;
}

static int map_ring(struct perf_cpu *cpu)
{
	if (!cpu->fd_count)
		return 0;
	return perf_ring_map(&cpu->ring, cpu->fds[0],
			     trace_budget_ring_bytes(&cpu->source->budget, cpu->is_target));
}

/* Points all of the CPU's events at its ring, and starts them. */
static int start_events(struct perf_cpu *cpu)
{
	struct epoll_event filled = { .events = EPOLLIN | EPOLLET };

	if (cpu->fd_count && cpu->source->epoll_fd >= 0 &&
	    epoll_ctl(cpu->source->epoll_fd, EPOLL_CTL_ADD, cpu->fds[0], &filled) < 0)
		return -errno;
	for (size_t i = 1; i < cpu->fd_count; i++)
		if (ioctl(cpu->fds[i], PERF_EVENT_IOC_SET_OUTPUT, cpu->fds[0]) < 0)
			return -errno;
	FOR_EACH(fd, cpu->fds, cpu->fd_count)
		if (ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
			return -errno;
	return 0;
}

static struct trace_demand demand_of(const struct perf_source *source)
{
	const struct trace_request *request = &source->request;
	struct trace_demand demand = {
		.least = request->needs_all_wakeups ? REMOTE_ARRIVALS : REMOTE_NONE,
		.wakes_reader = request->wakes_reader,
		.is_shared = request->shares_limits,
	};

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		if (!cpuset_has(&request->host->online, cpu->cpu))
			continue;
		if (cpu->is_target)
			demand.measured_cpus++;
		else
			demand.other_cpus++;
		for (enum trace_remote_level remote = 0; remote < REMOTE_LEVELS; remote++) {
			demand.descriptors[remote] += wants_faults(cpu) ? FAULT_EVENTS : 0;
			FOR_EACH(point, source->points.points, source->points.count)
				demand.descriptors[remote] += wants_point(cpu, point, remote);
		}
	}
	return demand;
}

static int map_all_rings(struct perf_source *source)
{
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		int rc = map_ring(cpu);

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
	struct cpuset online = host_online_now(source->request.host);
	int rc;

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		if (!cpu->is_target && !cpuset_has(&online, cpu->cpu))
			continue;
		rc = open_events(cpu);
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
		rc = trace_budget_shrink(&source->demand, &source->budget, rc, err);
		if (rc < 0)
			return rc;
	}
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		rc = start_events(cpu);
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
	source->request = *request;
	source->epoll_fd = -1;
	FOR_EACH(fd, source->reserve, TRACE_RESERVE)
		*fd = -1;
	CPUSET_FOR_EACH(number, &cpus) {
		struct perf_cpu *cpu = &source->cpus[source->cpu_count++];

		cpu->source = source;
		cpu->cpu = number;
		cpu->is_target = cpuset_has(&request->targets->cpus, number);
		cpu->sample_type = sample_type_of(cpu);
		cpu->generation = host_cpu_generation(host, number);
	}
	return MOVE(source);
}

static void release_reserve(struct perf_source *source)
{
	FOR_EACH(fd, source->reserve, TRACE_RESERVE)
		close_fd(fd);
}

static void source_free(struct perf_source *source)
{
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		close_cpu(cpu);
	release_reserve(source);
	close_fd(&source->epoll_fd);
	free(source->cpus);
	tracepoints_free(&source->points);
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

	int rc = tracepoints_load(request->tracefs, request->wants, &source->points, err);
	if (rc < 0)
		return rc;
	trace_decoder_init(&source->decoder, &source->points, request);
	source->clock_offset_ns = trace_clock_namespace_offset_ns();

	/* If this fails there is no wake_fd, and the reader polls. */
	if (request->wakes_reader)
		source->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	source->demand = demand_of(source);
	rc = trace_budget_plan(&source->demand, &source->budget, err);
	if (rc < 0)
		return rc;
	FOR_EACH(fd, source->reserve, TRACE_RESERVE)
		*fd = open("/", O_PATH | O_CLOEXEC);
	rc = open_all_cpus(source, err);
	if (rc < 0)
		return rc;
	trace_budget_explain(&source->demand, &source->budget, source->base.limit_note,
			     sizeof(source->base.limit_note));
	*out = &MOVE(source)->base;
	return 0;
}

static void perf_source_start(struct trace_source *base)
{
	release_reserve((struct perf_source *)base);
}

static int perf_source_wake_fd(struct trace_source *base)
{
	struct perf_source *source = (struct perf_source *)base;
	/* A ring that is no larger than its watermark would wake us only when it is too late. */
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		if (cpu->ring.page && cpu->ring.size <= watermark_of(cpu))
			return -1;
	return source->epoll_fd;
}

static void emit(const struct perf_cpu *cpu, enum trace_event_type type, uint64_t time_ns)
{
	const struct trace_sink *sink = &cpu->source->request.sink;

	sink->on_event(sink->context, &(struct trace_event){ time_ns, type, cpu->cpu });
}

static void count_loss(const struct perf_cpu *cpu, uint64_t count)
{
	const struct trace_sink *sink = &cpu->source->request.sink;

	sink->on_loss(sink->context, cpu->cpu, count);
}

/* Marks the time from the CPU's last record to `until_ns` as lost. */
static void mark_loss(struct perf_cpu *cpu, uint64_t until_ns)
{
	emit(cpu, TRACE_LOST_BEGIN, cpu->last_ns);
	cpu->last_ns = MAX(cpu->last_ns, until_ns);
	emit(cpu, TRACE_LOST_END, cpu->last_ns);
}

/* NULL if the sample comes from a tracepoint. */
static const struct fault_event *fault_of(const struct perf_cpu *cpu,
					  const struct perf_record *record)
{
	if (!wants_faults(cpu))
		return NULL;
	for (size_t i = 0; i < FAULT_EVENTS; i++)
		if (record->id == cpu->fault_ids[i])
			return &fault_events[i];
	return NULL;
}

static void take_sample(struct perf_cpu *cpu, const struct perf_record *record)
{
	const struct fault_event *fault = fault_of(cpu, record);
	struct trace_sample sample = {
		.cpu = cpu->cpu,
		.time_ns = record->time_ns + cpu->source->clock_offset_ns,
		.pid = record->pid,
		.tid = record->tid,
		.data = record->raw,
	};

	if (fault) {
		emit(cpu, fault->type, sample.time_ns);
		return;
	}
	cpu->last_ns = MAX(cpu->last_ns, sample.time_ns);
	trace_decode(&cpu->source->decoder, &sample);
}

static void take_loss(struct perf_cpu *cpu, const struct perf_record *record)
{
	cpu->has_loss_count = true;
	count_loss(cpu, record->lost);
	mark_loss(cpu, record->time_ns + cpu->source->clock_offset_ns);
}

static void take_record(void *context, const struct perf_event_header *header)
{
	struct perf_cpu *cpu = context;
	struct perf_record record;

	if (header->type == PERF_RECORD_SAMPLE) {
		if (perf_record_parse_sample(header, cpu->sample_type, 0, &record))
			take_sample(cpu, &record);
	} else if (header->type == PERF_RECORD_LOST) {
		if (perf_record_parse_lost(header, cpu->sample_type, &record))
			take_loss(cpu, &record);
	}
}

static void drain_cpu(struct perf_cpu *cpu)
{
	if (cpu->ring.page && perf_ring_drain(&cpu->ring, take_record, cpu)) {
		mark_loss(cpu, clock_ns(NOISE_CLOCK));
		cpu->was_full = true;
	}
}

/* It needs no limit, as it reads each ring only up to where the kernel was when it began. */
static void perf_source_drain(struct trace_source *base,
			      UNUSED const struct trace_drain_limit *limit)
{
	struct perf_source *source = (struct perf_source *)base;
	struct epoll_event seen[64];

	/* Clear the wake-ups first, so that a ring that fills from here on wakes us again. */
	if (source->epoll_fd >= 0)
		while (epoll_wait(source->epoll_fd, seen, ARRAY_SIZE(seen), 0) == ARRAY_SIZE(seen))
			continue;
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		drain_cpu(cpu);
}

static int open_cpu(struct perf_cpu *cpu)
{
	int rc = open_events(cpu);

	if (rc == 0)
		rc = map_ring(cpu);
	if (rc == 0)
		rc = start_events(cpu);
	if (rc < 0)
		close_cpu(cpu);
	return rc;
}

static int reopen_cpu(struct perf_cpu *cpu)
{
	struct perf_cpu old = *cpu;

	/* Open the new events first, so that no tracepoint is switched off and on again. */
	cpu->fds = NULL;
	cpu->fd_count = 0;
	cpu->ring = (struct perf_ring){ 0 };

	int rc = open_cpu(cpu);
	close_cpu(&old);
	/* The limits on files and locked memory may have had no room for both sets. */
	return rc < 0 ? open_cpu(cpu) : 0;
}

static struct cpuset perf_source_follow_hotplug(struct trace_source *base)
{
	struct perf_source *source = (struct perf_source *)base;
	struct cpuset changed = { 0 };

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		uint64_t generation = host_cpu_generation(source->request.host, cpu->cpu);

		if (generation == cpu->generation)
			continue;
		cpu->generation = generation;
		cpuset_add(&changed, cpu->cpu);
		drain_cpu(cpu);

		bool is_traced = generation && reopen_cpu(cpu) == 0;
		mark_loss(cpu, clock_ns(NOISE_CLOCK));
		/* A CPU that is no target and stays offline does nothing that could be missed. */
		if (!is_traced && (cpu->is_target || generation))
			emit(cpu, TRACE_LOST_BEGIN, cpu->last_ns);
	}
	return changed;
}

static void perf_source_stop(struct trace_source *base)
{
	struct perf_source *source = (struct perf_source *)base;

	perf_source_drain(base, NULL);
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		FOR_EACH(fd, cpu->fds, cpu->fd_count)
			ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
		/* The kernel reports a loss only with its next record, which may not have come. */
		if (cpu->was_full && !cpu->has_loss_count)
			count_loss(cpu, 1);
	}
}

static void perf_source_close(struct trace_source *base)
{
	source_free((struct perf_source *)base);
}

const struct trace_source_ops perf_source_ops = {
	.name = "perf",
	.supplies = TRACE_WANT_ENTRIES | TRACE_WANT_EXITS | TRACE_WANT_DETAILS |
		    TRACE_WANT_THREADS | TRACE_WANT_FAULTS,
	.open = perf_source_open,
	.start = perf_source_start,
	.wake_fd = perf_source_wake_fd,
	.drain = perf_source_drain,
	.follow_hotplug = perf_source_follow_hotplug,
	.stop = perf_source_stop,
	.close = perf_source_close,
};
