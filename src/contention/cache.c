/* Measures a CPU's last-level cache occupancy and memory bandwidth, and its neighbours'. */

#include <limits.h>

#include "base/duration.h"
#include "base/thread.h"
#include "contention/internal.h"
#include "rdt/reader.h"
#include "rdt/resctrl.h"

/*
 * Monitor groups are scarce. With more CPUs than this, or than there are bandwidth counters for,
 * the neighbours in each cache share one group.
 */
#define SINGLE_CPU_GROUP_LIMIT 64
#define SETUP_TIMEOUT_NS (500 * NS_PER_MS)
#define READ_TIMEOUT_NS (200 * NS_PER_MS)
#define LIVE_TIMEOUT_NS (20 * NS_PER_MS)
#define CLOSE_TIMEOUT_NS (2 * NS_PER_S)
#define CLOSE_RETRY_NS (100 * NS_PER_MS)

/*
 * The resctrl reader, and everything that its thread uses. A reading can hang in the kernel, so
 * this may have to outlive the run, and must point to nothing outside itself.
 */
struct contention_monitor {
	struct rdt_reader *reader;
	struct rdt_plan plan;
	struct notices notices;
	struct cpuset quiet;
	char root[PATH_MAX];
};

/* The reader must be closed, or never have been opened. */
static void monitor_free(struct contention_monitor *monitor)
{
	rdt_plan_free(&monitor->plan);
	notices_free(&monitor->notices);
	free(monitor);
}
DEFINE_AUTO(struct contention_monitor *, monitor_free)

/* The reasons that matter here are taken from the values; see find_fault. */
static void ignore_notice(UNUSED void *context, UNUSED const char *text, UNUSED bool has_cleared)
{
}

static struct cpuset cpus_sharing_cache(const struct contention *contention, int cpu)
{
	struct cpuset cache = cpuset_of(cpu);

	CPUSET_FOR_EACH(other, &contention->machine.topology.cpus)
		if (contention->domains[other] == contention->domains[cpu])
			cpuset_add(&cache, other);
	return cache;
}

static int add_group(const struct contention *contention, struct rdt_plan *plan,
		     const struct cpuset *cpus, struct error *err)
{
	AUTO_BUF struct buf list = { 0 };

	cpuset_format(cpus, &list);
	return rdt_plan_add_cores(plan, &contention->machine.host, buf_str(&list), err);
}

static int plan_groups(const struct contention *contention, struct rdt_plan *plan,
		       struct error *err)
{
	size_t room =
		resctrl_bandwidth_groups(&(struct resctrl){ .root = contention->request.root });
	struct cpuset unplanned = { 0 };
	bool has_room = true;

	CPUSET_FOR_EACH(cpu, &contention->cpus) {
		struct cpuset cache = cpus_sharing_cache(contention, cpu);

		unplanned = cpuset_union(&unplanned, &cache);
		has_room &= (size_t)cpuset_count(&cache) <= room;
	}
	has_room &= cpuset_count(&unplanned) <= SINGLE_CPU_GROUP_LIMIT;

	struct cpuset singles = has_room ? unplanned : contention->cpus;
	CPUSET_FOR_EACH(cpu, &singles) {
		struct cpuset one = cpuset_of(cpu);
		int rc = add_group(contention, plan, &one, err);

		if (rc < 0)
			return rc;
	}
	unplanned = cpuset_minus(&unplanned, &singles);
	while (!cpuset_is_empty(&unplanned)) {
		struct cpuset cache = cpus_sharing_cache(contention, cpuset_next(&unplanned, 0));
		struct cpuset neighbours = cpuset_common(&cache, &unplanned);
		int rc = add_group(contention, plan, &neighbours, err);

		if (rc < 0)
			return rc;
		unplanned = cpuset_minus(&unplanned, &neighbours);
	}
	return 0;
}

static int open_monitor(struct contention *contention, struct error *err)
{
	AUTO(monitor_free) struct contention_monitor *monitor = calloc(1, sizeof(*monitor));

	if (!monitor)
		return error_no_memory(err);
	STR_COPY(monitor->root, contention->request.root);
	monitor->quiet = contention->quiet;
	monitor->notices.log_notice = ignore_notice;

	int rc = plan_groups(contention, &monitor->plan, err);
	if (rc < 0)
		return rc;

	struct rdt_request request = {
		.root = monitor->root,
		.plan = &monitor->plan,
		.quiet = &monitor->quiet,
		.interval_ns = contention->request.interval_ns ?: NS_PER_S,
		.notices = &monitor->notices,
	};
	rc = rdt_reader_open(&monitor->reader, &request, err);
	if (rc < 0)
		return rc;
	contention->monitor = MOVE(monitor);
	return 0;
}

/*
 * Returns NULL if the reading has not ended in time. The live screen never waits longer than the
 * timeout. A run has only one reading, so it waits for as long as the reader makes progress.
 */
static const struct rdt *take_reading(const struct contention *contention, uint64_t timeout_ns)
{
	struct rdt_reader *reader = contention->monitor->reader;

	rdt_reader_ask(reader);
	for (;;) {
		const struct rdt *rdt = rdt_reader_await(reader, timeout_ns);

		if (rdt || contention->request.interval_ns || !rdt_reader_has_moved(reader))
			return rdt;
	}
}

int contention_open_cache(struct contention *contention)
{
	const struct topology *topology = &contention->machine.topology;
	const struct resctrl resctrl = { .root = contention->request.root };

	contention->domains = calloc(topology->cpu_limit + 1, sizeof(*contention->domains));
	if (!contention->domains)
		return -ENOMEM;
	CPUSET_FOR_EACH(cpu, &topology->cpus)
		contention->domains[cpu] = resctrl_domain_of(&resctrl, cpu);

	int rc = open_monitor(contention, &contention->missing[CONTENTION_CACHE]);
	if (rc < 0)
		return rc == -ENOMEM ? rc : 0;
	/* The first reading makes the groups. */
	take_reading(contention, SETUP_TIMEOUT_NS);
	return 0;
}

static void *close_after_stall(void *context)
{
	struct contention_monitor *monitor = context;

	while (!rdt_reader_close(monitor->reader, 0))
		sleep_ns(CLOSE_RETRY_NS);
	monitor_free(monitor);
	return NULL;
}

void contention_close_cache(struct contention *contention)
{
	struct contention_monitor *monitor = MOVE(contention->monitor);
	struct thread closer = { 0 };
	struct error ignored;

	free(MOVE(contention->domains));
	if (!monitor)
		return;
	if (rdt_reader_close(monitor->reader, CLOSE_TIMEOUT_NS)) {
		monitor_free(monitor);
		return;
	}
	/* If no thread can be started, the monitor has to stay: the reader still uses it. */
	if (thread_start(&closer, "rdt-close", close_after_stall, monitor, &ignored) == 0)
		pthread_detach(closer.id);
}

static struct result_optional_double optional_of(const struct rdt_value *value)
{
	return value->absent ? (struct result_optional_double){ 0 } : OPTIONAL_DOUBLE(value->value);
}

static const struct rdt_value *bandwidth_of(const struct rdt_value *values)
{
	return values[RDT_TOTAL].absent ? &values[RDT_LOCAL] : &values[RDT_TOTAL];
}

static void add_to(struct result_optional_double *sum, struct result_optional_double part)
{
	*sum = (struct result_optional_double){ sum->value + part.value,
						sum->is_known && part.is_known };
}

/* The watched process is not its own neighbour, so the CPUs that it has used do not count. */
static bool is_workload(const struct noise_result *result, const struct rdt_spec *spec)
{
	const struct noise_cpu *cpu = noise_result_cpu(result, cpuset_next(&spec->cpus, 0));

	return noise_workload_is_named(&result->workload) && cpu &&
	       cpu->passive.busy_ns > result->duration_ns / 10;
}

static void fill_cpu(const struct contention *contention, const struct rdt *rdt,
		     const struct noise_result *result, struct noise_cpu *cpu)
{
	struct noise_contention *out = &cpu->contention;
	struct cpuset cache = cpus_sharing_cache(contention, cpu->cpu);
	double top_rate = 0;

	out->neighbours_llc_bytes = out->neighbours_memory_bytes_per_s = OPTIONAL_DOUBLE(0);
	FOR_EACH(spec, contention->monitor->plan.specs, contention->monitor->plan.count) {
		const struct rdt_value *values =
			rdt_values(rdt, spec - contention->monitor->plan.specs);
		struct result_optional_double bytes = optional_of(&values[RDT_OCCUPANCY]);
		struct result_optional_double rate = optional_of(bandwidth_of(values));

		if (cpuset_has(&spec->cpus, cpu->cpu)) {
			out->llc_bytes = bytes;
			out->memory_bytes_per_s = rate;
		} else if (cpuset_overlaps(&spec->cpus, &cache) && !is_workload(result, spec)) {
			add_to(&out->neighbours_llc_bytes, bytes);
			add_to(&out->neighbours_memory_bytes_per_s, rate);
			if (rate.value > top_rate)
				out->top_neighbour = (struct result_optional_double){
					cpuset_next(&spec->cpus, 0), cpuset_count(&spec->cpus) == 1
				};
			top_rate = MAX(top_rate, rate.value);
		}
	}
	out->neighbours_llc_bytes.is_known &= out->llc_bytes.is_known;
	out->neighbours_memory_bytes_per_s.is_known &= out->memory_bytes_per_s.is_known;
}

/* Returns "" if there is none. The neighbours' sums need every group, so any group's fault counts.
 */
static const char *find_fault(const struct contention *contention, const struct rdt *rdt)
{
	if (rdt_refusal(rdt))
		return rdt_refusal(rdt);
	if (rdt_doubt(rdt))
		return rdt_doubt(rdt);
	for (size_t i = 0; i < contention->monitor->plan.count; i++) {
		const struct rdt_value *values = rdt_values(rdt, i);

		if (values[RDT_OCCUPANCY].absent)
			return values[RDT_OCCUPANCY].absent;
		if (bandwidth_of(values)->absent && !bandwidth_of(values)->is_no_fault)
			return values[RDT_TOTAL].absent;
	}
	return "";
}

void contention_read_cache(struct contention *contention, struct noise_result *result)
{
	if (!contention->monitor)
		return;

	const struct rdt *rdt = take_reading(
		contention, contention->request.interval_ns ? LIVE_TIMEOUT_NS : READ_TIMEOUT_NS);
	STR_COPY(contention->missing[CONTENTION_CACHE].text,
		 rdt ? find_fault(contention, rdt) : RDT_STALLED);
	if (!rdt || rdt_doubt(rdt))
		return;
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (cpuset_has(&contention->cpus, cpu->cpu))
			fill_cpu(contention, rdt, result, cpu);
}
