/* Opens a dummy perf event on each CPU, and merges the records of their rings. */
#include "trace/stacks/side_band.h"

#include <pthread.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "host/user.h"
#include "perf/event.h"
#include "perf/ring.h"
#include "trace/clock.h"

/* A program's start writes about 1 kB. */
#define LARGEST_RING (256U << 10)
#define SMALLEST_RING (32U << 10)
#define ALL_RINGS (8U << 20)
#define HOTPLUG_CHECK_NS NS_PER_S
/* If a quarter of a ring lasts longer than this, the caller's polls come often enough. */
#define SLOW_FILL_NS (500 * NS_PER_MS)
#define SOONEST_NS (5 * NS_PER_MS)

struct followed_cpu {
	int cpu;
	uint64_t generation; /* the kernel drops the event when the CPU goes offline */
	struct perf_ring ring;
	uint64_t last_ns;   /* of the latest record */
	bool has_told_loss; /* and the kernel's own record of it is still to come */
};

struct side_band {
	struct host host;
	size_t ring_size;
	int64_t offset_ns;    /* from the kernel's times to NOISE_CLOCK */
	pthread_mutex_t lock; /* held while a ring is replaced */
	struct followed_cpu *cpus;
	size_t cpu_count;
	uint64_t drained_ns, checked_ns;
	_Atomic bool has_hotplug;

	struct side_band_record *records; /* those that are not yet passed on */
	size_t record_count;
	/* While draining. */
	struct followed_cpu *current;
	uint64_t lost_from_ns;
	size_t bytes;
};

struct task_body {
	uint32_t pid, parent, tid, parent_tid;
};

struct map_body {
	uint32_t pid, tid;
	uint64_t start, length, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char name[];
};

static int parse_map(const struct map_body *body, size_t size, struct side_band_record *out)
{
	if (size <= sizeof(*body) || !memchr(body->name, '\0', size - sizeof(*body)))
		return 0;
	out->type = SIDE_BAND_MAP;
	out->mapping = (struct mapping){
		.start = body->start,
		.end = body->start + body->length,
		.offset = body->offset,
		.device = makedev(body->major, body->minor),
		.inode = body->inode,
	};
	return mapping_set_name(&out->mapping, body->name) ? 1 : -ENOMEM;
}

int side_band_parse(const struct perf_event_header *header, struct side_band_record *out)
{
	const struct task_body *task = (const void *)(header + 1);

	/* Each starts with the process, and ends with the time. */
	*out = (struct side_band_record){ 0 };
	if (header->size < sizeof(*header) + sizeof(*task) + sizeof(out->time_ns))
		return 0;

	size_t size = header->size - sizeof(*header) - sizeof(out->time_ns);
	memcpy(&out->time_ns, (const char *)task + size, sizeof(out->time_ns));
	/* A process outside our PID namespace has the id 0. */
	out->pid = (pid_t)task->pid;
	if (out->pid <= 0)
		return 0;

	switch (header->type) {
	case PERF_RECORD_FORK:
		out->type = SIDE_BAND_FORK;
		out->parent = MAX((pid_t)task->parent, 0);
		return task->pid == task->tid;
	case PERF_RECORD_COMM:
		out->type = SIDE_BAND_EXEC;
		return !!(header->misc & PERF_RECORD_MISC_COMM_EXEC);
	case PERF_RECORD_MMAP2:
		return parse_map((const void *)task, size, out);
	default:
		return 0;
	}
}

/*
 * Build ids are not asked for. The kernel would read them from the file at each mapping, and it
 * marks the records of other programs' events as if they had them too.
 */
static bool follow_cpu(const struct side_band *band, struct followed_cpu *cpu)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.task = true,
		.comm = true,
		.comm_exec = true,
		.mmap = true,
		.mmap2 = true,
		.use_clockid = true,
		.clockid = NOISE_CLOCK,
		.watermark = true,
		.wakeup_watermark = band->ring_size,
	};

	cpu->generation = host_cpu_generation(&band->host, cpu->cpu, 0);

	/* The mapping keeps the event, so it costs no descriptor. */
	AUTO_CLOSE int fd = perf_open_on_cpu(&attr, cpu->cpu, -1);
	return fd >= 0 && perf_ring_map(&cpu->ring, fd, band->ring_size) == 0;
}

static size_t choose_ring_size(const struct host *host)
{
	/* The sources of events need the allowance of locked memory more than we do. */
	size_t size = user_has_capability(CAP_IPC_LOCK) ? LARGEST_RING : SMALLEST_RING;

	while (size > SMALLEST_RING && size * cpuset_count(&host->online) > ALL_RINGS)
		size /= 2;
	return MAX(size, (size_t)sysconf(_SC_PAGESIZE));
}

struct side_band *side_band_open(const struct host *host)
{
	AUTO(side_band_close) struct side_band *band = calloc(1, sizeof(*band));
	struct cpuset cpus = cpuset_union(&host->present, &host->online);

	if (!band)
		return NULL;
	pthread_mutex_init(&band->lock, NULL);
	band->host = *host;
	band->ring_size = choose_ring_size(host);
	band->offset_ns = trace_clock_namespace_offset_ns();
	CPUSET_FOR_EACH(number, &cpus) {
		struct followed_cpu *cpu = ARRAY_PUSH(band->cpus, band->cpu_count);

		if (!cpu)
			return NULL;
		cpu->cpu = number;
		if (cpuset_has(&host->online, number) && !follow_cpu(band, cpu))
			return NULL;
	}
	band->drained_ns = band->checked_ns = clock_ns(NOISE_CLOCK);
	return MOVE(band);
}

void side_band_close(struct side_band *band)
{
	if (!band)
		return;
	FOR_EACH(cpu, band->cpus, band->cpu_count)
		perf_ring_unmap(&cpu->ring);
	FOR_EACH(record, band->records, band->record_count)
		free(record->mapping.path);
	pthread_mutex_destroy(&band->lock);
	free(band->records);
	free(band->cpus);
	free(band);
}

static uint64_t unread_bytes(const struct perf_ring *ring)
{
	if (!ring->page)
		return 0;

	uint64_t tail = __atomic_load_n(&ring->page->data_tail, __ATOMIC_ACQUIRE);
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) - tail;
}

bool side_band_is_behind(struct side_band *band)
{
	bool is_behind = band->has_hotplug;

	if (pthread_mutex_trylock(&band->lock))
		return false;
	FOR_EACH(cpu, band->cpus, band->cpu_count)
		is_behind |= unread_bytes(&cpu->ring) > band->ring_size / 8;
	pthread_mutex_unlock(&band->lock);
	return is_behind;
}

void side_band_note_hotplug(struct side_band *band)
{
	band->has_hotplug = true;
}

static void note_loss(struct side_band *band, uint64_t from_ns)
{
	band->lost_from_ns = MIN(band->lost_from_ns, from_ns);
}

static void collect(void *context, const struct perf_event_header *header)
{
	struct side_band *band = context;
	struct followed_cpu *cpu = band->current;
	struct side_band_record parsed;

	band->bytes += header->size;
	if (header->type == PERF_RECORD_LOST && !cpu->has_told_loss)
		note_loss(band, cpu->last_ns);
	cpu->has_told_loss = false;

	int rc = side_band_parse(header, &parsed);
	if (rc == 0)
		return;

	struct side_band_record *record =
		rc > 0 ? ARRAY_PUSH(band->records, band->record_count) : NULL;
	if (!record) {
		free(parsed.mapping.path);
		note_loss(band, cpu->last_ns);
		return;
	}
	*record = parsed;
	record->time_ns += band->offset_ns;
	/* Records that follow each other within a step of the clock keep their order. */
	cpu->last_ns = record->time_ns = MAX(record->time_ns, cpu->last_ns + 1);
}

/* Returns the most bytes that one ring held. */
static size_t collect_all(struct side_band *band)
{
	size_t most = 0;

	FOR_EACH(cpu, band->cpus, band->cpu_count) {
		band->current = cpu;
		band->bytes = 0;
		if (cpu->ring.page && perf_ring_drain(&cpu->ring, collect, band)) {
			note_loss(band, cpu->last_ns);
			cpu->has_told_loss = true;
		}
		most = MAX(most, band->bytes);
	}
	return most;
}

static void follow_hotplug(struct side_band *band)
{
	FOR_EACH(cpu, band->cpus, band->cpu_count) {
		uint64_t generation = host_cpu_generation(&band->host, cpu->cpu, cpu->generation);

		if (generation == cpu->generation && (cpu->ring.page || !generation))
			continue;
		pthread_mutex_lock(&band->lock);
		perf_ring_unmap(&cpu->ring);
		cpu->generation = 0;
		if (generation) {
			follow_cpu(band, cpu);
			note_loss(band, band->drained_ns);
		}
		pthread_mutex_unlock(&band->lock);
	}
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(((const struct side_band_record *)a)->time_ns,
		       ((const struct side_band_record *)b)->time_ns);
}

/* A record from after `now_ns` waits, as an earlier one may be in a ring that was read before. */
static void pass_on(struct side_band *band, uint64_t now_ns,
		    void (*visit)(void *context, struct side_band_record *record), void *context)
{
	int64_t to_wall_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - clock_ns(NOISE_CLOCK));
	size_t waiting = 0;

	ARRAY_SORT(band->records, band->record_count, compare_times);
	FOR_EACH(record, band->records, band->record_count) {
		if (record->time_ns > now_ns) {
			band->records[waiting++] = *record;
			continue;
		}
		record->mapping.since_ns = record->time_ns;
		record->mapping.seen_ns = (int64_t)record->time_ns + to_wall_ns;
		if (record->time_ns <= band->lost_from_ns)
			visit(context, record);
		free(record->mapping.path);
	}
	band->record_count = waiting;
}

uint64_t side_band_drain(struct side_band *band,
			 void (*visit)(void *context, struct side_band_record *record),
			 void *context)
{
	uint64_t now_ns = clock_ns(NOISE_CLOCK), span_ns = now_ns - band->drained_ns;

	band->lost_from_ns = UINT64_MAX;

	size_t bytes = collect_all(band);
	if (band->has_hotplug || now_ns - band->checked_ns >= HOTPLUG_CHECK_NS) {
		band->has_hotplug = false;
		band->checked_ns = now_ns;
		follow_hotplug(band);
	}
	/* The rings have room again only from here on. */
	if (band->lost_from_ns != UINT64_MAX)
		now_ns = clock_ns(NOISE_CLOCK);
	pass_on(band, now_ns, visit, context);
	if (band->lost_from_ns != UINT64_MAX)
		visit(context, &(struct side_band_record){ .type = SIDE_BAND_LOSS,
							   .time_ns = band->lost_from_ns,
							   .until_ns = now_ns });
	band->drained_ns = now_ns;

	/* A few records in a short time say nothing about the rate. */
	uint64_t quarter_ns = span_ns / (bytes + 1) * (band->ring_size / 4);
	if (bytes < band->ring_size / 32 || quarter_ns > SLOW_FILL_NS)
		return 0;
	return MAX(quarter_ns, SOONEST_NS);
}

uint64_t side_band_drained_ns(const struct side_band *band)
{
	return band->drained_ns;
}
