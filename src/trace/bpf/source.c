/*
 * The source that runs BPF programs on the tracepoints. They write compact records to a ring for
 * each CPU, at a fraction of perf's cost, and can tell in the kernel which moments deserve a stack.
 */

#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/descriptors.h"
#include "perf/event.h"
#include "trace/bpf/capture.h"
#include "trace/bpf/cpu_rings.h"
#include "trace/bpf/decode.h"
#include "trace/bpf/faults.h"
#include "trace/clock.h"

/* A record is about 90 bytes, and rings are read every 10 ms, or as they fill. */
#define TARGET_RING_BYTES (2U << 20)
#define TARGET_RINGS_BYTES (256U << 20) /* together, unless that leaves each under 256 kB */
/* Naming the first stacks takes the reader's CPU for a while, which larger rings bridge. */
#define STACKS_RING_BYTES (8U << 20)
#define STACKS_RINGS_BYTES (64U << 20)
#define OTHER_RING_BYTES (256U << 10)
#define SMALLEST_RING_BYTES (64U << 10) /* the largest size of a page */
/* For the files that are read while the run lasts. */
#define SPARE_DESCRIPTORS 12
#define THOROUGH_CHECK_NS NS_PER_S

struct bpf_cpu {
	struct bpf_source *source;
	struct bpf_decoder_cpu decoder;
	struct record_cpu *shared;
	struct trace_target *target; /* NULL if it is traced only for what it does to the targets */
	struct ring_reader ring;
	struct fault_events faults;
	uint64_t generation; /* see host_cpu_generation */
	uint64_t last_ns;    /* its history is whole, or marked as lost, up to here */
	uint64_t counted_lost;
	uint16_t marked_lost; /* as in struct record_head */
};

struct bpf_source {
	struct trace_source base;
	struct trace_request request;
	struct object *object;
	struct timebase timebase;
	struct bpf_decoder decoder;
	struct capture capture;
	struct ring_reader cgroup_paths;
	struct record_cpu *shared; /* the map "cpus" */
	struct bpf_cpu *cpus;	   /* all that the kernel can have, by number */
	size_t cpu_count;
	size_t ring_bytes; /* of a target */
	int epoll_fd;	   /* of all rings; -1 unless they wake the reader */
	uint64_t misses_checked_ns, thorough_check_ns;
};

extern const struct trace_source_ops bpf_source_ops;

static bool wants_faults(const struct bpf_cpu *cpu)
{
	return cpu->target && cpu->source->request.wants & TRACE_WANT_FAULTS;
}

static size_t full_ring_bytes(const struct trace_request *request)
{
	size_t bytes = request->wakes_reader ? 2 * TARGET_RING_BYTES : TARGET_RING_BYTES;

	while (request->stacks && bytes < STACKS_RING_BYTES &&
	       2 * bytes * request->targets->count <= STACKS_RINGS_BYTES)
		bytes *= 2;
	while (bytes > OTHER_RING_BYTES && bytes * request->targets->count > TARGET_RINGS_BYTES)
		bytes /= 2;
	return bytes;
}

/* Says which ring the CPU needs, and when that ring is to wake the reader. */
static struct cpu_ring plan_ring(struct bpf_cpu *cpu)
{
	const struct bpf_source *source = cpu->source;
	size_t other_bytes = source->request.wakes_reader ? 2 * OTHER_RING_BYTES : OTHER_RING_BYTES;
	size_t size = cpu->target ? source->ring_bytes : MIN(source->ring_bytes, other_bytes);

	cpu->shared->wake_bytes = size / 8 * 5;
	return (struct cpu_ring){ cpu->decoder.number, size, &cpu->ring };
}

static int create_rings(const struct bpf_source *source, const struct cpu_ring *rings, size_t count)
{
	int rc = cpu_rings_create(rings, count, object_map_fd(source->object, "rings"),
				  source->epoll_fd, descriptors_available(count));

	if (rc < 0)
		FOR_EACH(ring, rings, count)
			ring_reader_unmap(ring->reader);
	return rc;
}

/* A CPU that is offline gets its ring now, so that nothing is lost if it comes online. */
static int create_first_rings(struct bpf_source *source, struct error *err)
{
	const struct host *host = source->request.host;
	struct cpuset present = cpuset_union(&host->present, &host->online);
	AUTO_FREE struct cpu_ring *rings = calloc(source->cpu_count, sizeof(*rings));

	if (!rings)
		return error_no_memory(err);
	for (source->ring_bytes = full_ring_bytes(&source->request);; source->ring_bytes /= 2) {
		size_t count = 0;

		FOR_EACH(cpu, source->cpus, source->cpu_count)
			if (cpu->target || cpuset_has(&present, cpu->decoder.number))
				rings[count++] = plan_ring(cpu);

		int rc = create_rings(source, rings, count);
		if (rc == 0)
			break;
		if (rc != -ENOMEM || source->ring_bytes == SMALLEST_RING_BYTES)
			return error_system(err, -rc, "cannot create a ring buffer");
	}
	if (source->ring_bytes < full_ring_bytes(&source->request))
		STR_FORMAT(source->base.limit_note,
			   "Memory ran short, so each trace ring had %zu kB in place of %zu kB.",
			   source->ring_bytes / 1024, full_ring_bytes(&source->request) / 1024);
	return 0;
}

static int map_shared_state(struct bpf_source *source, struct error *err)
{
	size_t count = object_cpu_limit(source->object);
	int rc = ring_reader_map(&source->cgroup_paths,
				 object_map_fd(source->object, "cgroup_paths"),
				 RECORD_CGROUP_RING_BYTES);

	if (rc < 0)
		return error_system(err, -rc, "cannot map a ring buffer");
	source->cpus = calloc(count, sizeof(*source->cpus));
	if (!source->cpus)
		return error_no_memory(err);

	void *shared = mmap(NULL, count * sizeof(*source->shared), PROT_READ | PROT_WRITE,
			    MAP_SHARED, object_map_fd(source->object, "cpus"), 0);
	if (shared == MAP_FAILED)
		return error_system(err, errno, "cannot map the CPUs' state");
	source->shared = shared;
	source->cpu_count = count;
	for (size_t number = 0; number < count; number++)
		source->cpus[number] = (struct bpf_cpu){
			.source = source,
			.decoder.number = number,
			.shared = &source->shared[number],
			.target = trace_targets_find(source->request.targets, number),
			.generation = host_cpu_generation(source->request.host, number, 0),
		};
	return 0;
}

static int reserve_descriptors(const struct bpf_source *source, struct error *err)
{
	const struct trace_request *request = &source->request;
	size_t needed = object_descriptors(source->object) + SPARE_DESCRIPTORS;

	if (request->wants & TRACE_WANT_FAULTS)
		needed += FAULT_EVENTS * request->targets->count;
	descriptors_reserve(needed);

	size_t available = descriptors_available(needed);
	if (available < needed)
		return error_set(err, EMFILE,
				 "it needs %zu open files, and the limit is %zu; raise ulimit -n",
				 descriptors_limit() - available + needed, descriptors_limit());
	return 0;
}

static int open_faults(struct bpf_source *source, struct error *err)
{
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		int number = cpu->decoder.number;
		int rc = wants_faults(cpu) ? fault_events_open(&cpu->faults, source->object, number)
					   : 0;

		if (rc == -ENODEV)
			return error_set(err, ENODEV, "CPU %d went offline as tracing began",
					 number);
		if (rc < 0)
			return perf_explain(rc, "tracing page faults", err);
	}
	return 0;
}

/* The programs read the CPU's cache line all the time, so it is written only for a change. */
static void tell_measurer(struct bpf_cpu *cpu)
{
	if (cpu->target && cpu->shared->measurer_tid != (uint32_t)cpu->target->measurer.tid)
		cpu->shared->measurer_tid = cpu->target->measurer.tid;
}

/* All programs begin at once, so that no entry is recorded without its exit. */
static void switch_on(struct bpf_source *source)
{
	source->misses_checked_ns = clock_ns(NOISE_CLOCK);
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		tell_measurer(cpu);
		cpu->last_ns = source->misses_checked_ns;
		__atomic_store_n(&cpu->shared->role,
				 cpu->target ? RECORD_CPU_TARGET : RECORD_CPU_OTHER,
				 __ATOMIC_RELEASE);
	}
	/* Only an event shows which thread runs, and a busy nohz_full CPU may never have another.
	 */
	FOR_EACH(target, source->request.targets->list, source->request.targets->count)
		object_interrupt(source->object, target->cpu);
}

static void switch_off(struct bpf_source *source)
{
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		__atomic_store_n(&cpu->shared->role, RECORD_CPU_OFF, __ATOMIC_RELEASE);
}

static void source_free(struct bpf_source *source)
{
	switch_off(source);
	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		fault_events_close(&cpu->faults);
		ring_reader_unmap(&cpu->ring);
	}
	ring_reader_unmap(&source->cgroup_paths);
	capture_close(&source->capture);
	if (source->shared)
		munmap(source->shared, source->cpu_count * sizeof(*source->shared));
	object_close(source->object);
	close_fd(&source->epoll_fd);
	free(source->cpus);
	free(source);
}

DEFINE_AUTO(struct bpf_source *, source_free)

static int load(struct bpf_source *source, struct error *err)
{
	int rc = object_open(&source->request, &source->object, err);

	if (rc < 0)
		return rc;
	capture_size_maps(source->object, &source->request);
	rc = reserve_descriptors(source, err);
	return rc < 0 ? rc : object_load(source->object, err);
}

static int open_capture(struct bpf_source *source, struct error *err)
{
	const char *no_user_stacks = object_no_user_stacks(source->object);

	source->base.places = object_places(source->object);
	if (source->request.stacks && no_user_stacks)
		STR_COPY(source->base.no_stacks, no_user_stacks);
	return capture_open(&source->capture, source->object, &source->request, &source->timebase,
			    err);
}

static int attach(struct bpf_source *source, struct error *err)
{
	return object_attach(source->object, err);
}

static int bpf_source_open(const struct trace_request *request, struct trace_source **out,
			   struct error *err)
{
	static int (*const steps[])(struct bpf_source *, struct error *) = {
		load, map_shared_state, open_capture, create_first_rings, open_faults, attach,
	};
	AUTO(source_free) struct bpf_source *source = calloc(1, sizeof(*source));

	if (!source)
		return error_no_memory(err);
	source->base.ops = &bpf_source_ops;
	source->request = *request;
	/* If this fails there is no wake_fd, and the reader polls. */
	source->epoll_fd = request->wakes_reader ? epoll_create1(EPOLL_CLOEXEC) : -1;
	timebase_init(&source->timebase);
	bpf_decoder_init(&source->decoder, &source->request, &source->timebase,
			 &source->capture.decoder);
	FOR_EACH(step, steps, ARRAY_SIZE(steps)) {
		int rc = (*step)(source, err);

		if (rc < 0)
			return rc;
	}
	switch_on(source);
	*out = &MOVE(source)->base;
	return 0;
}

/* Loads the programs, but attaches none. */
static int bpf_source_check(const struct trace_request *request, struct error *err)
{
	AUTO(source_free) struct bpf_source *source = calloc(1, sizeof(*source));

	if (!source)
		return error_no_memory(err);
	source->request = *request;
	source->epoll_fd = -1;
	return load(source, err);
}

static int bpf_source_wake_fd(struct trace_source *base)
{
	return ((struct bpf_source *)base)->epoll_fd;
}

static void emit(const struct bpf_cpu *cpu, enum trace_event_type type, uint64_t time_ns)
{
	const struct trace_sink *sink = &cpu->source->request.sink;

	sink->on_event(sink->context, &(struct trace_event){ time_ns, type, cpu->decoder.number });
}

static void count_loss(const struct bpf_cpu *cpu, uint64_t count)
{
	const struct trace_sink *sink = &cpu->source->request.sink;

	sink->on_loss(sink->context, cpu->decoder.number, count);
}

/* Marks the time from the CPU's last record to `until_ns` as lost. */
static void mark_loss(struct bpf_cpu *cpu, uint64_t until_ns)
{
	emit(cpu, TRACE_LOST_BEGIN, cpu->last_ns);
	cpu->last_ns = MAX(cpu->last_ns, until_ns);
	emit(cpu, TRACE_LOST_END, cpu->last_ns);
	cpu->decoder.knows_task = false;
}

static void take_record(void *context, const void *record, size_t size)
{
	struct bpf_cpu *cpu = context;
	const struct record_head *head = record;
	uint64_t time_ns = timebase_noise_ns(&cpu->source->timebase, head->time_ns);

	/* A record from before the last mark cannot show a new loss. */
	if (head->lost != cpu->marked_lost && time_ns > cpu->last_ns) {
		cpu->marked_lost = head->lost;
		mark_loss(cpu, time_ns);
	}
	cpu->last_ns = MAX(cpu->last_ns, time_ns);
	bpf_decode(&cpu->source->decoder, &cpu->decoder, head, size);
}

static void take_cgroup(void *decoder, const void *record, UNUSED size_t size)
{
	bpf_decode_cgroup(decoder, record);
}

static void drain_cpu(struct bpf_cpu *cpu)
{
	bool is_whole = ring_reader_drain(&cpu->ring, take_record, cpu);
	uint64_t lost = __atomic_load_n(&cpu->shared->lost, __ATOMIC_ACQUIRE);

	tell_measurer(cpu);
	if (cpu->shared->has_woken)
		__atomic_store_n(&cpu->shared->has_woken, false, __ATOMIC_RELEASE);
	if (is_whole && lost == cpu->counted_lost)
		return;

	/* The CPU was added to the machine after the start. If this fails, the loss goes on. */
	if (!cpu->ring.size) {
		struct cpu_ring ring = plan_ring(cpu);

		create_rings(cpu->source, &ring, 1);
	}
	count_loss(cpu, lost - cpu->counted_lost);
	/* No record has shown the end of this loss. */
	if (!is_whole || (uint16_t)lost != cpu->marked_lost ||
	    lost - cpu->counted_lost > UINT16_MAX)
		mark_loss(cpu, clock_ns(NOISE_CLOCK));
	cpu->counted_lost = lost;
	cpu->marked_lost = lost;
}

/*
 * The kernel does not say on which CPU it skipped a program, so each target must allow for a missed
 * event. A missed name leaves every CPU's history whole, and costs at most a stack.
 */
static void check_misses(struct bpf_source *source, bool is_thorough)
{
	const struct trace_request *request = &source->request;
	struct object_misses misses = object_take_misses(source->object, is_thorough);
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	if (misses.names && request->stacks)
		stack_table_count_skipped(request->stacks, misses.names);
	if (misses.events)
		FOR_EACH(target, request->targets->list, request->targets->count) {
			struct bpf_cpu *cpu = &source->cpus[target->cpu];

			count_loss(cpu, misses.events);
			cpu->last_ns = MIN(cpu->last_ns, source->misses_checked_ns);
			mark_loss(cpu, now_ns);
		}
	source->misses_checked_ns = now_ns;
	if (is_thorough)
		source->thorough_check_ns = now_ns + THOROUGH_CHECK_NS;
}

/* It needs no limit, as it reads each ring only up to where the kernel was when it began. */
static void bpf_source_drain(struct trace_source *base,
			     UNUSED const struct trace_drain_limit *limit)
{
	struct bpf_source *source = (struct bpf_source *)base;
	struct epoll_event seen[64];

	/* Clear the wake-ups first, so that a ring that fills from here on wakes us again. */
	if (source->epoll_fd >= 0)
		while (epoll_wait(source->epoll_fd, seen, ARRAY_SIZE(seen), 0) == ARRAY_SIZE(seen))
			continue;
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		ring_reader_snapshot(&cpu->ring);
	/* These come after the snapshots, so that they cover every record that is read below. */
	timebase_update(&source->timebase, timebase_sample(&source->timebase));
	ring_reader_snapshot(&source->cgroup_paths);
	ring_reader_drain(&source->cgroup_paths, take_cgroup, &source->decoder);
	capture_drain(&source->capture);
	FOR_EACH(cpu, source->cpus, source->cpu_count)
		drain_cpu(cpu);
	check_misses(source, source->timebase.latest.noise_ns >= source->thorough_check_ns);
}

/* The programs on tracepoints go on by themselves. Only a target's own history has a break. */
static struct cpuset bpf_source_follow_hotplug(struct trace_source *base)
{
	struct bpf_source *source = (struct bpf_source *)base;
	struct cpuset changed = { 0 };

	FOR_EACH(cpu, source->cpus, source->cpu_count) {
		int number = cpu->decoder.number;

		if (!trace_source_has_cpu_changed(&source->request, number, &cpu->generation))
			continue;
		cpuset_add(&changed, number);
		if (!cpu->target)
			continue;
		bpf_source_drain(base, NULL);

		int rc = cpu->generation ? 0 : -ENODEV;
		if (rc == 0 && wants_faults(cpu))
			rc = fault_events_open(&cpu->faults, source->object, number);
		if (rc == -ENODEV)
			cpu->generation = 0; /* to try again; see host_cpu_generation */
		mark_loss(cpu, clock_ns(NOISE_CLOCK));
		if (rc == 0)
			object_interrupt(source->object, number);
		else
			emit(cpu, TRACE_LOST_BEGIN, cpu->last_ns);
	}
	return changed;
}

/* The programs stay attached, as detaching them takes time that the report should not wait for. */
static void bpf_source_stop(struct trace_source *base)
{
	struct bpf_source *source = (struct bpf_source *)base;

	switch_off(source);
	source->thorough_check_ns = 0;
	bpf_source_drain(base, NULL);
}

static void bpf_source_close(struct trace_source *base)
{
	source_free((struct bpf_source *)base);
}

const struct trace_source_ops bpf_source_ops = {
	.name = "bpf",
	.supplies = TRACE_WANT_ENTRIES | TRACE_WANT_EXITS | TRACE_WANT_DETAILS |
		    TRACE_WANT_THREADS | TRACE_WANT_FAULTS | TRACE_WANT_TIMERS,
	.open = bpf_source_open,
	.check = bpf_source_check,
	.wake_fd = bpf_source_wake_fd,
	.drain = bpf_source_drain,
	.follow_hotplug = bpf_source_follow_hotplug,
	.stop = bpf_source_stop,
	.close = bpf_source_close,
};
