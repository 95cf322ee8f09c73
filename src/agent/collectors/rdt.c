/* Cache occupancy, memory bandwidth and IPC for groups of cores or processes, and for cgroups. */
#include "rdt/rdt.h"

#include "agent/collectors/by_cgroup.h"
#include "host/user.h"
#include "perf/group.h"

struct rdt_collector {
	struct collector collector;
	const struct config_node *cores, *processes;
	bool may_multiplex;
	struct rdt_plan plan;
	struct rdt_request request;
	struct error first_fault; /* why it could not be opened at the start, or empty */
	struct rdt *rdt;
};

static int read_core_groups(struct rdt_collector *self, struct error *err)
{
	struct host host;
	int rc = host_read(self->collector.settings->root, &host, err);

	if (rc < 0)
		return rc;
	if (!texts_count(self->cores) &&
	    (texts_count(self->processes) || followed_selects_any(&self->plan.selection)))
		return 0;
	for (size_t i = 0; i < texts_count(self->cores); i++) {
		const struct config_node *group = texts_at(self->cores, i);

		rc = rdt_plan_add_cores(&self->plan, &host, group->text, err);
		if (rc < 0)
			return node_wrap(group, err, rc);
	}
	return rdt_plan_default_cores(&self->plan, &host, err);
}

static int read_plan(struct rdt_collector *self, struct error *err)
{
	int rc = read_core_groups(self, err);

	if (rc < 0)
		return rc;
	for (size_t i = 0; i < texts_count(self->processes); i++) {
		const struct config_node *group = texts_at(self->processes, i);

		rc = rdt_plan_add_processes(&self->plan, group->text, err);
		if (rc < 0)
			return node_wrap(group, err, rc);
	}
	return 0;
}

static int configure(struct collector *collector, const struct config_node *node, struct error *err)
{
	struct rdt_collector *self = (void *)collector;
	const struct collector_settings *settings = collector->settings;
	struct error words;
	int rc = read_plan(self, err);

	if (rc < 0)
		return rc;
	FOR_EACH(spec, self->plan.specs, self->plan.count)
		if (rdt_spec_remark(spec, &words))
			node_warn(node, "%s", words.text);
	texts_check(collector->excluded, rdt_measure_names, RDT_MEASURES);
	self->request = (struct rdt_request){ settings->root,
					      &self->plan,
					      settings->quiet,
					      settings->interval_ns,
					      settings->quiet_max_age_ns,
					      .notices = &collector->notices,
					      .may_multiplex = self->may_multiplex ||
							       settings->may_multiplex,
					      .multiplex_switch = "\"multiplex\": true" };
	for (enum rdt_measure measure = 0; measure < RDT_MEASURES; measure++)
		self->request.wants[measure] =
			!texts_have(collector->excluded, rdt_measure_names[measure]);
	if (rdt_open(&self->rdt, &self->request, &words) < 0) {
		notices_report(&collector->notices, "%s", words.text);
		self->first_fault = words;
	}
	return 0;
}

static void describe(const struct collector *collector, struct buf *out)
{
	const struct rdt_collector *self = (const void *)collector;

	FOR_EACH(spec, self->plan.specs, self->plan.count)
		buf_printf(out, "  group %s: %s\n", spec->name,
			   spec->kind == RDT_CORES ? cpuset_label(&spec->cpus).text : "processes");
	by_cgroup_describe(&self->plan.selection, out);
}

static void list_unsent(struct collector *collector, struct buf *out)
{
	const struct rdt_collector *self = (const void *)collector;

	if (self->first_fault.text[0])
		collector_add_unsent(collector, out, NULL, self->first_fault.text);
}

/* Looks up the tick's tracepoint while we are still root. The id stays cached. */
static void find_tick(struct collector *collector, UNUSED bool is_paused)
{
	struct group_tick_source tick;
	struct error unused;

	tick_source_find(collector->settings->root, &tick, &unused);
}

/* cc-metric-store tells series apart by their type and its id, and ignores a tag like group. */
static void start_metric(struct collector_metric *metric, const struct collector *collector,
			 const struct collector_tick *tick, const char *name,
			 const struct rdt_spec *spec)
{
	if (spec->cgroup) {
		by_cgroup_start_metric(metric, collector, tick, name, spec->cgroup);
		return;
	}
	if (cpuset_count(&spec->cpus) == 1)
		metric_start(metric, collector, tick, name, LEVEL_HWTHREAD,
			     cpuset_next(&spec->cpus, 0));
	else
		metric_start_named(metric, collector, tick, name, "group", spec->name);
	message_set_tag(&metric->message, spec->kind == RDT_CORES ? "cores" : "processes",
			spec->name);
}

static void send_group(const struct rdt_collector *self, const struct rdt_spec *spec,
		       const struct rdt_value *values, const struct collector_tick *tick)
{
	static const char *const units[RDT_MEASURES] = { "bytes", "bytes/sec", "bytes/sec",
							 "bytes/sec" };
	struct collector_metric metric;

	for (enum rdt_measure measure = 0; measure < RDT_MEASURES; measure++) {
		if (values[measure].absent || !self->request.wants[measure])
			continue;
		start_metric(&metric, &self->collector, tick, rdt_measure_names[measure], spec);
		if (units[measure])
			message_set_meta(&metric.message, "unit", units[measure]);
		metric_send(&metric, tick, VALUE_FLOAT(values[measure].value));
	}
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct rdt_collector *self = (void *)collector;
	int rc = self->rdt ? 0 : rdt_open(&self->rdt, &self->request, err);

	if (rc < 0)
		return rc;
	rdt_read(self->rdt, !tick->is_paused);
	for (size_t i = 0; i < rdt_count_groups(self->rdt); i++)
		send_group(self, rdt_spec_of(self->rdt, i), rdt_values(self->rdt, i), tick);
	return rdt_refusal(self->rdt) ? error_set(err, EPERM, "%s", rdt_refusal(self->rdt)) : 0;
}

static void release(struct collector *collector)
{
	struct rdt_collector *self = (void *)collector;

	if (self->rdt)
		rdt_release_counters(self->rdt);
}

/* Removing a group waits for the same lock in the kernel as a reading. */
static void finish(struct collector *collector)
{
	rdt_close(MOVE(((struct rdt_collector *)collector)->rdt));
}

static void close_collector(struct collector *collector)
{
	finish(collector);
	rdt_plan_free(&((struct rdt_collector *)collector)->plan);
}

const struct collector_type rdt_collector = {
	.name = "rdt",
	.source = "RDTCollector",
	.group = "RDT",
	.size = sizeof(struct rdt_collector),
	.options =
		(const struct option_row[]){
			{ "cores", option_texts, offsetof(struct rdt_collector, cores) },
			{ "processes", option_texts, offsetof(struct rdt_collector, processes) },
			{ "cgroups", by_cgroup_read_cgroups,
			  offsetof(struct rdt_collector, plan.selection) },
			{ "jobs", by_cgroup_read_jobs,
			  offsetof(struct rdt_collector, plan.selection) },
			{ "multiplex", option_switch,
			  offsetof(struct rdt_collector, may_multiplex) },
			{ 0 },
		},
	.capabilities =
		CAPABILITY(CAP_PERFMON) | CAPABILITY(CAP_IPC_LOCK) | CAPABILITY(CAP_DAC_OVERRIDE),
	.configure = configure,
	.describe = describe,
	.list_unsent = list_unsent,
	.open = find_tick,
	.close = close_collector,
	.collect = collect,
	.release = release,
	.finish = finish,
};
