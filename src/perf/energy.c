/* Reads the counters of RAPL zones, and rejects readings that cannot be right. */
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

bool zone_read_names(const char *root, const char *folder, struct buf *top_name,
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
	if (!zone_read_names(root, zone->folder, &top_name, &sub_name) ||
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
