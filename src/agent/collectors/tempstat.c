/* The temperatures of hwmon. */

#include <ctype.h>

#include "agent/collectors/reading.h"
#include "base/kfile.h"
#include "host/hwmon.h"

#define CPU_TOPOLOGY "/sys/devices/system/cpu/cpu%d/topology/"
/* What coretemp calls the package on older kernels. */
#define OLD_PACKAGE_LABEL "Physical id "

struct tempstat {
	struct collector collector;
	const struct config_node *overrides;
	bool has_max, has_critical;
	struct reading_ipi_policy ipi_policy;
};

/* How a sensor is sent. */
struct source {
	const struct hwmon_sensor *sensor;
	const struct config_node *override; /* its tags, or NULL */
	char name[160];			    /* of its metric */
	char device[64];    /* empty unless another chip would send the same series */
	bool needs_channel; /* another sensor of its chip would */
};

static int configure(struct collector *collector, UNUSED const struct config_node *node,
		     struct error *err)
{
	const struct config_node *tags;

	NODE_FOR_EACH(override, ((struct tempstat *)collector)->overrides) {
		int rc = option_pairs(override, &tags, err);

		if (rc < 0)
			return rc;
	}
	return 0;
}

static int64_t number_after(const char *text, const char *prefix)
{
	const char *rest = str_after(text, prefix);
	int64_t number;

	return rest && parse_i64(rest, 0, INT32_MAX, &number) ? number : -1;
}

/* coretemp reads a core's sensor on that core, and a package's sensor on its first CPU. */
static bool may_read(struct tempstat *self, const struct hwmon_sensor *sensor)
{
	const struct host *host = &self->ipi_policy.host;
	int64_t core = number_after(sensor->label, "Core "), package = -1, id;
	AUTO_BUF struct buf label = { 0 };

	if (!str_equal(sensor->chip, "coretemp") || cpuset_is_empty(&host->quiet))
		return true;
	if (kfile_read(host->root, &label, "%s/temp1_label", sensor->folder) == 0)
		package = MAX(number_after(buf_str(&label), "Package id "),
			      number_after(buf_str(&label), OLD_PACKAGE_LABEL));

	const struct cpuset *candidates = core < 0 ? &host->online : &host->quiet;
	CPUSET_FOR_EACH(cpu, candidates) {
		if (package >= 0 &&
		    kfile_number(host->root, &id, CPU_TOPOLOGY "physical_package_id", cpu) == 0 &&
		    id != package)
			continue;
		if (core < 0 || kfile_number(host->root, &id, CPU_TOPOLOGY "core_id", cpu) < 0 ||
		    id == core)
			return reading_ipi_policy_allow(&self->ipi_policy, &self->collector, cpu);
	}
	return true;
}

/* The name always holds "temp". */
static void name_sensor(const char *chip, const char *label, char *out, size_t size)
{
	char name[140];

	STR_FORMAT(name, "%s%s%s", chip, chip[0] && label[0] ? "_" : "", label);
	for (char *at = name; *at; at++)
		*at = (char)(*at == ' ' ? '_' : tolower((unsigned char)*at));
	str_format(out, size, "%s%s", strstr(name, "temp") ? "" : "temp_", name);
}

/* "hwmon1" is not found in "hwmon10". */
static const struct config_node *find_override(const struct tempstat *self, const char *path)
{
	NODE_FOR_EACH(override, self->overrides) {
		const char *at = strstr(path, override->key);
		size_t length = strlen(override->key);

		if (at && !(length && isdigit((unsigned char)at[length - 1]) &&
			    isdigit((unsigned char)at[length])))
			return override;
	}
	return NULL;
}

static void plan_source(const struct tempstat *self, const struct hwmon_sensor *sensor,
			struct source *out)
{
	bool is_bare = str_equal(sensor->chip, "coretemp") && sensor->label[0];
	char path[sizeof(sensor->folder) + sizeof(sensor->channel) + sizeof("/_input")];

	STR_FORMAT(path, "%s/%s_input", sensor->folder, sensor->channel);
	out->sensor = sensor;
	out->override = find_override(self, path);
	name_sensor(is_bare ? "" : sensor->chip, sensor->label, out->name, sizeof(out->name));
}

static void set_own_tags(const struct source *source, struct message *message)
{
	message->tags.count = 0;
	if (!source->override)
		message_set_tag(message, "type", level_names[LEVEL_NODE]);
	NODE_FOR_EACH(tag, source->override)
		message_set_tag(message, tag->key, tag->text);
}

static bool would_collide(const struct source *one, const struct source *other)
{
	struct message first, second;

	if (one == other || !str_equal(one->name, other->name))
		return false;
	message_start(&first, one->name, 0);
	message_start(&second, other->name, 0);
	set_own_tags(one, &first);
	set_own_tags(other, &second);
	FOR_EACH(tag, first.tags.items, first.tags.count) {
		const char *value = pairs_get(&second.tags, tag->key);

		if (!value || !str_equal(value, tag->value))
			return false;
	}
	return first.tags.count == second.tags.count;
}

/*
 * Adds the tags that keep a sensor's series apart from the others. Sensors that cannot be read just
 * now count too, so that the tags stay the same.
 */
static void disambiguate(const char *root, struct source *source, const struct source *sources,
			 size_t count)
{
	const struct hwmon_sensor *sensor = source->sensor;
	char other_device[sizeof(source->device)];

	FOR_EACH(other, sources, count) {
		if (!would_collide(source, other))
			continue;
		if (str_equal(sensor->hwmon, other->sensor->hwmon)) {
			source->needs_channel = true;
			continue;
		}
		if (!source->device[0])
			hwmon_device_name(root, sensor, source->device, sizeof(source->device));
		/* One device can have several chips. */
		hwmon_device_name(root, other->sensor, other_device, sizeof(other_device));
		if (str_equal(source->device, other_device))
			STR_COPY(source->device, sensor->hwmon);
	}
}

static void send_values(const struct tempstat *self, const struct collector_tick *tick,
			const struct collector_metric *base, const struct hwmon_sensor *sensor,
			const char *plain_name)
{
	const char *root = self->collector.settings->root, *temp = strstr(plain_name, "temp");
	const struct {
		bool is_on;
		const char *item, *limit;
	} values[] = { { !hwmon_has_fault(root, sensor), "input", "" },
		       { self->has_max, "max", "max_" },
		       { self->has_critical, "crit", "crit_" } };
	char name[176];
	int64_t milli;

	FOR_EACH(value, values, ARRAY_SIZE(values)) {
		STR_FORMAT(name, "%.*s%s%s", (int)(temp - plain_name), plain_name, value->limit,
			   temp);
		if (value->is_on && !collector_excludes(&self->collector, name) &&
		    hwmon_read_millidegrees(root, sensor, value->item, &milli))
			metric_put(base, tick, name, "degC", VALUE_INT(milli / 1000));
	}
}

static void send_source(struct tempstat *self, const struct collector_tick *tick,
			const struct source *source)
{
	const struct hwmon_sensor *sensor = source->sensor;
	struct collector_metric base;

	metric_start(&base, &self->collector, tick, "", LEVEL_NODE, 0);
	set_own_tags(source, &base.message);
	if (source->device[0])
		message_set_tag(&base.message, "chip", source->device);
	if (source->needs_channel)
		message_set_tag(&base.message, "sensor", sensor->channel);
	send_values(self, tick, &base, sensor, source->name);

	/* cc-metric-collector keeps the chip in this one's name. Stores hold series of both names.
	 */
	if (str_equal(sensor->chip, "coretemp") && str_after(sensor->label, OLD_PACKAGE_LABEL)) {
		char name[sizeof(source->name)];

		name_sensor(sensor->chip, sensor->label, name, sizeof(name));
		send_values(self, tick, &base, sensor, name);
	}
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct tempstat *self = (void *)collector;
	const char *root = collector->settings->root;
	AUTO_HWMON_SENSORS struct hwmon_sensors sensors = { 0 };
	size_t count = 0;

	if (tick->kind != TICK_SAMPLE)
		return 0;
	if (hwmon_sensors_find(root, &sensors) < 0)
		return error_no_memory(err);
	if (!sensors.count)
		return error_set(err, ENOENT, "/sys/class/hwmon has no temperature");

	int rc = reading_ipi_policy_update(&self->ipi_policy, collector, err);
	if (rc < 0)
		return rc;

	AUTO_FREE struct source *sources = calloc(sensors.count, sizeof(*sources));
	if (!sources)
		return error_no_memory(err);
	FOR_EACH(sensor, sensors.items, sensors.count)
		if (sensor->chip[0] || sensor->label[0])
			plan_source(self, sensor, &sources[count++]);
	FOR_EACH(source, sources, count) {
		if (!may_read(self, source->sensor))
			continue;
		disambiguate(root, source, sources, count);
		send_source(self, tick, source);
	}
	return 0;
}

const struct collector_type tempstat_collector = {
	.name = "tempstat",
	.source = "TempCollector",
	.group = "IPMI",
	.size = sizeof(struct tempstat),
	.options =
		(const struct option_row[]){
			{ "tag_override", option_object, offsetof(struct tempstat, overrides) },
			{ "report_max_temperature", option_switch,
			  offsetof(struct tempstat, has_max) },
			{ "report_critical_temperature", option_switch,
			  offsetof(struct tempstat, has_critical) },
			{ 0 },
		},
	.configure = configure,
	.can_be_tried = true,
	.collect = collect,
};
