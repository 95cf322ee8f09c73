/* A CPU's share of its last-level cache and of memory bandwidth, beside its neighbours'. */

#include "base/duration.h"
#include "contention/internal.h"
#include "rdt/resctrl.h"

/*
 * Monitor groups are scarce. With more CPUs than this, or than there are bandwidth counters for,
 * those that are only neighbours share one.
 */
#define SINGLE_LIMIT 64
#define SETUP_PATIENCE_NS (500 * NS_PER_MS)
#define PATIENCE_NS (200 * NS_PER_MS)
#define LIVE_PATIENCE_NS (20 * NS_PER_MS)

static void ignore(void *context, const char *text, bool has_cleared)
{
	(void)context, (void)text, (void)has_cleared;
}

static struct cpuset cache_of(const struct contention *all, int cpu)
{
	struct cpuset cache = cpuset_of(cpu);

	CPUSET_FOR_EACH(other, &all->machine.topology.cpus)
		if (all->domains[other] == all->domains[cpu])
			cpuset_add(&cache, other);
	return cache;
}

static int add_group(struct contention *all, const struct cpuset *cpus, struct error *err)
{
	AUTO_BUF struct buf list = { 0 };

	cpuset_format(cpus, &list);
	return rdt_plan_add_cores(&all->plan, &all->machine.host, buf_str(&list), err);
}

static int plan_groups(struct contention *all, struct error *err)
{
	size_t room = resctrl_bandwidth_groups(&(struct resctrl){ .root = all->request.root });
	struct cpuset rest = { 0 };
	bool has_room = true;
	int rc = 0;

	CPUSET_FOR_EACH(cpu, &all->cpus) {
		struct cpuset cache = cache_of(all, cpu);

		rest = cpuset_union(&rest, &cache);
		has_room &= (size_t)cpuset_count(&cache) <= room;
	}

	struct cpuset singles = has_room && cpuset_count(&rest) <= SINGLE_LIMIT ? rest : all->cpus;
	rest = cpuset_minus(&rest, &singles);
	CPUSET_FOR_EACH(cpu, &singles) {
		struct cpuset one = cpuset_of(cpu);

		rc = rc ?: add_group(all, &one, err);
	}
	while (rc == 0 && !cpuset_is_empty(&rest)) {
		struct cpuset cache = cache_of(all, cpuset_next(&rest, 0));

		cache = cpuset_common(&cache, &rest);
		rest = cpuset_minus(&rest, &cache);
		rc = add_group(all, &cache, err);
	}
	return rc;
}

/* A live screen does not wait for a slow reading. A run's one reading is worth it, unless it hangs.
 */
static const struct rdt *take_reading(struct contention *all, uint64_t patience_ns)
{
	const struct rdt *rdt;

	rdt_reader_ask(all->reader);
	do
		rdt = rdt_reader_await(all->reader, patience_ns);
	while (!rdt && !all->request.interval_ns && rdt_reader_has_moved(all->reader));
	return rdt;
}

int contention_open_cache(struct contention *all)
{
	struct error *missing = &all->missing[CONTENTION_CACHE];

	if (!(all->domains = calloc(all->machine.topology.cpu_limit + 1, sizeof(int))))
		return -ENOMEM;
	CPUSET_FOR_EACH(cpu, &all->machine.topology.cpus)
		all->domains[cpu] =
			resctrl_domain_of(&(struct resctrl){ .root = all->request.root }, cpu);
	all->notices.say = ignore;
	all->rdt_request = (struct rdt_request){ all->request.root, &all->plan, &all->quiet,
						 all->request.interval_ns ?: NS_PER_S,
						 .notices = &all->notices };

	int rc = plan_groups(all, missing)
			 ?: rdt_reader_open(&all->reader, &all->rdt_request, missing);
	if (rc < 0)
		return rc == -ENOMEM ? rc : 0;
	/* The first reading makes the groups. */
	take_reading(all, SETUP_PATIENCE_NS);
	return 0;
}

static struct result_optional_double known_of(const struct rdt_value *value)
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
static bool is_ours(const struct noise_result *result, const struct rdt_spec *spec)
{
	const struct noise_cpu *cpu = noise_result_cpu(result, cpuset_next(&spec->cpus, 0));

	return result->workload.pid && cpu && cpu->passive.busy_ns > result->duration_ns / 10;
}

static void take_cpu(const struct contention *all, const struct rdt *rdt,
		     const struct noise_result *result, struct noise_cpu *cpu)
{
	struct noise_contention *out = &cpu->contention;
	struct cpuset cache = cache_of(all, cpu->cpu);
	double most = 0;

	out->neighbours_llc_bytes = out->neighbours_memory_bytes_per_s = OPTIONAL_DOUBLE(0);
	FOR_EACH(spec, all->plan.specs, all->plan.count) {
		const struct rdt_value *values = rdt_values(rdt, spec - all->plan.specs);
		struct result_optional_double bytes = known_of(&values[RDT_OCCUPANCY]);
		struct result_optional_double rate = known_of(bandwidth_of(values));

		if (cpuset_has(&spec->cpus, cpu->cpu)) {
			out->llc_bytes = bytes;
			out->memory_bytes_per_s = rate;
		} else if (cpuset_overlaps(&spec->cpus, &cache) && !is_ours(result, spec)) {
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
static const char *find_fault(const struct contention *all, const struct rdt *rdt)
{
	if (rdt_refusal(rdt))
		return rdt_refusal(rdt);
	if (rdt_doubt(rdt))
		return rdt_doubt(rdt);
	for (size_t i = 0; i < all->plan.count; i++) {
		const struct rdt_value *values = rdt_values(rdt, i);

		if (values[RDT_OCCUPANCY].absent)
			return values[RDT_OCCUPANCY].absent;
		if (bandwidth_of(values)->absent && !bandwidth_of(values)->is_no_fault)
			return values[RDT_TOTAL].absent;
	}
	return "";
}

void contention_read_cache(struct contention *all, const struct noise_result *result)
{
	struct error *missing = &all->missing[CONTENTION_CACHE];

	if (!all->reader)
		return;

	const struct rdt *rdt =
		take_reading(all, all->request.interval_ns ? LIVE_PATIENCE_NS : PATIENCE_NS);
	STR_COPY(missing->text, rdt ? find_fault(all, rdt) : RDT_STALLED);
	if (!result || !rdt || rdt_doubt(rdt))
		return;
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (cpuset_has(&all->cpus, cpu->cpu))
			take_cpu(all, rdt, result, cpu);
}
