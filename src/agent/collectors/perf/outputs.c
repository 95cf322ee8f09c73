/* Reads the outputs' options, and chooses their levels. outputs_send.c computes their values. */
#include "agent/collectors/perf/outputs.h"

#include "base/log.h"
#include "perf/scope.h"

#define OUTPUT_LIMIT 1024

static int read_level(const struct config_node *node, void *place, struct error *err)
{
	enum topology_level level;
	int rc = option_level(node, &level, err);

	if (rc == 0)
		((bool *)place)[level] = true;
	return rc;
}

static int read_aggregation(const struct config_node *node, void *place, struct error *err)
{
	struct perf_output *output = place;
	const char *name;
	int rc = option_text(node, &name, err);

	output->has_aggregation = rc == 0 && aggregation_parse(name, &output->aggregation);
	if (rc == 0 && *name && !output->has_aggregation)
		node_warn(node,
			  "'%.40s' is none of sum, min, max, avg, mean and median, so the counts "
			  "are summed",
			  name);
	return rc;
}

#define AT(member) offsetof(struct perf_output, member)

static const struct option_row common_options[] = {
	{ "name metric", option_name, AT(name), true },
	{ "type", read_level, AT(wants_level) },
	{ "type_aggregation", read_aggregation },
	{ "publish", option_switch, AT(is_published) },
	{ "tags", option_pairs, AT(tags) },
	{ "meta", option_pairs, AT(meta) },
	{ 0 },
};

static void forget_series(struct perf_output *output)
{
	FOR_EACH(series, output->series, LEVELS)
		series_free(series);
}

static void output_free(struct perf_output *output)
{
	forget_series(output);
	expr_free(output->expr);
	free(output->needs);
}

void outputs_reject(struct outputs *outputs, const struct error *why)
{
	log_at(LOG_LEVEL_ERROR, "%s; this entry is skipped", why->text);
	output_free(&outputs->items[--outputs->count]);
	outputs->count_of_counts = MIN(outputs->count_of_counts, outputs->count);
	outputs->rejected++;
}

static struct perf_output *add_output(struct outputs *outputs, const struct config_node *node,
				      bool is_published, struct option_table own)
{
	struct perf_output *output = ARRAY_PUSH(outputs->items, outputs->count);
	struct error why;

	if (!output) {
		node_warn(node, "is skipped: out of memory");
		return NULL;
	}
	output->node = node;
	output->is_published = is_published;

	const struct option_table tables[] = { { common_options, output }, own };
	int rc = outputs->count > OUTPUT_LIMIT
			 ? node_fail(node, &why, "a collector takes up to %d entries", OUTPUT_LIMIT)
			 : options_read_all(node, tables, ARRAY_SIZE(tables), &why);
	if (rc == 0 && output->name[0] == '#')
		rc = node_fail(node, &why, "a name cannot start with #");
	if (rc == 0)
		return output;
	outputs_reject(outputs, &why);
	return NULL;
}

struct perf_output *outputs_add_count(struct outputs *outputs, const struct config_node *node,
				      bool is_published, struct option_table own)
{
	struct perf_output *output = add_output(outputs, node, is_published, own);

	outputs->count_of_counts = outputs->count;
	return output;
}

/* The subject is a number for each output, with `time` in the expression's own place. */
static struct value get_number(struct expr_run *run, const struct expr_binding *self,
			       UNUSED const struct value *arguments, UNUSED size_t count)
{
	return FLOAT(((const double *)run->subject)[self->number]);
}

struct binder {
	struct outputs *outputs;
	const char *repeated; /* a name that it used, and that two outputs have */
};

static bool bind_name(void *context, const char *name, bool is_call, struct expr_binding *out)
{
	struct binder *binder = context;
	struct perf_output *items = binder->outputs->items;
	size_t self = binder->outputs->count - 1;

	*out = (struct expr_binding){ get_number, .number = self };
	if (is_call)
		return false;
	for (size_t i = 0; i < self; i++) {
		if (!str_equal(items[i].name, name))
			continue;
		/* One event may be listed for several levels, under one name. */
		if (out->number == self)
			out->number = i;
		else
			binder->repeated = items[i].name;
	}
	if (out->number == self)
		return str_equal(name, "time");
	items[self].needs[out->number] = true;
	if (!items[out->number].needs)
		return true;
	for (size_t i = 0; i < out->number; i++)
		items[self].needs[i] |= items[out->number].needs[i];
	return true;
}

static int compile(struct outputs *outputs, struct perf_output *output,
		   const struct config_node *text, struct error *err)
{
	struct binder binder = { outputs };
	bool has_count = false;

	if (!(output->needs = calloc(outputs->count, sizeof(bool))))
		return error_no_memory(err);

	int rc = expr_compile(text->text, &(struct expr_names){ bind_name, &binder }, &output->expr,
			      err);
	if (rc < 0)
		return node_wrap(text, err, rc);
	if (binder.repeated)
		node_warn(text, "several entries are named %s; the first is used", binder.repeated);
	for (size_t i = outputs->count_of_counts; i + 1 < outputs->count; i++)
		if (output->needs[i] && outputs->items[i].has_aggregation)
			return node_fail(
				text, err,
				"%.60s has a type_aggregation, so another expression cannot use it",
				outputs->items[i].name);
	FOR_EACH(needs, output->needs, outputs->count_of_counts)
		has_count |= *needs;
	return has_count ? 0 : node_fail(text, err, "it names no count");
}

int outputs_add_expressions(struct outputs *outputs, const struct config_node *list,
			    const struct config_node *collector_node, struct error *err)
{
	struct own {
		const struct config_node *text;
		const char *unit;
	};
	static const struct option_row options[] = {
		{ "expression", option_text_node, offsetof(struct own, text), true },
		{ "unit", option_text, offsetof(struct own, unit) },
		{ 0 },
	};
	bool publishes = false;

	if (outputs->rejected && !outputs->count)
		return node_fail(collector_node, err, "every entry has an error");
	NODE_FOR_EACH(node, list) {
		struct own own = { 0 };
		struct perf_output *output =
			add_output(outputs, node, true, (struct option_table){ options, &own });

		if (output)
			output->unit = own.unit;
		if (output && compile(outputs, output, own.text, err) < 0)
			outputs_reject(outputs, err);
	}
	FOR_EACH(output, outputs->items, outputs->count)
		publishes |= output->is_published;
	if (!publishes)
		node_warn(collector_node, "sends nothing, as no entry has \"publish\": true");
	return 0;
}

static bool depends_on(const struct perf_output *output, const struct outputs *outputs,
		       const struct perf_output *count)
{
	return output == count || (output->needs && output->needs[count - outputs->items]);
}

static bool fits(const struct outputs *outputs, const struct perf_output *output,
		 enum topology_level level)
{
	FOR_EACH(count, outputs->items, outputs->count_of_counts)
		if (depends_on(output, outputs, count) &&
		    !scope_fits(outputs->topology, count->event, level))
			return false;
	return outputs->topology->levels[level].count;
}

/* The finest level at which all its counts can be had; LEVELS if there is none. */
static enum topology_level find_finest(const struct outputs *outputs,
				       const struct perf_output *output)
{
	enum topology_level level = LEVEL_HWTHREAD;

	FOR_EACH(count, outputs->items, outputs->count_of_counts)
		if (depends_on(output, outputs, count))
			level = MAX(level, scope_of(outputs->topology, count->event));
	while (level < LEVELS && !fits(outputs, output, level))
		level++;
	return level;
}

static void plan_output(const struct outputs *outputs, struct perf_output *output)
{
	struct notices *notices = &outputs->collector->notices;
	bool aggregates =
		output->has_aggregation && (output->expr || output->aggregation != AGGREGATE_SUM);
	bool wants_any = false;

	FOR_EACH(count, outputs->items, outputs->count_of_counts)
		if (depends_on(output, outputs, count) && !count->event) {
			if (output->expr)
				notices_report_once(notices, "%s is not sent, as %s is not counted",
						    output->name, count->name);
			return;
		}

	enum topology_level finest = find_finest(outputs, output);
	if (finest == LEVELS) {
		notices_report_once(notices, "%s is not sent: its counts have no level in common",
				    output->name);
		return;
	}
	output->for_cgroup_at = aggregates ? finest : LEVEL_NODE;
	for (enum topology_level level = 0; level < LEVELS; level++) {
		if (!output->wants_level[level])
			continue;
		wants_any = true;
		if (!outputs->topology->levels[level].count) {
			notices_report_once(notices, "%s is not sent per %s: sysfs shows none",
					    output->name, level_names[level]);
		} else if (aggregates ? topology_nests(outputs->topology, finest, level)
				      : fits(outputs, output, level)) {
			output->computed_at[level] = aggregates ? finest : level;
		} else {
			notices_report_once(notices, "%s cannot be given per %s, so it is per %s",
					    output->name, level_names[level], level_names[finest]);
			output->computed_at[finest] = finest;
		}
	}
	if (!wants_any)
		output->computed_at[finest] = finest;
}

static bool may_collide(const struct perf_output *a, const struct perf_output *b)
{
	if (!str_equal(a->name, b->name) || a->tags || b->tags || node_find(a->node, "cpus") ||
	    (a->event && b->event && a->event->part_count && b->event->part_count &&
	     !cpuset_overlaps(&a->event->parts->cpus, &b->event->parts->cpus)))
		return false;
	for (enum topology_level level = 0; level < LEVELS; level++)
		if (a->computed_at[level] != LEVELS && b->computed_at[level] != LEVELS)
			return true;
	return false;
}

void outputs_plan(struct outputs *outputs, const struct topology *topology)
{
	outputs->topology = topology;
	FOR_EACH(output, outputs->items, outputs->count) {
		forget_series(output);
		FOR_EACH(level, output->computed_at, LEVELS)
			*level = LEVELS;
		output->for_cgroup_at = LEVELS;
		if (output->is_published)
			plan_output(outputs, output);
		FOR_EACH(other, outputs->items, output - outputs->items)
			if (may_collide(output, other))
				notices_report_once(&outputs->collector->notices,
						    "%s: an earlier entry sends %s at the same "
						    "level, so the two may overwrite each other",
						    node_place(output->node).text, output->name);
	}
}

void outputs_describe(const struct outputs *outputs, struct buf *out)
{
	FOR_EACH(output, outputs->items, outputs->count)
		for (enum topology_level level = 0; level < LEVELS; level++)
			if (output->computed_at[level] != LEVELS)
				buf_printf(out, "  %s per %s\n", output->name, level_names[level]);
}

/* Returns why the count cannot be had here, or NULL. */
static const char *find_obstacle(const struct perf_output *count, const struct pmus *pmus)
{
	if (!count->event)
		return "cannot be counted, as a warning says";
	FOR_EACH(part, count->event->parts, count->event->part_count)
		if (!pmus->core_count && !part->pmu &&
		    (part->attr.type == PERF_TYPE_HARDWARE || part->attr.type == PERF_TYPE_RAW ||
		     part->attr.type == PERF_TYPE_HW_CACHE))
			return "needs a PMU, and the kernel has found none";
	return NULL;
}

void outputs_list_unsent(const struct outputs *outputs, const struct pmus *pmus, struct buf *out)
{
	struct error why;

	FOR_EACH(output, outputs->items, outputs->count) {
		why.text[0] = '\0';
		FOR_EACH(count, outputs->items, outputs->count_of_counts)
			if (depends_on(output, outputs, count) && find_obstacle(count, pmus))
				error_format(&why, "%.200s %s",
					     count == output ? "it" : count->name,
					     find_obstacle(count, pmus));
		if (!why.text[0] && find_finest(outputs, output) == LEVELS)
			error_format(&why, "its counts have no level in common");
		if (output->is_published && why.text[0])
			collector_add_unsent(outputs->collector, out, output->name, why.text);
	}
	if (outputs->rejected)
		collector_add_unsent(outputs->collector, out, "the entries that have an error",
				     "they are skipped");
}

void outputs_free(struct outputs *outputs)
{
	FOR_EACH(output, outputs->items, outputs->count)
		output_free(output);
	free(outputs->items);
}
