/* Counts all events of the groups together, and turns the metrics into series. */
#include "cli/stat_groups.h"

#include <string.h>

#include "agent/collectors/likwid/evaluate.h"
#include "agent/collectors/likwid/groups.h"
#include "base/duration.h"
#include "base/log.h"

int parse_groups(const char *text, void *place, struct error *err)
{
	AUTO_FREE char *copy = strdup(text);
	int rc = copy ? 0 : error_no_memory(err);

	for (char *rest = copy, *name; rc == 0 && (name = strsep(&rest, ","));)
		rc = likwid_group_parse(name + strspn(name, " "),
					&((struct stat_groups *)place)->chosen, err);
	return rc;
}

static bool is_shown(const struct likwid_metric *metric)
{
	return metric->is_published && !metric->problem.text[0];
}

static int add_series(struct stat_groups *groups, const struct likwid_metric *metric)
{
	struct series *series = &groups->series[groups->count];
	struct event *event = &groups->events[groups->count++];

	event->name = (char *)metric->name;
	STR_COPY(event->unit, metric->unit);
	*series = (struct series){ event, metric->level };
	series->count = groups->plan.machine->topology.levels[metric->level].count;
	series->values = calloc(series->count + 1, sizeof(*series->values));
	return series->values ? 0 : -ENOMEM;
}

int stat_groups_prepare(struct stat_groups *groups, const struct machine *machine,
			const struct counting_request *how, enum topology_level level,
			struct error *err)
{
	struct likwid_plan *plan = &groups->plan;
	int wrong = 0, rc = likwid_groups_add(plan, groups->chosen, &machine->host, err);

	if (rc < 0)
		return error_wrap(err, rc, "-g");
	FOR_EACH(metric, plan->metrics, plan->metric_count)
		if (topology_nests(&machine->topology, metric->level, level) &&
		    level > metric->level)
			metric->level = level;
	rc = likwid_resolve(plan, machine, &how->cpus, err);
	if (rc < 0)
		return rc;
	groups->series = calloc(plan->metric_count + 1, sizeof(*groups->series));
	groups->events = calloc(plan->metric_count + 1, sizeof(*groups->events));
	if (!groups->series || !groups->events)
		return error_no_memory(err);
	FOR_EACH(metric, plan->metrics, plan->metric_count) {
		if (is_shown(metric) && add_series(groups, metric) < 0)
			return error_no_memory(err);
		if (metric->is_published && !is_shown(metric)) {
			log_line("%s: %s", metric->name, metric->problem.text);
			wrong++;
		}
	}
	rc = likwid_counts_prepare(&groups->counts, plan, how, false, err);
	return rc < 0 ? rc : wrong;
}

static void report_reason(struct stat_groups *groups, const char *name, const char *reason)
{
	AUTO_BUF struct buf key = { 0 };

	buf_printf(&key, "\n%s %s\n", name, reason);
	if (strstr(buf_str(&groups->reported), buf_str(&key)))
		return;
	buf_puts(&groups->reported, buf_str(&key));
	log_line("%s lacks a value: %s", name, reason);
}

bool stat_groups_read(struct stat_groups *groups, struct perf_counting *counting,
		      uint64_t interval_ns, bool may_interrupt)
{
	struct likwid_plan *plan = &groups->plan;
	struct series *series = groups->series;
	struct likwid_batch batch = groups->counts.together;
	double seconds = (double)interval_ns / (double)NS_PER_S;
	bool has_value = false;

	if (!groups->count)
		return false;
	batch.counting = counting;
	likwid_counts_clear(&groups->counts);
	likwid_counts_take(&groups->counts, &batch, seconds, may_interrupt);
	likwid_evaluate(plan, seconds);
	FOR_EACH(metric, plan->metrics, plan->metric_count) {
		struct cpuset first_cpus = likwid_objects(plan, metric->level);

		if (!is_shown(metric))
			continue;
		CPUSET_FOR_EACH(cpu, &first_cpus) {
			const struct likwid_value *value = &metric->values[cpu];
			int object =
				topology_object_of(&plan->machine->topology, metric->level, cpu);

			series->values[object] = (struct series_value){
				.is_covered = true,
				.absent = value->absent,
				.value = value->number,
				.running = value->running,
				.interval_ns = interval_ns,
			};
			has_value |= !value->absent;
			if (value->absent)
				report_reason(groups, metric->name, value->absent);
		}
		series++;
	}
	return has_value;
}

void stat_groups_free(struct stat_groups *groups)
{
	likwid_counts_free(&groups->counts);
	likwid_plan_free(&groups->plan);
	FOR_EACH(series, groups->series, groups->count)
		series_free(series);
	free(groups->series);
	free(groups->events);
	buf_free(&groups->reported);
}
