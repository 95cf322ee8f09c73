/* Finds the RAPL zones in powercap and in the power PMU, and matches the two. */
#include <string.h>

#include "base/kfile.h"
#include "perf/energy.h"

static const struct domain {
	const char *event, *sub_name;
} domains[] = {
	{ "energy-pkg", "" },	  { "energy-cores", "core" }, { "energy-gpu", "uncore" },
	{ "energy-ram", "dram" }, { "energy-psys", "" },
};

static struct energy_zone *find_zone(const struct energy_zones *zones, const char *name,
				     const char *sub_name)
{
	FOR_EACH(zone, zones->zones, zones->count)
		if (str_equal(zone->name, name) && str_equal(zone->sub_name, sub_name))
			return zone;
	return NULL;
}

static int first_cpu(const struct topology *topology, int socket, int die)
{
	int dies = 0, last_die = -1;

	CPUSET_FOR_EACH(cpu, &topology->cpus) {
		int object = topology_object_of(topology, LEVEL_SOCKET, cpu);

		if (socket >= 0 &&
		    (object < 0 || topology->levels[LEVEL_SOCKET].ids[object] != socket))
			continue;
		object = topology_object_of(topology, LEVEL_DIE, cpu);
		if (object > last_die && dies++ >= die)
			return cpu;
		last_die = MAX(last_die, object);
	}
	return -1;
}

/* A zone's number is not its socket. Only its name gives the socket. */
static struct energy_zone *add_zone(struct energy_zones *zones, const char *name,
				    const char *sub_name)
{
	struct energy_zone *zone = ARRAY_PUSH(zones->zones, zones->count);
	const char *at = str_after(name, "package-");
	uint64_t number;

	if (!zone)
		return NULL;
	zone->fd = zone->socket = zone->die = -1;
	STR_COPY(zone->name, name);
	STR_COPY(zone->sub_name, sub_name);
	if (at && scan_u64(&at, &number))
		zone->socket = (int)number;
	if (at && (at = str_after(at, "-die-")) && scan_u64(&at, &number))
		zone->die = (int)number;
	zone->cpu = first_cpu(&zones->machine->topology, zone->socket, zone->die);
	return zone;
}

static int add_folders(struct energy_zones *zones, const char *pattern, bool repeats_others)
{
	const char *root = zones->machine->host.root;
	AUTO_KFILE_LIST struct kfile_list folders = kfile_glob(root, "%s", pattern);
	AUTO_BUF struct buf name = { 0 }, top = { 0 };

	FOR_EACH(folder, folders.paths, folders.count) {
		const char *base = strrchr(*folder, '/') + 1, *id = strchr(base, ':') + 1;

		if (!zone_read_names(root, *folder, &top, &name))
			continue;

		const char *top_name = buf_str(&top), *sub_name = buf_str(&name);
		if (repeats_others && find_zone(zones, top_name, sub_name))
			continue;

		struct energy_zone *zone = add_zone(zones, top_name, sub_name);
		if (!zone)
			return -ENOMEM;
		STR_FORMAT(zone->id, "%s%s", repeats_others ? "mmio:" : "", id);
		STR_COPY(zone->folder, *folder);
	}
	return 0;
}

/* Writes the name that powercap would give to the zone that the PMU reads on `cpu`. */
static void name_package(const struct topology *topology, const struct cpuset *pmu_cpus, int cpu,
			 char *name, size_t size)
{
	int socket = topology_object_of(topology, LEVEL_SOCKET, cpu), dies = 0, die = 0;

	CPUSET_FOR_EACH(other, pmu_cpus)
		if (topology_object_of(topology, LEVEL_SOCKET, other) == socket) {
			dies++;
			die += other < cpu;
		}
	str_format(name, size, dies > 1 ? "package-%d-die-%d" : "package-%d",
		   socket < 0 ? 0 : topology->levels[LEVEL_SOCKET].ids[socket], die);
}

static void invent_id(const struct energy_zones *zones, struct energy_zone *zone)
{
	const struct energy_zone *top = zone->sub_name[0] ? find_zone(zones, zone->name, "") : NULL;
	unsigned before = 0;

	FOR_EACH(other, zones->zones, zones->count - 1)
		before += top ? other->sub_name[0] && str_equal(other->name, zone->name)
			      : !other->sub_name[0];
	STR_FORMAT(zone->id, "%s%s%x", top ? top->id : "", top ? ":" : "", before);
}

static int add_pmu_domain(struct energy_zones *zones, const struct domain *domain)
{
	bool is_platform = str_equal(domain->event, "energy-psys");
	AUTO_EVENTS struct events events = { 0 };
	struct error unused;
	char name[64];

	STR_FORMAT(name, "power/%s/", domain->event);
	if (events_parse(&events, &zones->machine->pmus, name, &unused) < 0)
		return -ENOMEM;
	FOR_EACH(part, events.events->parts, events.events->part_count)
		CPUSET_FOR_EACH(cpu, &part->cpus) {
			STR_COPY(name, "psys");
			if (!is_platform)
				name_package(&zones->machine->topology, &part->cpus, cpu, name,
					     sizeof(name));

			struct energy_zone *zone = find_zone(zones, name, domain->sub_name);
			if (!zone && !(zone = add_zone(zones, name, domain->sub_name)))
				return -ENOMEM;
			if (!zone->id[0])
				invent_id(zones, zone);
			zone->attr = part->attr;
			zone->joules_each = part->scale;
			zone->pmu_cpu = cpu;
			/* Every socket offers the platform's one figure. */
			if (is_platform)
				break;
		}
	return 0;
}

static int add_powercap_zones(struct energy_zones *zones)
{
	/* A container may have the devices without the links in /sys/class. */
	static const char *const unlinked[] = {
		"/sys/devices/virtual/powercap/intel-rapl/intel-rapl:*",
		"/sys/devices/virtual/powercap/intel-rapl/*/intel-rapl:*",
	};
	int rc = add_folders(zones, "/sys/class/powercap/intel-rapl:*", false);

	if (rc < 0)
		return rc;
	if (!zones->count) {
		FOR_EACH(pattern, unlinked, ARRAY_SIZE(unlinked)) {
			rc = add_folders(zones, *pattern, false);
			if (rc < 0)
				return rc;
		}
	}
	return add_folders(zones, "/sys/class/powercap/intel-rapl-mmio:*", true);
}

static int add_pmu_zones(struct energy_zones *zones)
{
	const struct pmus *pmus = &zones->machine->pmus;

	FOR_EACH(pmu, pmus->pmus, pmus->count) {
		if (!str_equal(pmu->name, "power"))
			continue;
		FOR_EACH(domain, domains, ARRAY_SIZE(domains))
			if (pmu_has_event(pmus, pmu, domain->event) &&
			    add_pmu_domain(zones, domain) < 0)
				return -ENOMEM;
	}
	return 0;
}

int zones_find(struct energy_zones *zones, const struct machine *machine, struct error *err)
{
	*zones = (struct energy_zones){ machine };
	if (add_powercap_zones(zones) < 0 || add_pmu_zones(zones) < 0) {
		zones_free(zones);
		return error_no_memory(err);
	}
	return 0;
}
