/* A CPU's share of its last-level cache and of memory bandwidth, beside its neighbours'. */

#include "base/duration.h"
#include "contention/internal.h"
#include "rdt/resctrl.h"

/*
 * Monitor groups are scarce. With more CPUs than this, or than there are bandwidth counters for,
 * those that are only neighbours share one.
 */
#define SINGLE_LIMIT 64
#define SETUP_TIMEOUT_NS (500 * NS_PER_MS)
#define READ_TIMEOUT_NS (200 * NS_PER_MS)
#define LIVE_TIMEOUT_NS (20 * NS_PER_MS)

static void ignore_notice(void *context, const char *text, bool has_cleared)
{
	(void)context, (void)text, (void)has_cleared;
}

static struct cpuset cpus_sharing_cache(const struct contention *contention, int cpu)
{
	struct cpuset cache = cpuset_of(cpu);

	CPUSET_FOR_EACH(other, &contention->machine.topology.cpus)
		if (contention->domains[other] == contention->domains[cpu])
			cpuset_add(&cache, other);
	return cache;
}

static int add_group(struct contention *contention, const struct cpuset *cpus, struct error *err)
{
	AUTO_BUF struct buf list = { 0 };

	cpuset_format(cpus, &list);
	return rdt_plan_add_cores(&contention->plan, &contention->machine.host, buf_str(&list),
				  err);
}

static int plan_groups(struct contention *contention, struct error *err)
{
	size_t room =
		resctrl_bandwidth_groups(&(struct resctrl){ .root = contention->request.root });
	struct cpuset rest = { 0 };
	bool has_room = true;
	int rc = 0;

	CPUSET_FOR_EACH(cpu, &contention->cpus) {
		struct cpuset cache = cpus_sharing_cache(contention, cpu);

		rest = cpuset_union(&rest, &cache);
		has_room &= (size_t)cpuset_count(&cache) <= room;
	}

	struct cpuset singles =
		has_room && cpuset_count(&rest) <= SINGLE_LIMIT ? rest : contention->cpus;
	rest = cpuset_minus(&rest, &singles);
	CPUSET_FOR_EACH(cpu, &singles) {
		struct cpuset one = cpuset_of(cpu);

		rc = rc ?: add_group(contention, &one, err);
	}
	while (rc == 0 && !cpuset_is_empty(&rest)) {
		struct cpuset cache = cpus_sharing_cache(contention, cpuset_next(&rest, 0));

		cache = cpuset_common(&cache, &rest);
		rest = cpuset_minus(&rest, &cache);
		rc = add_group(contention, &cache, err);
	}
	return rc;
}

/* A live screen does not wait for a slow reading. A run's one reading is worth it, unless it hangs.
 */
static const struct rdt *take_reading(struct contention *contention, uint64_t timeout_ns)
{
	const struct rdt *rdt;

	rdt_reader_ask(contention->reader);
	do
		rdt = rdt_reader_await(contention->reader, timeout_ns);
	while (!rdt && !contention->request.interval_ns &&
	       rdt_reader_has_moved(contention->reader));
	return rdt;
}

int contention_open_cache(struct contention *contention)
{
	struct error *missing = &contention->missing[CONTENTION_CACHE];

	if (!(contention->domains =
		      calloc(contention->machine.topology.cpu_limit + 1, sizeof(int))))
		return -ENOMEM;
	CPUSET_FOR_EACH(cpu, &contention->machine.topology.cpus)
		contention->domains[cpu] = resctrl_domain_of(
			&(struct resctrl){ .root = contention->request.root }, cpu);
	contention->notices.say = ignore_notice;
	contention->rdt_request = (struct rdt_request){ contention->request.root, &contention->plan,
							&contention->quiet,
							contention->request.interval_ns ?: NS_PER_S,
							.notices = &contention->notices };

	int rc = plan_groups(contention, missing)
			 ?: rdt_reader_open(&contention->reader, &contention->rdt_request, missing);
	if (rc < 0)
		return rc == -ENOMEM ? rc : 0;
	/* The first reading makes the groups. */
	take_reading(contention, SETUP_TIMEOUT_NS);
	return 0;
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

/* The watched process is not its own neighbour. */
static bool is_workload(const struct noise_result *result, const struct rdt_spec *spec)
{
	const struct noise_cpu *cpu = noise_result_cpu(result, cpuset_next(&spec->cpus, 0));

	return result->workload.pid && cpu && cpu->passive.busy_ns > result->duration_ns / 10;
}

static void fill_cpu(const struct contention *contention, const struct rdt *rdt,
		     const struct noise_result *result, struct noise_cpu *cpu)
{
	struct noise_contention *out = &cpu->contention;
	struct cpuset cache = cpus_sharing_cache(contention, cpu->cpu);
	double most = 0;

	out->neighbours_llc_bytes = out->neighbours_memory_bytes_per_s = OPTIONAL_DOUBLE(0);
	FOR_EACH(spec, contention->plan.specs, contention->plan.count) {
		const struct rdt_value *values = rdt_values(rdt, spec - contention->plan.specs);
		struct result_optional_double bytes = optional_of(&values[RDT_OCCUPANCY]);
		struct result_optional_double rate = optional_of(bandwidth_of(values));

		if (cpuset_has(&spec->cpus, cpu->cpu)) {
			out->llc_bytes = bytes;
			out->memory_bytes_per_s = rate;
		} else if (cpuset_overlaps(&spec->cpus, &cache) && !is_workload(result, spec)) {
			add_to(&out->neighbours_llc_bytes, bytes);
			add_to(&out->neighbours_memory_bytes_per_s, rate);
			if (rate.value > most)
				out->top_neighbour = (struct result_optional_double){
					cpuset_next(&spec->cpus, 0), cpuset_count(&spec->cpus) == 1
				};
			most = MAX(most, rate.value);
		}
	}
	out->neighbours_llc_bytes.is_known &= out->llc_bytes.is_known;
	out->neighbours_memory_bytes_per_s.is_known &= out->memory_bytes_per_s.is_known;
}

/* The neighbours' sums need every group, so any group's fault counts. */
static const char *find_fault(const struct contention *contention, const struct rdt *rdt)
{
	if (rdt_refusal(rdt))
		return rdt_refusal(rdt);
	if (rdt_doubt(rdt))
		return rdt_doubt(rdt);
	for (size_t i = 0; i < contention->plan.count; i++) {
		const struct rdt_value *values = rdt_values(rdt, i);

		if (values[RDT_OCCUPANCY].absent)
			return values[RDT_OCCUPANCY].absent;
		if (bandwidth_of(values)->absent && !bandwidth_of(values)->is_no_fault)
			return values[RDT_TOTAL].absent;
	}
	return "";
}

void contention_read_cache(struct contention *contention, const struct noise_result *result)
{
	struct error *missing = &contention->missing[CONTENTION_CACHE];

	if (!contention->reader)
		return;

	const struct rdt *rdt = take_reading(
		contention, contention->request.interval_ns ? LIVE_TIMEOUT_NS : READ_TIMEOUT_NS);
	STR_COPY(missing->text, rdt ? find_fault(contention, rdt) : RDT_STALLED);
	if (!result || !rdt || rdt_doubt(rdt))
		return;
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (cpuset_has(&contention->cpus, cpu->cpu))
			fill_cpu(contention, rdt, result, cpu);
}
