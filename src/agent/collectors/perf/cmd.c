/* The perf_cmd collector: counts for a window at each tick, through the perf program. */
#include <string.h>

#include "agent/collectors/commands.h"
#include "agent/collectors/perf/cmd_events.h"
#include "agent/collectors/perf/cmd_process.h"
#include "agent/collectors/perf/outputs.h"
#include "base/child.h"
#include "base/duration.h"
#include "host/user.h"

#define WINDOW_SLACK_NS (20 * NS_PER_MS)

struct entry {
	const char *event, *unit;
	bool uses_perf_unit;
};

struct perf_cmd {
	struct collector collector;
	const char *command;
	const struct config_node *metrics, *expressions;
	struct entry *entries; /* one for each count of `outputs` */
	struct outputs outputs;

	struct machine machine;
	struct perf_events events;
	struct perf_request request;
	struct perf_process perf;
};

static const struct option_row entry_options[] = {
	{ "event", option_name, offsetof(struct entry, event), true },
	{ "unit", option_text, offsetof(struct entry, unit) },
	{ "use_perf_unit", option_switch, offsetof(struct entry, uses_perf_unit) },
	{ 0 },
};

static void bind_outputs(struct perf_cmd *self)
{
	for (size_t i = 0; i < self->outputs.count_of_counts; i++) {
		const struct perf_item *item =
			perf_events_find(&self->events, self->entries[i].event);
		struct perf_output *output = &self->outputs.items[i];

		output->event = item->problem.text[0] ? NULL : item->event;
		if (item->problem.text[0])
			notices_report_once(&self->collector.notices, "%s: %s is skipped: %s",
					    node_place(output->node).text, output->name,
					    item->problem.text);
	}
	outputs_plan(&self->outputs, &self->machine.topology);
}

/* Works out what to count on the machine as it is now. */
static int resolve(struct perf_cmd *self, struct error *err)
{
	const struct collector_settings *settings = self->collector.settings;
	const struct host *host = &self->machine.host;

	perf_events_free(&self->events);

	int rc = machine_read(&self->machine, settings->root, settings->quiet, err);
	if (rc < 0)
		return rc;
	self->events.machine = &self->machine;
	FOR_EACH(entry, self->entries, self->outputs.count_of_counts) {
		rc = perf_events_add(&self->events, entry->event, err);
		if (rc < 0)
			return rc;
	}
	self->request = (struct perf_request){ .command = self->command ?: "perf",
					       .cpus = cpuset_minus(&host->online, &host->quiet),
					       .has_all_cpus = cpuset_is_empty(&host->quiet),
					       .lacks_json = self->request.lacks_json,
					       .window_ns = settings->duration_ns };
	if (!self->request.has_all_cpus)
		notices_report_once(&self->collector.notices,
				    "perf does not run on the quiet %s, so no sum includes counts "
				    "from there; the perf_event collector can count there",
				    cpuset_label(&host->quiet).text);
	return 0;
}

static int configure(struct collector *collector, const struct config_node *node, struct error *err)
{
	struct perf_cmd *self = (void *)collector;

	if (!(self->entries = calloc(self->metrics->count + 1, sizeof(*self->entries))))
		return error_no_memory(err);
	if (self->command && !self->command[0])
		self->command = NULL;
	NODE_FOR_EACH(item, self->metrics) {
		struct entry *entry =
			memset(&self->entries[self->outputs.count], 0, sizeof(*entry));
		struct perf_output *output = outputs_add_count(
			&self->outputs, item, false, (struct option_table){ entry_options, entry });

		if (output) {
			output->unit = entry->unit;
			output->shows_event_unit = entry->uses_perf_unit;
		}
	}
	self->outputs.collector = collector;
	self->outputs.longest_ns = collector->settings->duration_ns / 4 * 5 + WINDOW_SLACK_NS;

	int rc = outputs_add_expressions(&self->outputs, self->expressions, node, err);
	if (rc < 0)
		return rc;
	rc = resolve(self, err);
	if (rc < 0)
		return rc;
	bind_outputs(self);
	return 0;
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	const struct perf_cmd *self = (const void *)collector;

	command_list_missing(collector, out, self->command ?: "perf");
	outputs_list_unsent(&self->outputs, &self->machine.pmus, out);
}

static void describe(const struct collector *collector, struct buf *out)
{
	outputs_describe(&((const struct perf_cmd *)collector)->outputs, out);
}

/* Starts perf with the event `only`, or with all usable events if that is NULL. */
static int launch(struct perf_cmd *self, const struct perf_item *only, bool is_verbose,
		  const struct collector_tick *tick, struct error *err)
{
	AUTO_FREE const char **names = calloc(self->events.count + 1, sizeof(*names));
	struct perf_request request = self->request;

	if (!names)
		return error_no_memory(err);
	FOR_EACH(item, self->events.items, self->events.count)
		if (only ? item == only : !item->problem.text[0])
			names[request.event_count++] = item->spelling;
	if (!request.event_count)
		return error_set(err, ENODATA, "no event is left for perf to count");
	request.events = names;
	request.is_verbose = is_verbose;

	int rc = perf_process_start(&self->perf, &request, tick->waiter, err);
	if (rc == -ECHILD && !request.lacks_json && perf_process_has_refused_json(&self->perf)) {
		self->request.lacks_json = request.lacks_json = true;
		rc = perf_process_start(&self->perf, &request, tick->waiter, err);
	}
	if (rc == -ENOENT)
		error_format(err,
			     "cannot find %.200s; install perf (linux-perf), or set perf_command",
			     request.command);
	return rc;
}

/* One event that perf refuses fails the whole command, so then each is tried alone. */
static int try_events_singly(struct perf_cmd *self, const struct collector_tick *tick,
			     struct error *err)
{
	struct error first = *err;
	bool any_is_good = false;

	FOR_EACH(item, self->events.items, self->events.count) {
		int rc = item->problem.text[0] ? -ECHILD
					       : launch(self, item, false, tick, &item->problem);

		perf_process_stop(&self->perf, true);
		if (rc < 0 && rc != -ECHILD)
			return error_set(err, -rc, "%s", item->problem.text);
		if (rc == 0)
			item->problem.text[0] = '\0';
		any_is_good |= rc == 0;
	}
	return any_is_good ? 0 : error_set(err, ECHILD, "%s", first.text);
}

/* perf knows more event names than we do. With -vv, it prints the PMUs that it opens for them. */
static int learn_events(struct perf_cmd *self, const struct collector_tick *tick, struct error *err)
{
	FOR_EACH(item, self->events.items, self->events.count) {
		if (!item->is_perf_only)
			continue;

		int rc = launch(self, item, true, tick, err);
		perf_process_stop(&self->perf, true);
		/* An event that perf refuses is dealt with when all are started together. */
		if (rc == -ECHILD)
			continue;
		if (rc < 0)
			return rc;
		rc = perf_events_learn(&self->events, item, buf_str(&self->perf.messages), err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int launch_accepted_events(struct perf_cmd *self, const struct collector_tick *tick,
				  struct error *err)
{
	int rc = launch(self, NULL, false, tick, err);

	if (rc != -ECHILD)
		return rc;
	rc = try_events_singly(self, tick, err);
	if (rc < 0)
		return rc;
	return launch(self, NULL, false, tick, err);
}

static int start(struct perf_cmd *self, const struct collector_tick *tick, struct error *err)
{
	int rc = resolve(self, err);

	if (rc < 0)
		return rc;
	if (cpuset_is_empty(&self->request.cpus))
		return error_set(err, ENODEV, "every CPU is quiet, so perf is not run");
	rc = learn_events(self, tick, err);
	if (rc < 0)
		return rc;
	rc = launch_accepted_events(self, tick, err);
	if (rc < 0)
		return rc;
	bind_outputs(self);
	return 0;
}

static void release(struct collector *collector)
{
	perf_process_stop(&((struct perf_cmd *)collector)->perf, false);
}

static int measure(struct perf_cmd *self, const struct collector_tick *tick, struct error *err)
{
	struct perf_window window;
	int rc = perf_process_count(&self->perf, self->request.window_ns, tick->next_ns,
				    tick->waiter, &window, err);

	if (rc < 0)
		return rc;
	rc = perf_events_read(&self->events, self->perf.rows.data, &window, err);
	if (rc < 0)
		return rc;
	/* A CPU that was offline for a moment has lost its counters, and only a new perf revives
	 * them. */
	if (host_refresh(&self->machine.host) || self->events.has_dead_counter)
		perf_process_stop(&self->perf, true);
	outputs_send(&self->outputs, self->events.counters, self->events.counter_count, tick);
	return 0;
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct perf_cmd *self = (void *)collector;
	int rc = 0;

	if (tick->is_paused)
		return 0;
	if (self->perf.pid && host_refresh(&self->machine.host))
		perf_process_stop(&self->perf, true);
	if (!self->perf.pid)
		rc = start(self, tick, err);
	else if (child_has_ended(self->perf.pid) && (rc = measure(self, tick, err)) == -ECHILD) {
		notices_report(&collector->notices, "%s; it is started again", err->text);
		rc = start(self, tick, err);
	}
	if (rc == 0 && tick->kind == TICK_SAMPLE)
		rc = measure(self, tick, err);
	return rc == -EINTR ? 0 : rc;
}

static void close_collector(struct collector *collector)
{
	struct perf_cmd *self = (void *)collector;

	perf_process_free(&self->perf);
	outputs_free(&self->outputs);
	perf_events_free(&self->events);
	machine_free(&self->machine);
	free(self->entries);
}

const struct collector_type perf_cmd_collector = {
	.name = "perf_cmd",
	.source = "PerfCmdCollector",
	.group = "PerfCounter",
	.size = sizeof(struct perf_cmd),
	.options =
		(const struct option_row[]){
			{ "perf_command", option_text, offsetof(struct perf_cmd, command) },
			{ "metrics", option_list, offsetof(struct perf_cmd, metrics), true },
			{ "expressions", option_list, offsetof(struct perf_cmd, expressions) },
			{ 0 },
		},
	.capabilities = CAPABILITY(CAP_PERFMON),
	.measures_alone = true,
	.configure = configure,
	.describe = describe,
	.list_unsent = list_unsent,
	.close = close_collector,
	.collect = collect,
	.release = release,
};
