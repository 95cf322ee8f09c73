#include "trace/perf_source.h"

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

#define FAULT_EVENTS 3

struct perf_cpu {
	struct perf_source *source;
	int cpu;
	struct cpu_queue *queue; /* NULL if this CPU is traced only for what it does to others */
	int *fds;		 /* the first owns the ring */
	size_t fd_count;
	struct perf_ring ring;
	uint64_t fault_ids[FAULT_EVENTS];
	uint64_t generation; /* see host_cpu_generation */
	uint64_t last_ns;    /* of the last record */
	bool owes_count;     /* the ring was full, and the kernel has not yet said what it lost */
};

struct perf_source {
	unsigned sets;
	struct tracepoints points;
	struct trace_decoder decoder;
	int64_t clock_offset_ns;
	const struct host *host;
	struct trace_demand demand;
	struct trace_budget budget;
	int epoll_fd; /* of all rings; -1 unless they wake the reader */
	int reserve[TRACE_RESERVE];
	struct perf_cpu *cpus; /* all that are present, as one that is offline may come */
	size_t cpu_count;
};

/* The layouts that `sample_type` and `sample_id_all` ask for. */
struct sample_record {
	struct perf_event_header header;
	int32_t pid, tid;
	uint64_t time;
	uint32_t size;
	unsigned char data[];
};

/* Shorter than any with a tracepoint's data. */
struct fault_record {
	struct perf_event_header header;
	int32_t pid, tid;
	uint64_t time, id;
};

struct lost_record {
	struct perf_event_header header;
	uint64_t id, lost;
	int32_t pid, tid;
	uint64_t time;
};

static size_t watermark_of(const struct perf_cpu *cpu)
{
	return trace_budget_watermark(&cpu->source->demand, cpu->queue,
				      cpuset_has(&cpu->source->host->quiet, cpu->cpu));
}

/* Returns its descriptor, or a negated errno. */
static int open_event(struct perf_cpu *cpu, uint32_t type, uint64_t config, uint64_t last_field)
{
	struct perf_event_attr attr = {
		.type = type,
		.config = config,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | last_field,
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
	return slot ? (*slot = MOVE_FD(fd)) : -ENOMEM;
}

/* The CPUs at which the tracepoint's records on `cpu` may be aimed. */
static struct cpuset targets_of(const struct perf_cpu *cpu, const struct tracepoint *point)
{
	struct cpuset targets = cpu->source->decoder.queues->cpus;

	/* A CPU's own waking is followed by its wakeup, which tells the same. */
	if (point->row->role == ROLE_WAKING)
		cpuset_remove(&targets, cpu->cpu);
	return targets;
}

static bool wants_point(const struct perf_cpu *cpu, const struct tracepoint *point,
			enum trace_remote_level remote)
{
	if (!tracepoint_is_remote(point))
		return cpu->queue;
	if (cpu->queue)
		return point->row->role != ROLE_WAKING || cpu->source->decoder.queues->count > 1;
	return remote == REMOTE_ALL || (remote == REMOTE_ARRIVALS && !tracepoint_only_names(point));
}

static bool wants_faults(const struct perf_cpu *cpu)
{
	return cpu->queue && cpu->source->sets & TRACE_WANT_FAULTS;
}

static int open_point(struct perf_cpu *cpu, const struct tracepoint *point)
{
	const struct tracepoint_row *row = point->row;
	struct cpuset targets = targets_of(cpu, point);
	AUTO_BUF struct buf filter = { 0 }, origins = { 0 };

	int fd = open_event(cpu, PERF_TYPE_TRACEPOINT, point->format.id, PERF_SAMPLE_RAW);
	if (fd < 0)
		return fd;
	if (tracepoint_is_remote(point) && row->role != ROLE_FORK)
		tracepoint_filter(point, row->fields[0], &targets, &filter);
	if (row->role == ROLE_MIGRATE) {
		tracepoint_filter(point, row->fields[4], &targets, &origins);
		buf_printf(&filter, " || %s", buf_str(&origins));
	}
	/* Kernels before 6.6 cannot filter a mask. */
	if (filter.length)
		ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter.data);
	return row->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, row->filter) < 0 ? -errno : 0;
}

/* perf counts a page fault as it begins, and its kind as it ends. */
static int open_faults(struct perf_cpu *cpu)
{
	static const uint64_t configs[FAULT_EVENTS] = { PERF_COUNT_SW_PAGE_FAULTS,
							PERF_COUNT_SW_PAGE_FAULTS_MIN,
							PERF_COUNT_SW_PAGE_FAULTS_MAJ };

	for (size_t i = 0; i < FAULT_EVENTS; i++) {
		int fd = open_event(cpu, PERF_TYPE_SOFTWARE, configs[i], PERF_SAMPLE_ID);

		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_ID, &cpu->fault_ids[i]) < 0)
			return fd < 0 ? fd : -errno;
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
		int rc =
			wants_point(cpu, point, source->budget.remote) ? open_point(cpu, point) : 0;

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
			     trace_budget_ring_bytes(&cpu->source->budget, cpu->queue));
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

static struct trace_demand demand_of(const struct perf_source *source,
				     const struct noise_setup *setup)
{
	const struct cpu_queues *queues = source->decoder.queues;
	/* The passive engine opens first. */
	struct trace_demand demand = { .least = queues->divert ? REMOTE_ARRIVALS : REMOTE_NONE,
				       .wakes_reader = setup->wakes_reader,
				       .is_shared = setup->is_mixed && queues->divert };

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		if (!cpuset_has(&setup->host->online, cpu->cpu))
			continue;
		if (cpu->queue)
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
	struct cpuset online = host_online_now(source->host);
	int rc;

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		if (!cpu->queue && !cpuset_has(&online, cpu->cpu))
			continue;
		rc = open_events(cpu);
		/* The /sys under another root may list a CPU that this kernel cannot have. */
		if (rc == -EINVAL && !cpu->queue && !cpu->fd_count)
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

static struct perf_source *source_new(const struct host *host, struct cpu_queues *queues)
{
	struct cpuset cpus = cpuset_union(&host->present, &host->online);
	AUTO_FREE struct perf_source *source = calloc(1, sizeof(*source));

	if (!source || !(source->cpus = calloc(cpuset_count(&cpus), sizeof(*source->cpus))))
		return NULL;
	source->host = host;
	source->epoll_fd = -1;
	FOR_EACH(fd, source->reserve, TRACE_RESERVE)
		*fd = -1;
	CPUSET_FOR_EACH(number, &cpus)
		source->cpus[source->cpu_count++] = (struct perf_cpu){
			.source = source,
			.cpu = number,
			.queue = cpu_queues_find(queues, number),
			.generation = host_cpu_generation(host, number),
		};
	return MOVE(source);
}

DEFINE_AUTO(struct perf_source *, perf_source_close)

int perf_source_open(struct perf_source **out, const struct noise_setup *setup,
		     struct cpu_queues *queues, unsigned more, struct noise_result *result,
		     struct error *err)
{
	if (!setup->tracefs)
		return error_set(err, EACCES, "%s", setup->no_tracefs);

	AUTO(perf_source_close) struct perf_source *source = source_new(setup->host, queues);
	if (!source)
		return error_no_memory(err);
	source->sets =
		TRACE_WANT_ENTRIES | more |
		(setup->options.depth == NOISE_CAUSES ? TRACE_WANT_EXITS | TRACE_WANT_DETAILS : 0);

	int rc = tracepoints_load(setup->tracefs, source->sets, &source->points, err);
	if (rc < 0)
		return rc;
	trace_decoder_init(&source->decoder, &source->points, setup->tasks, queues);
	source->clock_offset_ns = trace_clock_namespace_offset_ns();

	/* Without it, the reader keeps to its short naps. */
	if (setup->wakes_reader)
		source->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	source->demand = demand_of(source, setup);
	rc = trace_budget_plan(&source->demand, &source->budget, err);
	if (rc < 0)
		return rc;
	FOR_EACH(fd, source->reserve, TRACE_RESERVE)
		*fd = open("/", O_PATH | O_CLOEXEC);
	rc = open_all_cpus(source, err);
	if (rc < 0)
		return rc;
	if (!result->trace_limit[0])
		trace_budget_explain(&source->demand, &source->budget, result->trace_limit,
				     sizeof(result->trace_limit));
	*out = MOVE(source);
	return 0;
}

void perf_source_start(struct perf_source *source)
{
	FOR_EACH(fd, source->reserve, TRACE_RESERVE)
		close_fd(fd);
}

int perf_source_wake_fd(struct perf_source *source)
{
	/* A ring that is no larger than its watermark would wake us only when it is too late. */
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		if (cpu->ring.page && cpu->ring.size <= watermark_of(cpu))
			return -1;
	return source->epoll_fd;
}

static void mark_loss(struct perf_cpu *cpu, uint64_t until_ns)
{
	struct cpu_queues *queues = cpu->source->decoder.queues;

	cpu_queues_offer(queues, cpu->queue,
			 &(struct trace_event){ cpu->last_ns, TRACE_LOST_BEGIN });
	cpu->last_ns = MAX(cpu->last_ns, until_ns);
	cpu_queues_offer(queues, cpu->queue, &(struct trace_event){ cpu->last_ns, TRACE_LOST_END });
}

static void take_fault(struct perf_cpu *cpu, const struct fault_record *fault)
{
	for (size_t i = 0; i < FAULT_EVENTS; i++)
		if (fault->id == cpu->fault_ids[i])
			cpu_queues_offer(
				cpu->source->decoder.queues, cpu->queue,
				&(struct trace_event){ fault->time + cpu->source->clock_offset_ns,
						       TRACE_FAULT + i });
}

static void take_record(void *context, const struct perf_event_header *header)
{
	struct perf_cpu *cpu = context;
	const struct sample_record *sample = (const void *)header;
	const struct lost_record *lost = (const void *)header;

	if (header->type == PERF_RECORD_SAMPLE && header->size == sizeof(struct fault_record)) {
		take_fault(cpu, (const void *)header);
	} else if (header->type == PERF_RECORD_SAMPLE &&
		   offsetof(struct sample_record, data) + sample->size <= header->size) {
		uint64_t time_ns = sample->time + cpu->source->clock_offset_ns;

		cpu->last_ns = MAX(cpu->last_ns, time_ns);
		trace_decode(&cpu->source->decoder, &(struct trace_sample){
							    .cpu = cpu->cpu,
							    .time_ns = time_ns,
							    .pid = sample->pid,
							    .tid = sample->tid,
							    .data = { sample->data, sample->size },
						    });
	} else if (header->type == PERF_RECORD_LOST) {
		if (cpu->queue)
			cpu->queue->result->lost_events += lost->lost;
		cpu->owes_count = false;
		mark_loss(cpu, lost->time + cpu->source->clock_offset_ns);
	}
}

static void drain_cpu(struct perf_cpu *cpu)
{
	if (cpu->ring.page && perf_ring_drain(&cpu->ring, take_record, cpu)) {
		mark_loss(cpu, clock_ns(NOISE_CLOCK));
		cpu->owes_count = cpu->queue;
	}
}

void perf_source_drain(struct perf_source *source)
{
	struct epoll_event seen[64];

	/* First, so that a ring that fills from now on wakes us again. */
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

	/* The new events first, so that no tracepoint is switched off and on again. */
	cpu->fds = NULL;
	cpu->fd_count = 0;
	cpu->ring = (struct perf_ring){ 0 };

	int rc = open_cpu(cpu);
	close_cpu(&old);
	/* Our limits may have had no room for both. */
	return rc < 0 ? open_cpu(cpu) : 0;
}

struct cpuset perf_source_follow_hotplug(struct perf_source *source)
{
	struct cpuset changed = { 0 };

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		uint64_t generation = host_cpu_generation(source->host, cpu->cpu);

		if (generation == cpu->generation)
			continue;
		cpu->generation = generation;
		cpuset_add(&changed, cpu->cpu);
		drain_cpu(cpu);

		bool is_traced = generation && reopen_cpu(cpu) == 0;
		mark_loss(cpu, clock_ns(NOISE_CLOCK));
		/* Another CPU that stays offline does nothing that could be missed. */
		if (!is_traced && (cpu->queue || generation))
			cpu_queues_offer(source->decoder.queues, cpu->queue,
					 &(struct trace_event){ cpu->last_ns, TRACE_LOST_BEGIN });
	}
	return changed;
}

void perf_source_stop(struct perf_source *source)
{
	perf_source_drain(source);
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		FOR_EACH(fd, cpu->fds, cpu->fd_count)
			ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
		if (cpu->owes_count && !cpu->queue->result->lost_events)
			cpu->queue->result->lost_events = 1;
	}
}

void perf_source_close(struct perf_source *source)
{
	if (!source)
		return;
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		close_cpu(cpu);
	perf_source_start(source);
	close_fd(&source->epoll_fd);
	free(source->cpus);
	tracepoints_free(&source->points);
	free(source);
}
