/* Measures the power of a CPU's package, and reads its limit, from the RAPL energy counters. */

#include "base/duration.h"
#include "base/kfile.h"
#include "contention/internal.h"

static bool is_package(const struct energy_zone *zone)
{
	return !zone->sub_name[0] && zone->socket >= 0;
}

static bool zone_has_cpu(const struct contention *contention, const struct energy_zone *zone,
			 int cpu)
{
	const struct topology *topology = &contention->machine.topology;
	int socket = topology_object_of(topology, LEVEL_SOCKET, cpu);

	return socket >= 0 && topology->levels[LEVEL_SOCKET].ids[socket] == zone->socket;
}

/* Sets `*watts` to the mean since the last reading, or returns why that is not known. */
static const char *read_watts(const struct contention *contention, struct energy_zone *zone,
			      double *watts)
{
	bool may_read = !cpuset_has(&contention->quiet, zone->cpu);

	if (may_read) {
		zone_open(zone, contention->request.root, true);
		zone_read(zone);
	}
	if (zone_take_watts(zone, watts))
		return NULL;
	return may_read ? zone->problem.text : "reading it would interrupt a quiet CPU";
}

/* Returns 0 if it is not known. The live screen does not show the limit, so it is not read. */
static int64_t read_limit_uw(const struct contention *contention, const struct energy_zone *zone)
{
	int64_t limit_uw = 0;

	if (zone->folder[0] && !contention->request.interval_ns)
		kfile_number(contention->request.root, &limit_uw, "%s/constraint_0_power_limit_uw",
			     zone->folder);
	return limit_uw;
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

void contention_read_power(struct contention *contention, struct noise_result *result)
{
	struct error *missing = &contention->missing[CONTENTION_POWER];
	struct cpuset incomplete = { 0 }; /* a zone of their package could not be read */
	bool has_any = false;

	contention->energy_due_ns = contention->read_ns + ENERGY_UPKEEP_NS;
	STR_COPY(missing->text, contention->zones.count
					? "none of this machine's energy counters covers a package"
					: ENERGY_MISSING);
	FOR_EACH(zone, contention->zones.zones, contention->zones.count) {
		if (!is_package(zone))
			continue;

		double watts = 0;
		const char *why = read_watts(contention, zone, &watts);
		int64_t limit_uw = why ? 0 : read_limit_uw(contention, zone);
		if (why)
			STR_COPY(missing->text, why);
		else
			has_any = true;
		FOR_EACH(cpu, result->cpus, result->cpu_count) {
			if (!zone_has_cpu(contention, zone, cpu->cpu))
				continue;
			if (why)
				cpuset_add(&incomplete, cpu->cpu);
			else
				add_zone(&cpu->contention, watts, limit_uw);
		}
	}
	CPUSET_FOR_EACH(number, &incomplete) {
		struct noise_contention *sums = &noise_result_cpu(result, number)->contention;

		sums->package_watts = sums->package_limit_watts =
			(struct result_optional_double){ 0 };
	}
	if (has_any)
		missing->text[0] = '\0';
}

/* A zone whose reading would interrupt a measured CPU is not read in mid-run. */
void contention_poll_power(struct contention *contention)
{
	if (!contention->energy_due_ns || clock_ns(CLOCK_MONOTONIC) < contention->energy_due_ns)
		return;
	contention->energy_due_ns += ENERGY_UPKEEP_NS;
	FOR_EACH(zone, contention->zones.zones, contention->zones.count)
		if (zone->fd >= 0 && !cpuset_has(&contention->cpus, zone->cpu))
			zone_read(zone);
}
