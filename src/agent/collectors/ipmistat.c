/* The sensors of the board's management controller, from FreeIPMI or from ipmitool. */

#include <ctype.h>

#include "agent/collectors/commands.h"
#include "agent/collectors/reading.h"

#define COLUMN_LIMIT 5

static const struct tool {
	const char *program, *arguments[2];
	const char *separator;
	int name_column, value_column, unit_column;
} tools[] = {
	{ "ipmi-sensors", { "--comma-separated-output", "--sdr-cache-recreate" }, ",", 1, 3, 4 },
	{ "ipmitool", { "sensor" }, "|", 0, 1, 2 },
};

struct ipmistat {
	struct collector collector;
	const char *paths[ARRAY_SIZE(tools)];
	const struct config_node *included;
	bool uses_sudo;
	const struct tool *working; /* the two name some sensors differently, so one is kept to */
};

static const char *program_of(const struct ipmistat *self, const struct tool *tool)
{
	return command_or_default(self->paths[tool - tools], tool->program);
}

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, " \t");
}

/* Returns whether the line is a sensor with a value. Others have N/A, na, or bits like 0x0. */
static bool send_sensor(struct ipmistat *self, const struct collector_tick *tick,
			const struct tool *tool, char *line)
{
	char *columns[COLUMN_LIMIT] = { 0 };
	struct collector_metric base;
	double value;

	for (size_t i = 0; line && i < COLUMN_LIMIT; i++)
		columns[i] = trim(strsep(&line, tool->separator));
	if (!columns[tool->unit_column] || !reading_decimal(columns[tool->value_column], &value))
		return false;

	char *name = columns[tool->name_column];
	for (char *at = name; *at; at++)
		*at = (char)(*at == ' ' ? '_' : tolower((unsigned char)*at));

	const char *unit = columns[tool->unit_column];
	if (str_after(unit, "degrees "))
		unit = str_equal(unit, "degrees F") ? "degF" : "degC";
	metric_start(&base, &self->collector, tick, "", LEVEL_NODE, 0);
	if (*name && (!texts_count(self->included) || texts_have(self->included, name)))
		metric_put(&base, tick, name, *unit ? unit : NULL, VALUE_FLOAT(value));
	return true;
}

static int read_tool(struct ipmistat *self, const struct collector_tick *tick,
		     const struct tool *tool, struct error *err)
{
	const char *const words[] = { COMMAND_SUDO, program_of(self, tool), tool->arguments[0],
				      tool->arguments[1], NULL };
	struct command_job job = { command_with_sudo(words, self->uses_sudo) };
	bool has_any = false;

	jobs_run_in_tick(&job, 1, &self->collector, tick);
	for (char *rest = job.output.data, *line; (line = reading_line(&rest));)
		has_any |= send_sensor(self, tick, tool, line);
	buf_free(&job.output);
	if (has_any)
		self->working = tool;
	if (job.fault.text[0])
		return error_set(err, EIO, "%s", job.fault.text);
	return has_any ? 0
		       : error_set(err, EIO, "%.200s printed no sensor with a value",
				   program_of(self, tool));
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct ipmistat *self = (void *)collector;
	struct error first;

	if (tick->kind != TICK_SAMPLE)
		return 0;
	if (self->working)
		return read_tool(self, tick, self->working, err);

	int rc = read_tool(self, tick, &tools[0], &first);
	if (self->working) {
		*err = first;
		return rc;
	}
	rc = read_tool(self, tick, &tools[1], err);
	return rc < 0 && !self->working ? error_wrap(err, rc, "%.240s; and", first.text) : rc;
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	const struct ipmistat *self = (void *)collector;

	if (!command_is_installed(program_of(self, &tools[0])) &&
	    !command_is_installed(program_of(self, &tools[1])))
		collector_add_unsent(collector, out, NULL,
				     "neither ipmi-sensors nor ipmitool is installed");
}

#define AT(member) offsetof(struct ipmistat, member)

const struct collector_type ipmistat_collector = {
	.name = "ipmistat",
	.source = "IpmiCollector",
	.group = "IPMI",
	.size = sizeof(struct ipmistat),
	.options =
		(const struct option_row[]){
			{ "ipmisensors_path", option_text, AT(paths[0]) },
			{ "ipmitool_path", option_text, AT(paths[1]) },
			{ "use_sudo", option_switch, AT(uses_sudo) },
			{ "include_metrics", option_texts, AT(included) },
			/* cc-metric-collector has accepted these, and done nothing with them. */
			{ "exclude_devices" },
			{ "send_abs_values" },
			{ "send_derived_values" },
			{ 0 },
		},
	.list_unsent = list_unsent,
	.collect = collect,
};
