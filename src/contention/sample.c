#include "base/duration.h"
#include "base/kfile.h"
#include "contention/internal.h"

#define CLOSE_TIMEOUT_NS (2 * NS_PER_S)
/* /proc/stat moves in steps of 10 ms. */
#define SIBLING_LEAST_NS (100 * NS_PER_MS)

const char *const contention_source_names[CONTENTION_SOURCES] = { "counters",	    "frequency",
								  "thermal limits", "power",
								  "SMT sibling",    "cache" };

/* Counts since boot; -1 where the file is missing. */
struct throttle_counts {
	int64_t core, package, core_ms, package_ms, core_power, package_power;
};

static struct throttle_counts read_throttle_counts(const char *root, int cpu)
{
	struct throttle_counts throttle_counts;
	const struct {
		const char *file;
		int64_t *place;
	} files[] = {
		{ "core_throttle_count", &throttle_counts.core },
		{ "package_throttle_count", &throttle_counts.package },
		{ "core_throttle_total_time_ms", &throttle_counts.core_ms },
		{ "package_throttle_total_time_ms", &throttle_counts.package_ms },
		{ "core_power_limit_count", &throttle_counts.core_power },
		{ "package_power_limit_count", &throttle_counts.package_power },
	};

	FOR_EACH(file, files, ARRAY_SIZE(files))
		if (kfile_number(root, file->place,
				 "/sys/devices/system/cpu/cpu%d/thermal_throttle/%s", cpu,
				 file->file) < 0)
			*file->place = -1;
	return throttle_counts;
}

/* One event may count for both the core and its package. */
static struct result_optional_double larger_rise(const int64_t core[2], const int64_t package[2],
						 double scale)
{
	int64_t rise = MAX(core[0] < 0 ? -1 : core[1] - core[0],
			   package[0] < 0 ? -1 : package[1] - package[0]);

	return (struct result_optional_double){ (double)MAX(rise, 0) * scale, rise >= 0 };
}

#define RISE(core, package, scale)                                                                \
	larger_rise((int64_t[]){ then.core, now.core }, (int64_t[]){ then.package, now.package }, \
		    scale)

static void read_thermal(struct contention *contention, const struct noise_result *result)
{
	bool has_any = false;

	CPUSET_FOR_EACH(number, &contention->cpus) {
		struct throttle_counts then = contention->throttle_counts[number],
				       now = read_throttle_counts(contention->request.root, number);
		struct noise_cpu *cpu = result ? noise_result_cpu(result, number) : NULL;

		contention->throttle_counts[number] = now;
		has_any |= now.core >= 0 || now.package >= 0;
		if (!cpu)
			continue;
		cpu->contention.thermal_throttles = RISE(core, package, 1);
		cpu->contention.thermal_throttle_ns = RISE(core_ms, package_ms, NS_PER_MS);
		cpu->contention.power_throttles = RISE(core_power, package_power, 1);
	}
	STR_COPY(contention->missing[CONTENTION_THERMAL].text,
		 has_any ? "" : "only Intel CPUs count them, on bare metal");
}

static void read_siblings(struct contention *contention, const struct noise_result *result)
{
	const struct topology *topology = &contention->machine.topology;
	AUTO_CPUTIMES struct cputimes before = contention->times;
	char *missing = contention->missing[CONTENTION_SIBLING].text;

	contention->times = (struct cputimes){ 0 };
	cputimes_read(contention->request.root, &contention->times);
	*missing = '\0';
	FOR_EACH(cpu, result ? result->cpus : NULL, result->cpu_count) {
		struct cpuset core = topology_cpus_of(
			topology, LEVEL_CORE, topology_object_of(topology, LEVEL_CORE, cpu->cpu));
		struct result_optional_double *busy = &cpu->contention.sibling_busy;

		core = cpuset_minus(&core, &contention->request.probed);
		cpuset_remove(&core, cpu->cpu);
		CPUSET_FOR_EACH(sibling, &core) {
			const struct cputime *then = cputimes_find(&before, sibling);
			const struct cputime *now = cputimes_find(&contention->times, sibling);

			if (!then || !now || contention->span_ns < SIBLING_LEAST_NS ||
			    now->busy_ns + now->idle_ns == then->busy_ns + then->idle_ns) {
				error_format(&contention->missing[CONTENTION_SIBLING], "%s",
					     contention->span_ns < SIBLING_LEAST_NS
						     ? "the run was too short to tell its load"
						     : "/proc/stat does not show its load");
				continue;
			}

			uint64_t steal_ns;
			cputime_steal_between(then, now, contention->span_ns, &steal_ns);

			/* Idle time is exact where busy time is sampled by the tick. */
			uint64_t free_ns =
				now->idle_ns - MIN(now->idle_ns, then->idle_ns) + steal_ns;
			*busy = OPTIONAL_DOUBLE(MAX(
				busy->value, 1 - (double)free_ns / (double)contention->span_ns));
		}
	}
}

static bool is_package(const struct energy_zone *zone)
{
	return !zone->sub_name[0] && zone->socket >= 0;
}

static bool would_interrupt_quiet_cpu(const struct contention *contention,
				      const struct energy_zone *zone)
{
	return cpuset_has(&contention->quiet, zone->cpu);
}

static bool zone_has_cpu(const struct contention *contention, const struct energy_zone *zone,
			 int cpu)
{
	const struct topology *topology = &contention->machine.topology;
	int socket = topology_object_of(topology, LEVEL_SOCKET, cpu);

	return socket >= 0 && topology->levels[LEVEL_SOCKET].ids[socket] == zone->socket;
}

/* A package of several dies has a zone for each. */
static void add_zone(struct noise_contention *sums, double watts, int64_t limit_uw)
{
	bool is_first = !sums->package_watts.is_known;

	sums->package_watts = OPTIONAL_DOUBLE(sums->package_watts.value + watts);
	sums->package_limit_watts.is_known =
		limit_uw > 0 && (is_first || sums->package_limit_watts.is_known);
	sums->package_limit_watts.value += (double)limit_uw / 1e6;
}

static void read_power(struct contention *contention, const struct noise_result *result)
{
	struct error *missing = &contention->missing[CONTENTION_POWER];
	struct cpuset incomplete = { 0 };
	bool has_any = false;

	STR_COPY(missing->text, ENERGY_MISSING);
	FOR_EACH(zone, contention->zones.zones, contention->zones.count) {
		int64_t limit_uw = 0;
		double watts = 0;

		if (!is_package(zone))
			continue;
		if (!would_interrupt_quiet_cpu(contention, zone)) {
			zone_open(zone, contention->request.root, true);
			zone_read(zone);
		}

		bool is_known = zone_take_watts(zone, &watts);
		has_any |= is_known;
		if (!is_known)
			STR_COPY(missing->text, would_interrupt_quiet_cpu(contention, zone)
							? "reading it would interrupt a quiet CPU"
							: zone->problem.text);
		if (is_known && zone->folder[0] && !contention->request.interval_ns)
			kfile_number(contention->request.root, &limit_uw,
				     "%s/constraint_0_power_limit_uw", zone->folder);
		FOR_EACH(cpu, result ? result->cpus : NULL, result->cpu_count)
			if (zone_has_cpu(contention, zone, cpu->cpu) && is_known)
				add_zone(&cpu->contention, watts, limit_uw);
			else if (zone_has_cpu(contention, zone, cpu->cpu))
				cpuset_add(&incomplete, cpu->cpu);
	}
	CPUSET_FOR_EACH(number, &incomplete) {
		struct noise_contention *sums = &noise_result_cpu(result, number)->contention;

		sums->package_watts = sums->package_limit_watts =
			(struct result_optional_double){ 0 };
	}
	if (has_any)
		missing->text[0] = '\0';
}

int contention_open(struct contention **out, const struct contention_request *request,
		    struct error *err)
{
	struct contention *contention = *out = calloc(1, sizeof(*contention));

	if (!contention)
		return error_no_memory(err);
	contention->request = *request;
	contention->cpus = cpuset_union(&request->watched, &request->probed);

	int rc = machine_read(&contention->machine, request->root, NULL, err);
	if (rc < 0) {
		FOR_EACH(missing, contention->missing, CONTENTION_SOURCES)
			*missing = *err;
		return rc == -ENOMEM ? rc : 0;
	}
	if (request->interval_ns)
		contention->quiet = cpuset_union(&contention->machine.host.quiet, &request->quiet);
	host_choose_quiet(&contention->machine.host, &contention->quiet);
	contention->cpus = cpuset_common(&contention->cpus, &contention->machine.topology.cpus);
	contention->throttle_counts = calloc(contention->machine.topology.cpu_limit + 1,
					     sizeof(*contention->throttle_counts));
	if (!contention->throttle_counts ||
	    zones_find(&contention->zones, &contention->machine, err) < 0 ||
	    contention_open_pmu(contention) < 0 || contention_open_cache(contention) < 0)
		return error_no_memory(err);
	return 0;
}

void contention_read(struct contention *contention, const struct noise_result *result)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (!contention->throttle_counts)
		return;
	FOR_EACH(cpu, result ? result->cpus : NULL, result->cpu_count)
		cpu->contention = (struct noise_contention){ 0 };
	/* The cache's reading may keep us waiting, so it lies outside the others'. */
	if (!result) {
		contention_read_cache(contention, NULL);
		now_ns = clock_ns(CLOCK_MONOTONIC);
	}
	contention->span_ns = now_ns - contention->read_ns;
	contention->read_ns = now_ns;
	contention->energy_due_ns = now_ns + ENERGY_UPKEEP_NS;
	read_siblings(contention, result);
	read_thermal(contention, result);
	read_power(contention, result);
	contention_read_pmu(contention, result);
	if (result)
		contention_read_cache(contention, result);
}

void contention_begin(struct contention *contention)
{
	if (contention)
		contention_read(contention, NULL);
}

void contention_keep_up(struct contention *contention)
{
	if (!contention || !contention->energy_due_ns ||
	    clock_ns(CLOCK_MONOTONIC) < contention->energy_due_ns)
		return;
	contention->energy_due_ns += ENERGY_UPKEEP_NS;
	FOR_EACH(zone, contention->zones.zones, contention->zones.count)
		if (zone->fd >= 0 && !cpuset_has(&contention->cpus, zone->cpu))
			zone_read(zone);
}

const char *contention_missing(const struct contention *contention, enum contention_source source)
{
	return contention->missing[source].text[0] ? contention->missing[source].text : NULL;
}

void contention_close(struct contention *contention)
{
	if (!contention)
		return;
	counting_close(contention->counting);
	/* A thread that hangs still uses the rest. */
	if (!rdt_reader_close(contention->reader, CLOSE_TIMEOUT_NS))
		return;
	rdt_plan_free(&contention->plan);
	notices_free(&contention->notices);
	events_free(&contention->events);
	zones_free(&contention->zones);
	cputimes_free(&contention->times);
	machine_free(&contention->machine);
	free(contention->event_cpus);
	free(contention->domains);
	free(contention->throttle_counts);
	free(contention);
}
