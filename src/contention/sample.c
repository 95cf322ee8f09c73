#include "base/duration.h"
#include "base/kfile.h"
#include "contention/internal.h"

#define CLOSE_PATIENCE_NS (2 * NS_PER_S)
/* /proc/stat moves in steps of 10 ms. */
#define SIBLING_LEAST_NS (100 * NS_PER_MS)

const char *const contention_source_names[CONTENTION_SOURCES] = { "counters",	    "frequency",
								  "thermal limits", "power",
								  "SMT sibling",    "cache" };

/* Counts since boot; -1 where the file is missing. */
struct heat {
	int64_t core, package, core_ms, package_ms, core_power, package_power;
};

static struct heat read_heat(const char *root, int cpu)
{
	struct heat heat;
	const struct {
		const char *file;
		int64_t *place;
	} files[] = {
		{ "core_throttle_count", &heat.core },
		{ "package_throttle_count", &heat.package },
		{ "core_throttle_total_time_ms", &heat.core_ms },
		{ "package_throttle_total_time_ms", &heat.package_ms },
		{ "core_power_limit_count", &heat.core_power },
		{ "package_power_limit_count", &heat.package_power },
	};

	FOR_EACH(file, files, ARRAY_SIZE(files))
		if (kfile_number(root, file->place,
				 "/sys/devices/system/cpu/cpu%d/thermal_throttle/%s", cpu,
				 file->file) < 0)
			*file->place = -1;
	return heat;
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

static void read_thermal(struct contention *all, const struct noise_result *result)
{
	bool has_any = false;

	CPUSET_FOR_EACH(number, &all->cpus) {
		struct heat then = all->heat[number], now = read_heat(all->request.root, number);
		struct noise_cpu *cpu = result ? noise_result_cpu(result, number) : NULL;

		all->heat[number] = now;
		has_any |= now.core >= 0 || now.package >= 0;
		if (!cpu)
			continue;
		cpu->contention.thermal_throttles = RISE(core, package, 1);
		cpu->contention.thermal_throttle_ns = RISE(core_ms, package_ms, NS_PER_MS);
		cpu->contention.power_throttles = RISE(core_power, package_power, 1);
	}
	STR_COPY(all->missing[CONTENTION_THERMAL].text,
		 has_any ? "" : "only Intel CPUs count them, on bare metal");
}

static void read_siblings(struct contention *all, const struct noise_result *result)
{
	const struct topology *topology = &all->machine.topology;
	AUTO_CPUTIMES struct cputimes before = all->times;
	char *missing = all->missing[CONTENTION_SIBLING].text;

	all->times = (struct cputimes){ 0 };
	cputimes_read(all->request.root, &all->times);
	*missing = '\0';
	FOR_EACH(cpu, result ? result->cpus : NULL, result->cpu_count) {
		struct cpuset core = topology_cpus_of(
			topology, LEVEL_CORE, topology_object_of(topology, LEVEL_CORE, cpu->cpu));
		struct result_optional_double *busy = &cpu->contention.sibling_busy;

		core = cpuset_minus(&core, &all->request.probed);
		cpuset_remove(&core, cpu->cpu);
		CPUSET_FOR_EACH(sibling, &core) {
			const struct cputime *then = cputimes_find(&before, sibling);
			const struct cputime *now = cputimes_find(&all->times, sibling);

			if (!then || !now || all->span_ns < SIBLING_LEAST_NS ||
			    now->busy_ns + now->idle_ns == then->busy_ns + then->idle_ns) {
				error_format(&all->missing[CONTENTION_SIBLING], "%s",
					     all->span_ns < SIBLING_LEAST_NS
						     ? "the run was too short to tell its load"
						     : "/proc/stat does not show its load");
				continue;
			}

			uint64_t steal_ns;
			cputime_steal_between(then, now, all->span_ns, &steal_ns);

			/* Idle time is exact where busy time is sampled by the tick. */
			uint64_t free_ns =
				now->idle_ns - MIN(now->idle_ns, then->idle_ns) + steal_ns;
			*busy = OPTIONAL_DOUBLE(
				MAX(busy->value, 1 - (double)free_ns / (double)all->span_ns));
		}
	}
}

static bool is_package(const struct energy_zone *zone)
{
	return !zone->sub_name[0] && zone->socket >= 0;
}

static bool spares(const struct contention *all, const struct energy_zone *zone)
{
	return cpuset_has(&all->quiet, zone->cpu);
}

static bool holds(const struct contention *all, const struct energy_zone *zone, int cpu)
{
	const struct topology *topology = &all->machine.topology;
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

static void read_power(struct contention *all, const struct noise_result *result)
{
	struct error *missing = &all->missing[CONTENTION_POWER];
	struct cpuset abort_reason = { 0 };
	bool has_any = false;

	STR_COPY(missing->text, ENERGY_MISSING);
	FOR_EACH(zone, all->zones.zones, all->zones.count) {
		int64_t limit_uw = 0;
		double watts = 0;

		if (!is_package(zone))
			continue;
		if (!spares(all, zone)) {
			zone_open(zone, all->request.root, true);
			zone_read(zone);
		}

		bool is_known = zone_take_watts(zone, &watts);
		has_any |= is_known;
		if (!is_known)
			STR_COPY(missing->text, spares(all, zone)
							? "reading it would interrupt a quiet CPU"
							: zone->problem.text);
		if (is_known && zone->folder[0] && !all->request.interval_ns)
			kfile_number(all->request.root, &limit_uw, "%s/constraint_0_power_limit_uw",
				     zone->folder);
		FOR_EACH(cpu, result ? result->cpus : NULL, result->cpu_count)
			if (holds(all, zone, cpu->cpu) && is_known)
				add_zone(&cpu->contention, watts, limit_uw);
			else if (holds(all, zone, cpu->cpu))
				cpuset_add(&abort_reason, cpu->cpu);
	}
	CPUSET_FOR_EACH(number, &abort_reason) {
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
	struct contention *all = *out = calloc(1, sizeof(*all));

	if (!all)
		return error_no_memory(err);
	all->request = *request;
	all->cpus = cpuset_union(&request->watched, &request->probed);

	int rc = machine_read(&all->machine, request->root, NULL, err);
	if (rc < 0) {
		FOR_EACH(missing, all->missing, CONTENTION_SOURCES)
			*missing = *err;
		return rc == -ENOMEM ? rc : 0;
	}
	if (request->interval_ns)
		all->quiet = cpuset_union(&all->machine.host.quiet, &request->quiet);
	host_choose_quiet(&all->machine.host, &all->quiet);
	all->cpus = cpuset_common(&all->cpus, &all->machine.topology.cpus);
	all->heat = calloc(all->machine.topology.cpu_limit + 1, sizeof(*all->heat));
	if (!all->heat || zones_find(&all->zones, &all->machine, err) < 0 ||
	    contention_open_pmu(all) < 0 || contention_open_cache(all) < 0)
		return error_no_memory(err);
	return 0;
}

void contention_read(struct contention *all, const struct noise_result *result)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (!all->heat)
		return;
	FOR_EACH(cpu, result ? result->cpus : NULL, result->cpu_count)
		cpu->contention = (struct noise_contention){ 0 };
	/* The cache's reading may keep us waiting, so it lies outside the others'. */
	if (!result) {
		contention_read_cache(all, NULL);
		now_ns = clock_ns(CLOCK_MONOTONIC);
	}
	all->span_ns = now_ns - all->read_ns;
	all->read_ns = now_ns;
	all->upkeep_ns = now_ns + ENERGY_UPKEEP_NS;
	read_siblings(all, result);
	read_thermal(all, result);
	read_power(all, result);
	contention_read_pmu(all, result);
	if (result)
		contention_read_cache(all, result);
}

void contention_begin(struct contention *all)
{
	if (all)
		contention_read(all, NULL);
}

void contention_keep_up(struct contention *all)
{
	if (!all || !all->upkeep_ns || clock_ns(CLOCK_MONOTONIC) < all->upkeep_ns)
		return;
	all->upkeep_ns += ENERGY_UPKEEP_NS;
	FOR_EACH(zone, all->zones.zones, all->zones.count)
		if (zone->fd >= 0 && !cpuset_has(&all->cpus, zone->cpu))
			zone_read(zone);
}

const char *contention_missing(const struct contention *all, enum contention_source source)
{
	return all->missing[source].text[0] ? all->missing[source].text : NULL;
}

void contention_close(struct contention *all)
{
	if (!all)
		return;
	counting_close(all->counting);
	/* A thread that hangs still uses the rest. */
	if (!rdt_reader_close(all->reader, CLOSE_PATIENCE_NS))
		return;
	rdt_plan_free(&all->plan);
	notices_free(&all->notices);
	events_free(&all->events);
	zones_free(&all->zones);
	cputimes_free(&all->times);
	machine_free(&all->machine);
	free(all->event_cpus);
	free(all->domains);
	free(all->heat);
	free(all);
}
