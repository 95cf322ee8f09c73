/* The perf_event collector: counts continuously, through perf_event_open. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "agent/collectors/by_cgroup.h"
#include "agent/collectors/perf/event_cgroups.h"
#include "base/kfile.h"
#include "host/user.h"
#include "perf/machine.h"

enum choice {
	UNSET,
	NO,
	YES
};

/* The keys of one event's entry, apart from those of its output. */
struct entry {
	const char *event, *pmu;
	uint64_t config[3];
	const struct config_node *scale_file;
	enum choice excludes_kernel, excludes_hypervisor;
	bool per_hwthread, per_socket;
	struct cpuset cpus;
	size_t index; /* among the events */
};

struct perf_event {
	struct collector collector;
	const struct config_node *event_list, *expressions;
	bool may_multiplex;
	enum choice counts_whole_cpus;
	struct followed_selection selection;
	struct entry *entries; /* one for each count of `outputs` */
	struct outputs outputs;

	struct machine machine;
	struct events events;
	struct cpuset *event_cpus;
	struct counting_request request;
	bool is_started;
	struct perf_counting *counting; /* of whole CPUs; may be NULL */
	struct followed_list followed;
};

static int read_choice(const struct config_node *node, void *place, struct error *err)
{
	bool is_on = false;
	int rc = option_switch(node, &is_on, err);

	*(enum choice *)place = is_on ? YES : NO;
	return rc;
}

#define AT(member) offsetof(struct entry, member)

static const struct option_row entry_options[] = {
	{ "event", option_name, AT(event) },
	{ "unit", option_text, AT(pmu) },
	{ "config", option_hex, AT(config[0]) },
	{ "config1", option_hex, AT(config[1]) },
	{ "config2", option_hex, AT(config[2]) },
	{ "scale_file", option_text_node, AT(scale_file) },
	{ "exclude_kernel", read_choice, AT(excludes_kernel) },
	{ "exclude_hypervisor", read_choice, AT(excludes_hypervisor) },
	{ "per_hwthread", option_switch, AT(per_hwthread) },
	{ "per_socket", option_switch, AT(per_socket) },
	{ "cpus", option_cpus, AT(cpus) },
	{ 0 },
};

/* Returns the first key that describes an event by its raw code, or NULL. */
static const struct config_node *find_raw_key(const struct config_node *node)
{
	static const char *const keys[] = { "config", "config1", "config2", "unit" };

	FOR_EACH(key, keys, ARRAY_SIZE(keys)) {
		const struct config_node *found = node_find(node, *key);

		if (found)
			return found;
	}
	return NULL;
}

static int check_entry(const struct config_node *node, const struct entry *entry, struct error *err)
{
	const struct config_node *config = node_find(node, "config");
	const struct config_node *raw = find_raw_key(node);

	if (entry->event && raw)
		return node_fail(raw, err, "cannot be used with event%s",
				 raw == node_find(node, "unit")
					 ? "; it names a PMU, and a unit of measure belongs in meta"
					 : "");
	if (!entry->event && (!config || !config->text[0]))
		return node_fail(node, err, "it needs the key event or config");
	if (entry->pmu && strpbrk(entry->pmu, "/,{}"))
		return node_fail(node_find(node, "unit"), err, "is not the name of a PMU");
	if (node_find(node, "cpus") && cpuset_is_empty(&entry->cpus))
		return node_fail(node_find(node, "cpus"), err, "names no CPU");
	return 0;
}

static int read_scale(const char *root, const struct config_node *file, double *out,
		      struct error *err)
{
	AUTO_FREE char *path = node_path(file);
	AUTO_BUF struct buf text = { 0 };
	char *end;

	if (!path)
		return error_no_memory(err);

	int rc = kfile_read(str_after(path, "/sys/") ? root : "", &text, "%s", path);
	if (rc < 0)
		return error_system(err, -rc, "scale_file: cannot read %.200s", path);
	*out = strtod(buf_str(&text), &end);
	if (end[strspn(end, " \t\r\n")] || !isfinite(*out) || *out <= 0)
		return error_set(err, EINVAL, "scale_file: %.200s holds no number above 0", path);
	return 0;
}

static bool is_on_core(const struct event_part *part)
{
	return part->pmu ? part->pmu->is_core : part->attr.type == PERF_TYPE_RAW;
}

/* By default, a raw event of a core PMU excludes the kernel and the hypervisor. */
static void adjust(const struct entry *entry, struct event_part *part)
{
	bool by_default = !entry->event && is_on_core(part);

	if (!entry->event) {
		part->added_long &= ~entry->config[1];
		part->attr.config1 = entry->config[1] | part->added_long;
		part->attr.config2 = entry->config[2];
	}
	if (entry->excludes_kernel || by_default)
		part->attr.exclude_kernel = entry->excludes_kernel != NO;
	if (entry->excludes_hypervisor || by_default)
		part->attr.exclude_hv = entry->excludes_hypervisor != NO;
}

static int parse_entry(struct perf_event *self, const struct entry *entry, struct error *err)
{
	struct cpuset missing = cpuset_minus(&entry->cpus, &self->machine.host.present);
	char raw[128];
	double scale = 0;

	if (entry->pmu && entry->pmu[0])
		STR_FORMAT(raw, "%.64s/config=%#" PRIx64 "/", entry->pmu, entry->config[0]);
	else
		STR_FORMAT(raw, "r%" PRIx64, entry->config[0]);

	int rc = events_parse(&self->events, &self->machine.pmus, entry->event ?: raw, err);
	if (rc < 0)
		return rc;

	struct event *event = &self->events.events[entry->index];
	if (self->events.count != entry->index + 1)
		return error_set(
			err, EINVAL,
			"an entry takes one event; those of a PMU are grouped where they fit");
	if (event->problem)
		return error_set(err, EINVAL, "%s", event->problem);
	if (cpuset_equal(&missing, &entry->cpus) && !cpuset_is_empty(&missing))
		return host_check_online(&self->machine.host, &missing, err);
	if (entry->scale_file && entry->scale_file->text[0] &&
	    (rc = read_scale(self->machine.host.root, entry->scale_file, &scale, err)) < 0)
		return rc;
	FOR_EACH(part, event->parts, event->part_count) {
		if ((part->attr.exclude_kernel && entry->excludes_kernel == NO) ||
		    (part->attr.exclude_hv && entry->excludes_hypervisor == NO))
			return error_set(err, EINVAL,
					 "the event's modifiers contradict exclude_kernel or "
					 "exclude_hypervisor");
		adjust(entry, part);
		part->scale = scale ?: part->scale;
	}
	return 0;
}

static void add_event(struct perf_event *self, struct entry *entry,
		      const struct perf_output *output)
{
	struct notices *notices = &self->collector.notices;
	struct error why;

	entry->index = self->events.count;
	if (parse_entry(self, entry, &why) == 0) {
		if (self->events.events[entry->index].has_overlap)
			notices_report_once(
				notices,
				"%s: two terms set the same field, and are ORed, as by perf",
				node_place(output->node).text);
		return;
	}
	notices_report_once(notices, "%s: %s is skipped: %s", node_place(output->node).text,
			    output->name, why.text);
	for (; entry->index < self->events.count; entry->index++)
		self->events.events[entry->index].part_count = 0;
	entry->index = SIZE_MAX;
}

/* Works out what to count on the machine as it is now. */
static int resolve(struct perf_event *self, struct error *err)
{
	const struct collector_settings *settings = self->collector.settings;
	size_t count = self->outputs.count_of_counts;

	events_free(&self->events);
	free(MOVE(self->event_cpus));

	int rc = machine_read(&self->machine, settings->root, settings->quiet, err);
	if (rc < 0)
		return rc;
	for (size_t i = 0; i < count; i++)
		add_event(self, &self->entries[i], &self->outputs.items[i]);
	if (!(self->event_cpus = calloc(self->events.count + 1, sizeof(*self->event_cpus))))
		return error_no_memory(err);
	for (size_t i = 0; i < count; i++) {
		const struct entry *entry = &self->entries[i];
		struct perf_output *output = &self->outputs.items[i];

		output->event =
			entry->index == SIZE_MAX ? NULL : &self->events.events[entry->index];
		if (!output->event)
			continue;
		self->event_cpus[entry->index] =
			cpuset_is_empty(&entry->cpus) ? self->machine.host.online : entry->cpus;
		output->is_unsigned = output->event->parts->scale == 1 &&
				      !output->event->is_snapshot &&
				      !(entry->scale_file && entry->scale_file->text[0]);
		output->shows_event_unit = !entry->scale_file;
	}
	outputs_plan(&self->outputs, &self->machine.topology);
	self->request = (struct counting_request){
		.topology = &self->machine.topology,
		.host = &self->machine.host,
		.events = &self->events,
		.interval_ns = settings->interval_ns,
		.event_cpus = self->event_cpus,
		.is_lasting = true,
		.quiet_max_age_ns = settings->quiet_max_age_ns,
		.multiplexing = self->may_multiplex || settings->may_multiplex
					? MULTIPLEX_ANYWHERE
					: MULTIPLEX_UNLESS_QUIET,
		.multiplex_switch = "\"multiplex\": true",
	};
	return 0;
}

static int configure(struct collector *collector, const struct config_node *node, struct error *err)
{
	struct perf_event *self = (void *)collector;

	if (self->counts_whole_cpus == NO && !followed_selects_any(&self->selection))
		return node_fail(node, err,
				 "with \"whole_cpus\": false, it needs the key cgroups or jobs");
	self->followed = (struct followed_list){ collector->settings->root, &self->selection,
						 &collector->notices, event_cgroups_forget };
	if (!(self->entries = calloc(self->event_list->count + 1, sizeof(*self->entries))))
		return error_no_memory(err);
	NODE_FOR_EACH(item, self->event_list) {
		struct entry *entry =
			memset(&self->entries[self->outputs.count], 0, sizeof(*entry));
		struct perf_output *output = outputs_add_count(
			&self->outputs, item, true, (struct option_table){ entry_options, entry });

		if (!output)
			continue;
		output->wants_level[LEVEL_HWTHREAD] |= entry->per_hwthread;
		output->wants_level[LEVEL_SOCKET] |= entry->per_socket;
		if (check_entry(item, entry, err) < 0)
			outputs_reject(&self->outputs, err);
	}
	self->outputs.collector = collector;

	int rc = outputs_add_expressions(&self->outputs, self->expressions, node, err);
	if (rc < 0)
		return rc;
	return resolve(self, err);
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	const struct perf_event *self = (const void *)collector;

	outputs_list_unsent(&self->outputs, &self->machine.pmus, out);
}

static void describe(const struct collector *collector, struct buf *out)
{
	const struct perf_event *self = (const void *)collector;

	if (self->counts_whole_cpus != NO)
		outputs_describe(&self->outputs, out);
	by_cgroup_describe(&self->selection, out);
}

static void release(struct collector *collector)
{
	struct perf_event *self = (void *)collector;

	counting_close(MOVE(self->counting));
	followed_clear(&self->followed);
	self->is_started = false;
}

static int start(struct perf_event *self, struct error *err)
{
	int rc = self->counts_whole_cpus == NO
			 ? 0
			 : counting_open(&self->counting, &self->request, err);

	self->is_started = rc == 0;
	return rc;
}

static void open_counters(struct collector *collector, bool is_paused)
{
	struct perf_event *self = (void *)collector;
	struct group_tick_source tick;
	struct error why;

	/* Counters that are opened later need the tick's tracepoint, which only root can look up.
	 */
	tick_source_find(collector->settings->root, &tick, &why);
	if (!is_paused && start(self, &why) < 0)
		notices_report(&collector->notices, "%s", why.text);
}

static void advise(struct perf_event *self, const struct perf_counter *counters, size_t count)
{
	if (self->request.quiet_max_age_ns)
		return;
	FOR_EACH(counter, counters, count)
		if (counter->count.is_spared) {
			notices_report_once(&self->collector.notices,
					    "quiet CPUs are not interrupted for a value; "
					    "quiet_max_age would allow that");
			return;
		}
}

static void collect_whole_cpus(struct perf_event *self, const struct collector_tick *tick)
{
	size_t count;

	counting_read(self->counting, tick->kind == TICK_BASELINE);

	const struct perf_counter *counters = counting_counters(self->counting, &count);
	if (tick->kind == TICK_SAMPLE) {
		outputs_send(&self->outputs, counters, count, tick);
		advise(self, counters, count);
	}
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct perf_event *self = (void *)collector;

	if (tick->is_paused)
		return 0;
	if (self->is_started) {
		host_refresh(&self->machine.host);
		if (self->counting)
			collect_whole_cpus(self, tick);
		event_cgroups_collect(&self->followed, &self->request, &self->outputs, tick);

		/*
		 * A CPU that comes back is reopened by counting_read. A CPU that was never online
		 * before changes the topology, so everything is resolved again.
		 */
		struct cpuset added =
			cpuset_minus(&self->machine.host.online, &self->machine.topology.cpus);
		if (cpuset_is_empty(&added))
			return 0;
		release(collector);
	}

	int rc = resolve(self, err);
	if (rc == 0)
		rc = start(self, err);
	if (rc == 0)
		event_cgroups_collect(&self->followed, &self->request, &self->outputs, tick);
	return rc;
}

static void close_collector(struct collector *collector)
{
	struct perf_event *self = (void *)collector;

	release(collector);
	outputs_free(&self->outputs);
	events_free(&self->events);
	machine_free(&self->machine);
	free(self->event_cpus);
	free(self->entries);
	followed_selection_free(&self->selection);
}

const struct collector_type perf_event_collector = {
	.name = "perf_event",
	.source = "PerfEventCollector",
	.group = "PerfCounter",
	.size = sizeof(struct perf_event),
	.options =
		(const struct option_row[]){
			{ "events", option_list, offsetof(struct perf_event, event_list), true },
			{ "expressions", option_list, offsetof(struct perf_event, expressions) },
			{ "multiplex", option_switch, offsetof(struct perf_event, may_multiplex) },
			{ "cgroups", by_cgroup_read_cgroups,
			  offsetof(struct perf_event, selection) },
			{ "jobs", by_cgroup_read_jobs, offsetof(struct perf_event, selection) },
			{ "whole_cpus", read_choice,
			  offsetof(struct perf_event, counts_whole_cpus) },
			{ 0 },
		},
	.capabilities = CAPABILITY(CAP_PERFMON) | CAPABILITY(CAP_IPC_LOCK),
	.configure = configure,
	.describe = describe,
	.list_unsent = list_unsent,
	.open = open_counters,
	.close = close_collector,
	.collect = collect,
	.release = release,
};
