/* The mean power of each RAPL zone. */
#include "agent/collectors/collector.h"
#include "base/duration.h"
#include "host/user.h"
#include "perf/energy.h"

struct rapl {
	struct collector collector;
	const struct config_node *excluded_ids, *excluded_names;
	struct machine machine;
	struct energy_zones zones;
};

static int configure(struct collector *collector, UNUSED const struct config_node *node,
		     struct error *err)
{
	struct rapl *self = (void *)collector;
	const struct collector_settings *settings = collector->settings;
	size_t kept = 0;
	int rc = machine_read(&self->machine, settings->root, settings->quiet, err);

	if (rc < 0)
		return rc;
	rc = zones_find(&self->zones, &self->machine, err);
	if (rc < 0)
		return rc;
	if (!self->zones.count)
		notices_report_once(&collector->notices, ENERGY_MISSING);
	FOR_EACH(zone, self->zones.zones, self->zones.count)
		if (!texts_have(self->excluded_ids, zone->id) &&
		    !texts_have(self->excluded_names,
				zone->sub_name[0] ? zone->sub_name : zone->name))
			self->zones.zones[kept++] = *zone;
	self->zones.count = kept;
	return 0;
}

static void describe(const struct collector *collector, struct buf *out)
{
	const struct rapl *self = (const void *)collector;

	FOR_EACH(zone, self->zones.zones, self->zones.count)
		buf_printf(out, "  rapl_average_power of zone %s, %s%s%s\n", zone->id, zone->name,
			   zone->sub_name[0] ? " " : "", zone->sub_name);
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	if (!((struct rapl *)collector)->zones.count)
		collector_add_unsent(collector, out, NULL, ENERGY_MISSING);
}

static void open_zones(struct collector *collector, bool is_paused)
{
	struct rapl *self = (void *)collector;

	FOR_EACH(zone, self->zones.zones, self->zones.count)
		zone_open(zone, collector->settings->root, !is_paused);
}

static void release(struct collector *collector)
{
	struct rapl *self = (void *)collector;

	FOR_EACH(zone, self->zones.zones, self->zones.count)
		if (zone->uses_pmu)
			zone_close(zone);
}

/* cc-metric-store tells series apart by their type and stype alone. */
static void send_zone(const struct rapl *self, const struct energy_zone *zone,
		      const struct collector_tick *tick, double watts)
{
	struct collector_metric metric;
	char part[96];

	metric_start(&metric, &self->collector, tick, "rapl_average_power",
		     zone->socket < 0 ? LEVEL_NODE : LEVEL_SOCKET, zone->socket);
	message_set_meta(&metric.message, "unit", "Watt");
	message_set_tag(&metric.message, "id", zone->id);
	message_set_tag(&metric.message, "zone_name", zone->name);
	if (zone->sub_name[0])
		message_set_tag(&metric.message, "sub_zone_name", zone->sub_name);
	STR_COPY(part, zone->sub_name);
	if (zone->die >= 0)
		STR_FORMAT(part, "die-%d%s%s", zone->die, zone->sub_name[0] ? "-" : "",
			   zone->sub_name);
	if (part[0]) {
		message_set_tag(&metric.message, "stype", "zone");
		message_set_tag(&metric.message, "stype-id", part);
	}
	metric_send(&metric, tick, VALUE_FLOAT(watts));
}

static bool may_read(struct rapl *self, const struct energy_zone *zone,
		     const struct collector_tick *tick)
{
	const struct collector_settings *settings = self->collector.settings;

	if (zone->fd < 0 || !cpuset_has(&self->machine.host.quiet, zone->cpu))
		return true;
	if (!settings->quiet_max_age_ns)
		notices_report(&self->collector.notices,
			       "%s is not read, as that would interrupt the quiet CPU %d; "
			       "quiet_max_age would allow it",
			       zone->name, zone->cpu);
	return settings->quiet_max_age_ns && tick->kind != TICK_UPKEEP &&
	       (!zone->has_baseline ||
		clock_ns(CLOCK_BOOTTIME) - zone->last_ns + settings->interval_ns / 4 >=
			settings->quiet_max_age_ns);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   UNUSED struct error *err)
{
	struct rapl *self = (void *)collector;
	double watts;

	host_refresh(&self->machine.host);
	open_zones(collector, tick->is_paused);
	FOR_EACH(zone, self->zones.zones, self->zones.count) {
		if (!may_read(self, zone, tick))
			continue;
		zone_read(zone);
		if (tick->kind == TICK_UPKEEP)
			continue;
		if (zone_take_watts(zone, &watts))
			send_zone(self, zone, tick, watts);
		else if (zone->problem.text[0])
			notices_report(&collector->notices,
				       "no value: %s\t(zone %s, and perhaps others)",
				       zone->problem.text, zone->id);
	}
	return 0;
}

static void close_collector(struct collector *collector)
{
	struct rapl *self = (void *)collector;

	zones_free(&self->zones);
	machine_free(&self->machine);
}

const struct collector_type rapl_collector = {
	.name = "rapl",
	.source = "RAPLCollector",
	.group = "energy",
	.size = sizeof(struct rapl),
	.options =
		(const struct option_row[]){
			{ "exclude_device_by_id", option_texts,
			  offsetof(struct rapl, excluded_ids) },
			{ "exclude_device_by_name", option_texts,
			  offsetof(struct rapl, excluded_names) },
			{ 0 },
		},
	.capabilities = CAPABILITY(CAP_PERFMON),
	.upkeep_ns = ENERGY_UPKEEP_NS,
	.configure = configure,
	.describe = describe,
	.list_unsent = list_unsent,
	.open = open_zones,
	.close = close_collector,
	.collect = collect,
	.release = release,
};
