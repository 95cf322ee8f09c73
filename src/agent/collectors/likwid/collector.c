/* The likwid collector: reads a site's event sets, and counts them through perf events. */
#include "agent/collectors/collector.h"

#include <limits.h>

#include "agent/collectors/likwid/counts.h"
#include "agent/collectors/likwid/evaluate.h"
#include "agent/collectors/likwid/groups.h"
#include "agent/collectors/likwid/lock_file.h"
#include "base/duration.h"
#include "host/user.h"

#define DEFAULT_LOCK_FILE "/run/likwid.lock"
#define SET_LIMIT 32
#define COUNTER_LIMIT 256 /* in each set */
#define METRIC_LIMIT 1024

struct likwid_collector {
	struct collector collector;
	const struct config_node *sets, *global_metrics, *groups;
	const char *given_lock_file;
	bool may_multiplex;

	char lock_file[PATH_MAX];
	uid_t former_owner;
	struct machine machine;
	struct likwid_plan plan;
	struct likwid_counts counts;
	bool is_open;
};

/* The keys of one metric. */
struct entry {
	struct likwid_metric metric;
	const char *formula;
};

#define METRIC(member) offsetof(struct entry, metric.member)

static const struct option_row metric_options[] = {
	{ "name", option_name, METRIC(name), true },
	{ "calc", option_name, offsetof(struct entry, formula), true },
	{ "type scope", option_level, METRIC(level), true },
	{ "unit", option_text, METRIC(unit) },
	{ "publish", option_switch, METRIC(is_published) },
	{ "send_core_total_values", option_switch, METRIC(has_total[LEVEL_CORE]) },
	{ "send_socket_total_values", option_switch, METRIC(has_total[LEVEL_SOCKET]) },
	{ "send_node_total_values", option_switch, METRIC(has_total[LEVEL_NODE]) },
	{ 0 },
};

/* A wrong entry costs only itself, and the global metrics that read it. */
static int read_metrics(struct likwid_collector *self, const struct config_node *list, size_t set,
			struct error *err)
{
	NODE_FOR_EACH(node, list) {
		struct entry entry = { .metric.set = set };
		struct likwid_metric *metric = &entry.metric;
		struct error why;

		if (self->plan.metric_count == METRIC_LIMIT)
			return node_fail(node, err, "there may be at most %d metrics",
					 METRIC_LIMIT);
		if (options_read(node, metric_options, &entry, &why) < 0) {
			metric->fault = why;
			metric->is_published = true;
		}
		metric->name = metric->name ?: "a metric without a name";
		metric->is_published &= !collector_excludes(&self->collector, metric->name);
		metric->is_of_first_cpu = metric->level == LEVEL_SOCKET;
		if (likwid_add_metric(&self->plan, metric, entry.formula, false) < 0)
			return error_no_memory(err);
	}
	return 0;
}

static int read_set(struct likwid_collector *self, const struct config_node *node,
		    struct error *err)
{
	struct set_keys {
		const struct config_node *events, *metrics;
	} keys = { 0 };
	static const struct option_row options[] = {
		{ "events", option_pairs, offsetof(struct set_keys, events), true },
		{ "metrics", option_list, offsetof(struct set_keys, metrics) },
		{ 0 },
	};
	int rc = options_read(node, options, &keys, err);

	if (rc < 0)
		return rc;
	if (node->index >= SET_LIMIT || keys.events->count > COUNTER_LIMIT)
		return node_fail(node, err, "there may be at most %d sets, of %d events each",
				 SET_LIMIT, COUNTER_LIMIT);
	self->plan.set_count = node->index + 1;
	NODE_FOR_EACH(event, keys.events)
		if (event->kind != NODE_NULL &&
		    likwid_add_counter(&self->plan, node->index, event->key, event->text) < 0)
			return error_no_memory(err);
	return read_metrics(self, keys.metrics, node->index, err);
}

static int read_groups(struct likwid_collector *self, struct error *err)
{
	unsigned groups = 0;

	for (size_t i = 0; i < texts_count(self->groups); i++)
		if (likwid_group_parse(texts_at(self->groups, i)->text, &groups, err) < 0)
			return node_wrap(texts_at(self->groups, i), err, -EINVAL);
	if (!groups)
		return 0;

	/* One file serves nodes of several kinds, so an unknown CPU is no fault of the file. */
	struct likwid_metric all = { "every metric of its groups", .is_published = true };
	int rc = likwid_groups_add(&self->plan, groups, &self->machine.host, &all.fault);
	if (rc == -ENOENT)
		rc = likwid_add_metric(&self->plan, &all, NULL, false);
	return rc < 0 ? error_no_memory(err) : 0;
}

static bool reads_one_cpu_alone(const struct likwid_plan *plan, const struct likwid_metric *metric)
{
	FOR_EACH(input, metric->inputs, metric->input_count)
		if (metric->set == LIKWID_GLOBAL ? plan->metrics[*input].level == LEVEL_HWTHREAD
						 : plan->counters[*input].scope <= LEVEL_CORE &&
							   !plan->counters[*input].is_always_zero)
			return metric->is_of_first_cpu;
	return false;
}

static void report_problems(struct likwid_collector *self)
{
	struct notices *notices = &self->collector.notices;

	FOR_EACH(metric, self->plan.metrics, self->plan.metric_count)
		if (metric->is_published && metric->problem.text[0])
			notices_report_once(notices, "%s is not sent: %s", metric->name,
					    metric->problem.text);
		else if (metric->is_published && reads_one_cpu_alone(&self->plan, metric))
			notices_report_once(
				notices,
				"%s covers only the first CPU of each socket, as in "
				"cc-metric-collector; for all of them, give it the type "
				"hwthread and send_socket_total_values",
				metric->name);
}

/* Works out what to count on the machine as it was last read. */
static int resolve(struct likwid_collector *self, struct error *err)
{
	const struct collector_settings *settings = self->collector.settings;
	const struct counting_request on_quiet_cpus = {
		.interval_ns = settings->interval_ns,
		.is_lasting = true,
		.quiet_max_age_ns = settings->quiet_max_age_ns,
		.multiplexing = self->may_multiplex || settings->may_multiplex
					? MULTIPLEX_ANYWHERE
					: MULTIPLEX_UNLESS_QUIET,
		.multiplex_switch = "\"multiplex\": true",
	};
	int rc = likwid_resolve(&self->plan, &self->machine, &self->machine.topology.cpus, err);

	if (rc < 0)
		return rc;
	report_problems(self);
	return likwid_counts_prepare(&self->counts, &self->plan, &on_quiet_cpus, true, err);
}

static int configure(struct collector *collector, const struct config_node *node, struct error *err)
{
	struct likwid_collector *self = (void *)collector;
	const struct collector_settings *settings = collector->settings;
	int rc = machine_read(&self->machine, settings->root, settings->quiet, err);

	NODE_FOR_EACH(set, self->sets)
		if (rc == 0)
			rc = read_set(self, set, err);
	if (rc == 0)
		rc = read_metrics(self, self->global_metrics, LIKWID_GLOBAL, err);
	if (rc == 0)
		rc = read_groups(self, err);
	if (rc < 0)
		return rc;
	if (!self->plan.metric_count)
		node_warn(node, "sends nothing without groups, or eventsets with metrics");
	if (self->given_lock_file)
		STR_COPY(self->lock_file, self->given_lock_file);
	else
		STR_FORMAT(self->lock_file, "%s" DEFAULT_LOCK_FILE, settings->root);
	self->former_owner = likwid_lock_former_owner();
	return resolve(self, err);
}

/* The turns are cut short if they would leave less than a fifth of the interval. */
static uint64_t turn_ns(const struct likwid_collector *self)
{
	const struct collector_settings *settings = self->collector.settings;

	return MIN(settings->duration_ns,
		   settings->interval_ns / 5 * 4 / MAX(self->counts.turn_count, 1));
}

static void describe(const struct collector *collector, struct buf *out)
{
	const struct likwid_collector *self = (const void *)collector;

	FOR_EACH(metric, self->plan.metrics, self->plan.metric_count)
		if (metric->is_published && !metric->problem.text[0])
			buf_printf(out, "  %s per %s\n", metric->name, level_names[metric->level]);
	FOR_EACH(counter, self->plan.counters, self->plan.counter_count)
		if (counter->is_needed && !counter->is_always_zero)
			buf_printf(out, "  set %zu counts %s as %s\n", counter->set + 1,
				   counter->event_name, counter->spelling.text);
	if (self->counts.turn_count)
		buf_printf(out, "  each set has a turn of %s\n",
			   duration_label(turn_ns(self)).text);
	if (self->counts.together.events.count && !cpuset_is_empty(&self->machine.host.quiet))
		buf_printf(out,
			   "  on the quiet %s, only the events that fit together are counted\n",
			   cpuset_label(&self->machine.host.quiet).text);
}

static bool reads_spared_counter(const struct likwid_plan *plan, const struct likwid_metric *metric)
{
	FOR_EACH(input, metric->inputs, metric->input_count)
		if (!cpuset_is_empty(&plan->counters[*input].spared_cpus))
			return true;
	return false;
}

static bool needs_quiet_cpu(const struct likwid_plan *plan, const struct likwid_metric *metric)
{
	if (metric->set != LIKWID_GLOBAL)
		return reads_spared_counter(plan, metric);
	FOR_EACH(input, metric->inputs, metric->input_count)
		if (reads_spared_counter(plan, &plan->metrics[*input]))
			return true;
	return false;
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	const struct likwid_collector *self = (const void *)collector;

	FOR_EACH(metric, self->plan.metrics, self->plan.metric_count)
		if (metric->is_published && metric->problem.text[0])
			collector_add_unsent(collector, out, metric->name, metric->problem.text);
		else if (metric->is_published && needs_quiet_cpu(&self->plan, metric))
			collector_add_unsent(collector, out, metric->name, likwid_on_quiet_cpu);
}

static bool must_pause(const struct collector *collector, uid_t our_uid, struct error *why)
{
	const struct likwid_collector *self = (const void *)collector;

	return self->lock_file[0] &&
	       likwid_lock_is_taken(self->lock_file, our_uid, self->former_owner, why);
}

static void release(struct collector *collector)
{
	struct likwid_collector *self = (void *)collector;

	likwid_counts_close(&self->counts);
	self->is_open = false;
}

static void open_counters(struct collector *collector, bool is_paused)
{
	struct likwid_collector *self = (void *)collector;
	struct group_tick_source tick;
	struct error why;

	if (self->sets && self->lock_file[0] && likwid_lock_create(self->lock_file, &why) < 0)
		notices_report_once(&collector->notices,
				    "%s; a prolog that chowns it must create it", why.text);
	/* The tick's tracepoint can be looked up only as root, and its id stays cached. */
	tick_source_find(collector->settings->root, &tick, &why);
	self->is_open = !is_paused && likwid_counts_open(&self->counts, &why) == 0;
}

/* Opens the counters, anew if CPUs have come, gone or become quiet. */
static int follow_machine(struct likwid_collector *self, struct error *err)
{
	const struct collector_settings *settings = self->collector.settings;
	int rc = 0;

	if (!self->counts.plan || host_refresh(&self->machine.host)) {
		likwid_counts_free(&self->counts);
		self->is_open = false;
		rc = machine_read(&self->machine, settings->root, settings->quiet, err);
		if (rc == 0)
			rc = resolve(self, err);
		if (rc < 0)
			likwid_counts_free(&self->counts);
	}
	if (rc == 0 && !self->is_open)
		rc = likwid_counts_open(&self->counts, err);
	self->is_open = rc == 0;
	return rc;
}

/* Returns false if a pause or a stop has cut a turn short. */
static bool measure(struct likwid_collector *self, const struct collector_tick *tick)
{
	struct likwid_counts *counts = &self->counts;
	uint64_t ns = turn_ns(self);
	double seconds = (double)ns / (double)NS_PER_S;

	likwid_counts_clear(counts);
	FOR_EACH(turn, counts->turns, counts->turn_count) {
		counting_resume(turn->counting);

		int rc = waiter_wait(tick->waiter, clock_ns(CLOCK_MONOTONIC) + ns, NULL, 0);
		if (rc != -EINTR)
			likwid_counts_take(counts, turn, seconds, false);
		counting_suspend(turn->counting);
		if (rc == -EINTR)
			return false;
	}
	likwid_counts_take(counts, &counts->together, seconds, false);
	likwid_evaluate(&self->plan, seconds);
	return true;
}

/* As in cc-metric-collector, a core's id is that of its first CPU. */
static int object_id(const struct likwid_plan *plan, enum topology_level level, int first_cpu)
{
	const struct topology *topology = &plan->machine->topology;

	if (level <= LEVEL_CORE)
		return first_cpu;
	return topology->levels[level].ids[topology_object_of(topology, level, first_cpu)];
}

static void send_level(struct likwid_collector *self, const struct likwid_metric *metric,
		       enum topology_level level, const struct collector_tick *tick)
{
	const struct likwid_plan *plan = &self->plan;
	struct cpuset first_cpus = likwid_objects(plan, level), missing = { 0 };
	struct collector_metric message;
	const char *reason = NULL;

	CPUSET_FOR_EACH(cpu, &first_cpus) {
		struct likwid_value value = level == metric->level
						    ? metric->values[cpu]
						    : likwid_total(plan, metric, level, cpu);

		if (value.absent && value.absent != likwid_invalid) {
			reason = reason ?: value.absent;
			cpuset_add(&missing, cpu);
		}
		if (value.absent)
			continue;
		metric_start(&message, &self->collector, tick, metric->name, level,
			     object_id(plan, level, cpu));
		if (metric->unit && metric->unit[0])
			message_set_meta(&message.message, "unit", metric->unit);
		metric_send(&message, tick, VALUE_FLOAT(value.number));
	}
	if (reason && level == metric->level)
		notices_report(&self->collector.notices, "%s has no value: %s\t(%s%s)",
			       metric->name, reason, level == LEVEL_HWTHREAD ? "" : "counted on ",
			       cpuset_label(&missing).text);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct likwid_collector *self = (void *)collector;

	if (tick->is_paused)
		return 0;

	int rc = follow_machine(self, err);
	if (rc < 0 || tick->kind != TICK_SAMPLE || !measure(self, tick))
		return rc;
	FOR_EACH(metric, self->plan.metrics, self->plan.metric_count) {
		if (!metric->is_published || metric->problem.text[0])
			continue;
		for (enum topology_level level = metric->level; level < LEVELS; level++)
			if (level == metric->level ||
			    (metric->has_total[level] &&
			     topology_nests(&self->machine.topology, metric->level, level)))
				send_level(self, metric, level, tick);
	}
	return 0;
}

static void close_collector(struct collector *collector)
{
	struct likwid_collector *self = (void *)collector;

	likwid_counts_free(&self->counts);
	likwid_plan_free(&self->plan);
	machine_free(&self->machine);
}

#define AT(member) offsetof(struct likwid_collector, member)

const struct collector_type likwid_collector = {
	.name = "likwid",
	.source = "LikwidCollector",
	.group = "PerfCounter",
	.size = sizeof(struct likwid_collector),
	.options =
		(const struct option_row[]){
			{ "eventsets", option_list, AT(sets) },
			{ "globalmetrics", option_list, AT(global_metrics) },
			{ "groups", option_texts, AT(groups) },
			{ "invalid_to_zero nan_to_zero", option_switch,
			  AT(plan.has_zero_for_invalid) },
			{ "lockfile_path", option_text, AT(given_lock_file) },
			{ "multiplex", option_switch, AT(may_multiplex) },
			/* These are for liblikwid, which is not used. */
			{ "force_overwrite" },
			{ "access_mode" },
			{ "accessdaemon_path" },
			{ "liblikwid_path" },
			{ 0 },
		},
	.capabilities = CAPABILITY(CAP_PERFMON) | CAPABILITY(CAP_IPC_LOCK),
	.measures_alone = true,
	.configure = configure,
	.describe = describe,
	.list_unsent = list_unsent,
	.must_pause = must_pause,
	.open = open_counters,
	.close = close_collector,
	.collect = collect,
	.release = release,
};
