/* Finds the RAPL zones, reads their counters, and rejects readings that cannot be right. */
#include "perf/energy.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "perf/event.h"

/* No zone draws more power, so a counter cannot wrap twice within its range divided by this. */
#define MAX_WATTS 1000
/* An increase that implies more power is a fault. A whole platform may exceed MAX_WATTS. */
#define MAX_WATTS_AT_WRAP 2000
#define MAX_WATTS_EVER 20000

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

/* `sub_name` is left empty for a top zone. */
static bool read_names(const char *root, const char *folder, struct buf *top_name,
		       struct buf *sub_name)
{
	const char *id = strchr(strrchr(folder, '/'), ':') + 1, *sub = strchr(id, ':');

	buf_clear(sub_name);
	if (kfile_read(root, sub ? sub_name : top_name, "%s/name", folder) < 0)
		return false;
	/* Its parent lies beside it, or above it. */
	return !sub || kfile_read(root, top_name, "%.*s/name", (int)(sub - folder), folder) == 0 ||
	       kfile_read(root, top_name, "%s/../name", folder) == 0;
}

static int add_folders(struct energy_zones *zones, const char *pattern, bool repeats_others)
{
	const char *root = zones->machine->host.root;
	AUTO_KFILE_LIST struct kfile_list folders = kfile_glob(root, "%s", pattern);
	AUTO_BUF struct buf name = { 0 }, top = { 0 };

	FOR_EACH(folder, folders.paths, folders.count) {
		const char *base = strrchr(*folder, '/') + 1, *id = strchr(base, ':') + 1;

		if (!read_names(root, *folder, &top, &name))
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

void zones_free(struct energy_zones *zones)
{
	FOR_EACH(zone, zones->zones, zones->count)
		zone_close(zone);
	free(zones->zones);
	*zones = (struct energy_zones){ 0 };
}

/* A package's zones go with its last CPU, and their numbers may then be given to another's. */
static int open_folder(const struct energy_zone *zone, const char *root)
{
	AUTO_BUF struct buf top_name = { 0 }, sub_name = { 0 };

	if (!zone->folder[0])
		return -ENOENT;

	AUTO_CLOSE int fd = kfile_open(root, O_RDONLY, "%s/energy_uj", zone->folder);
	if (fd < 0)
		return fd;
	if (!read_names(root, zone->folder, &top_name, &sub_name) ||
	    !str_equal(buf_str(&top_name), zone->name) ||
	    !str_equal(buf_str(&sub_name), zone->sub_name))
		return -ENODEV;
	return MOVE_FD(fd);
}

void zone_open(struct energy_zone *zone, const char *root, bool may_use_pmu)
{
	int64_t range = 0;

	if (zone->fd >= 0)
		return;
	zone->uses_pmu = false;
	zone->fd = open_folder(zone, root);
	if (zone->fd >= 0) {
		kfile_number(root, &range, "%s/max_energy_range_uj", zone->folder);
		zone->range = MAX(range, 0);
		return;
	}
	error_format(&zone->problem, "powercap's energy_uj cannot be read (%s), and %s",
		     zone->fd == -EACCES ? "only root may" : strerror(-zone->fd),
		     zone->attr.type ? "pause_file has released the power PMU"
				     : "the power PMU lacks the zone");
	if (!zone->attr.type || !may_use_pmu)
		return;
	zone->uses_pmu = true;
	zone->cpu = zone->pmu_cpu;
	zone->fd = perf_open_on_cpu(&zone->attr, zone->pmu_cpu, -1);
	if (zone->fd < 0)
		perf_explain(zone->fd, "powercap cannot be read, and the power PMU",
			     &zone->problem);
}

void zone_close(struct energy_zone *zone)
{
	close_fd(&zone->fd);
	zone->has_baseline = false;
	zone->joules = NAN;
}

static int read_counter(const struct energy_zone *zone, uint64_t *out)
{
	char text[32] = "";
	const char *at = text;

	if (zone->uses_pmu)
		return read(zone->fd, out, sizeof(*out)) == sizeof(*out) ? 0 : -EIO;
	if (pread(zone->fd, text, sizeof(text) - 1, 0) < 0)
		return -errno;
	return scan_u64(&at, out) && (!*at || *at == '\n') ? 0 : -ENODATA;
}

/* The energy since the last reading, across a wrap if the counter went back. */
static double joules_up_to(const struct energy_zone *zone, uint64_t now)
{
	uint64_t increase = now + (now < zone->last ? zone->range : 0) - zone->last;

	return (double)increase * (zone->uses_pmu ? zone->joules_each : 1e-6);
}

/* Returns why the increase up to `now` cannot be trusted, or NULL. */
static const char *check_delta(const struct energy_zone *zone, uint64_t now, uint64_t span_ns)
{
	if (now < zone->last && (zone->uses_pmu || zone->range < zone->last))
		return "its counter went back, and it has no range to correct that with";
	/* The hardware moves a counter in steps, so a short span is given a second more. */
	double seconds = (double)span_ns / NS_PER_S;
	double watts = joules_up_to(zone, now) / (seconds + 1);
	bool is_most_of_range = now + zone->range - zone->last > zone->range / 2;
	if (now < zone->last &&
	    (watts > MAX_WATTS_AT_WRAP ||
	     (is_most_of_range && joules_up_to(zone, now) > MAX_WATTS * seconds)))
		return "its counter was reset";
	if (watts > MAX_WATTS_EVER)
		return "its counter jumped";
	if (!zone->uses_pmu && zone->range && span_ns > 2 * ENERGY_UPKEEP_NS &&
	    span_ns / NS_PER_US > zone->range / MAX_WATTS)
		return "it was not read for so long that its counter may have wrapped twice";
	return NULL;
}

void zone_read(struct energy_zone *zone)
{
	uint64_t now = 0;
	int rc = zone->fd < 0 ? -EBADF : read_counter(zone, &now);
	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

	if (rc < 0) {
		if (zone->fd >= 0)
			error_format(&zone->problem, "its counter cannot be read: %s",
				     strerror(-rc));
		/* The file of a zone that was removed stays dead, even when the zone is back. */
		if (rc == -ENODEV)
			close_fd(&zone->fd);
		zone->has_baseline = false;
		zone->joules = NAN;
		return;
	}

	const char *fault =
		zone->has_baseline ? check_delta(zone, now, now_ns - zone->last_ns) : "";
	uint64_t asleep_ns = clock_ns(CLOCK_BOOTTIME) + NS_PER_S - clock_ns(CLOCK_MONOTONIC);
	if (!fault && asleep_ns > zone->asleep_ns + NS_PER_S)
		fault = "the machine was suspended, which may reset its counter";
	zone->asleep_ns = asleep_ns;
	if (fault) {
		STR_COPY(zone->problem.text, fault);
		zone->joules = NAN;
	}
	zone->joules += joules_up_to(zone, now);
	zone->span_ns += now_ns - zone->last_ns;
	zone->last = now;
	zone->last_ns = now_ns;
	zone->has_baseline = true;
}

bool zone_take_watts(struct energy_zone *zone, double *out)
{
	*out = zone->span_ns ? zone->joules / (double)zone->span_ns * NS_PER_S : NAN;
	zone->joules = 0;
	zone->span_ns = 0;
	return isfinite(*out);
}
