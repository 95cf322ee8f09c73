/* The health of NVMe disks, from smartctl. */

#include <json.h>
#include <string.h>

#include "agent/collectors/commands.h"

#define DISK_LIMIT 256

static const struct {
	const char *name, *key, *unit;
	int64_t factor;
} rows[] = {
	{ "smartmon_temp", "temperature", "degC", 1 },
	{ "smartmon_percent_used", "percentage_used", "percent", 1 },
	{ "smartmon_avail_spare", "available_spare", "percent", 1 },
	{ "smartmon_data_units_read", "data_units_read", NULL, 1 },
	{ "smartmon_data_units_write", "data_units_written", NULL, 1 },
	{ "smartmon_host_reads", "host_reads", NULL, 1 },
	{ "smartmon_host_writes", "host_writes", NULL, 1 },
	{ "smartmon_power_cycles", "power_cycles", NULL, 1 },
	{ "smartmon_power_on", "power_on_hours", "sec", 3600 },
	{ "smartmon_unsafe_shutdowns", "unsafe_shutdowns", NULL, 1 },
	{ "smartmon_media_errors", "media_errors", NULL, 1 },
	{ "smartmon_errlog_entries", "num_err_log_entries", NULL, 1 },
	{ "smartmon_warn_temp_time", "warning_temp_time", NULL, 1 },
	{ "smartmon_crit_comp_time", "critical_comp_time", NULL, 1 },
};

struct disk {
	char name[256], type_flag[64];
	const char *words[8];
};

struct smartmon {
	struct collector collector;
	const struct config_node *listed, *excluded_devices;
	bool uses_sudo;
	struct disk *disks;
	size_t count;
};

DEFINE_AUTO(struct json_object *, json_object_put)

static int add_disk(struct smartmon *self, const char *name, const char *type, struct error *err)
{
	if (texts_have(self->excluded_devices, name))
		return 0;
	if (*name == '-')
		return error_set(err, EINVAL, "'%.60s' is not the name of a device", name);
	if (self->count == DISK_LIMIT)
		return error_set(err, E2BIG, "there may be at most %d disks", DISK_LIMIT);

	struct disk *disk = ARRAY_PUSH(self->disks, self->count);
	if (!disk)
		return error_no_memory(err);
	STR_COPY(disk->name, name);
	STR_FORMAT(disk->type_flag, "--device=%s", type && *type ? type : "auto");
	return 0;
}

static int configure(struct collector *collector, UNUSED const struct config_node *node,
		     struct error *err)
{
	struct smartmon *self = (void *)collector;
	struct keys {
		const char *name, *type;
	};
	static const struct option_row options[] = {
		{ "name", option_name, offsetof(struct keys, name), true },
		{ "type", option_text, offsetof(struct keys, type) },
		{ 0 },
	};

	NODE_FOR_EACH(device, self->listed) {
		struct keys keys = { 0 };
		int rc = options_read(device, options, &keys, err);

		if (rc < 0)
			return rc;
		rc = add_disk(self, keys.name, keys.type, err);
		if (rc < 0)
			return node_wrap(device, err, rc);
	}
	return 0;
}

static const char *text_of(struct json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key)) ?: "";
}

/* Other kinds of disk have none of these figures, and asking could wake them from standby. */
static int scan(struct smartmon *self, const struct collector_tick *tick, struct error *err)
{
	const char *const words[] = { COMMAND_SUDO, "smartctl", "--scan", "--json=c", NULL };
	struct command_job job = { command_with_sudo(words, self->uses_sudo) };
	int rc = 0;

	jobs_run_in_tick(&job, 1, &self->collector, tick);

	AUTO(json_object_put) struct json_object *found = json_tokener_parse(buf_str(&job.output));
	struct json_object *devices = json_object_object_get(found, "devices");
	size_t count = json_object_is_type(devices, json_type_array)
			       ? json_object_array_length(devices)
			       : 0;
	buf_free(&job.output);
	if (job.fault.text[0])
		return error_set(err, EIO, "%s", job.fault.text);
	for (size_t i = 0; i < count && rc == 0; i++) {
		struct json_object *device = json_object_array_get_idx(devices, i);

		if (str_equal(text_of(device, "type"), "nvme") ||
		    str_equal(text_of(device, "protocol"), "NVMe"))
			rc = add_disk(self, text_of(device, "name"), text_of(device, "type"), err);
	}
	if (rc == 0 && !self->count)
		return error_set(err, ENODEV, "smartctl --scan finds no NVMe disk");
	return rc;
}

/* smartctl also fails when it finds the disk to be ill, and its figures then matter most. */
static void send_disk(struct smartmon *self, const struct collector_tick *tick,
		      const struct disk *disk, const struct command_job *job)
{
	AUTO(json_object_put) struct json_object *all = json_tokener_parse(buf_str(&job->output));
	struct json_object *log = json_object_object_get(all, "nvme_smart_health_information_log");
	struct collector_metric base;
	int64_t value;

	if (!json_object_is_type(log, json_type_object)) {
		notices_report(&self->collector.notices, "%.200s: %s", disk->name,
			       job->fault.text[0] ? job->fault.text
						  : "smartctl printed no health log of NVMe");
		return;
	}
	metric_start(&base, &self->collector, tick, "", LEVEL_NODE, 0);
	message_set_tag(&base.message, "stype", "disk");
	message_set_tag(&base.message, "stype-id", disk->name);
	FOR_EACH(row, rows, ARRAY_SIZE(rows)) {
		struct json_object *number = json_object_object_get(log, row->key);

		if (json_object_is_type(number, json_type_int) &&
		    json_object_get_int64(number) < INT64_MAX &&
		    !__builtin_mul_overflow(json_object_get_int64(number), row->factor, &value))
			metric_put(&base, tick, row->name, row->unit, VALUE_INT(value));
	}
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct smartmon *self = (void *)collector;

	if (tick->kind != TICK_SAMPLE)
		return 0;

	int rc = self->count || node_next(self->listed, NULL) ? 0 : scan(self, tick, err);
	if (rc < 0)
		return rc;

	AUTO_FREE struct command_job *jobs = calloc(self->count + 1, sizeof(*jobs));
	if (!jobs)
		return error_no_memory(err);
	FOR_EACH(disk, self->disks, self->count) {
		const char *const words[ARRAY_SIZE(disk->words)] = { COMMAND_SUDO, "smartctl",
								     "--json=c",   disk->type_flag,
								     "--all",	   disk->name };

		memcpy(disk->words, words, sizeof(words));
		jobs[disk - self->disks] =
			(struct command_job){ command_with_sudo(disk->words, self->uses_sudo),
					      .keeps_last_line = true };
	}
	jobs_run_in_tick(jobs, self->count, collector, tick);
	for (size_t i = 0; i < self->count; i++) {
		send_disk(self, tick, &self->disks[i], &jobs[i]);
		buf_free(&jobs[i].output);
	}
	return 0;
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	command_list_missing(collector, out, "smartctl");
}

static void close_collector(struct collector *collector)
{
	free(((struct smartmon *)collector)->disks);
}

#define AT(member) offsetof(struct smartmon, member)

const struct collector_type smartmon_collector = {
	.name = "smartmon",
	.source = "SmartMonCollector",
	.group = "Disk",
	.prefix = "smartmon_",
	.size = sizeof(struct smartmon),
	.options =
		(const struct option_row[]){
			{ "use_sudo", option_switch, AT(uses_sudo) },
			{ "exclude_devices", option_texts, AT(excluded_devices) },
			{ "devices", option_list, AT(listed) },
			{ 0 },
		},
	.configure = configure,
	.list_unsent = list_unsent,
	.close = close_collector,
	.collect = collect,
};
