/* Computes and sends the outputs of one interval. */
#include <math.h>

#include "agent/collectors/by_cgroup.h"
#include "agent/collectors/perf/outputs.h"
#include "base/duration.h"

/*
 * A quiet CPU's count covers more time after its tick was stopped. The times also differ if the
 * reader lost its own CPU between the readings of two others.
 */
#define UNEVEN 1.25

static const char uneven[] = "its CPUs' counts cover different times: the reading was held up "
			     "between two CPUs, or a quiet CPU's tick was stopped";

static const char overlong[] = "its window was drawn out, as when perf waits for a CPU";

struct round {
	struct outputs *outputs;
	const struct perf_counter *counters;
	size_t count;
	const struct collector_tick *tick;
	const struct followed_cgroup *cgroup; /* NULL for whole CPUs */
	double *numbers;		      /* one for each output */
};

static struct series_value sum_of(const struct round *round, struct perf_output *count,
				  enum topology_level level, int object)
{
	const struct topology *topology = round->outputs->topology;
	struct series *series = &count->series[level];

	if (!series->values && series_init(series, topology, count->event, level) < 0)
		return (struct series_value){ .is_covered = true, .absent = "out of memory" };
	if (!count->is_fresh[level])
		series_update(series, topology, round->counters, round->count);
	count->is_fresh[level] = true;
	return series->values[object];
}

static bool is_uneven(const struct series_value *value)
{
	return (double)value->interval_ns > UNEVEN * (double)value->shortest_ns;
}

/* Merges everything but the value of `part` into `whole`. */
static void merge(struct series_value *whole, const struct series_value *part)
{
	whole->absent = whole->absent ?: part->absent;
	whole->running = MIN(whole->running, part->running);
	whole->interval_ns = MAX(whole->interval_ns, part->interval_ns);
	whole->shortest_ns = MIN(whole->shortest_ns, part->shortest_ns);
}

#define NOTHING_MERGED ((struct series_value){ .running = 1, .shortest_ns = UINT64_MAX })

static struct series_value evaluate(const struct round *round, const struct perf_output *output,
				    enum topology_level level, int object)
{
	struct perf_output *items = round->outputs->items;
	size_t self = output - items, counts = round->outputs->count_of_counts;
	struct series_value result = NOTHING_MERGED;

	for (size_t i = 0; i < counts; i++) {
		if (!output->needs[i])
			continue;

		struct series_value sum = sum_of(round, &items[i], level, object);
		if (!sum.is_covered || sum.is_offline)
			return sum;
		merge(&result, &sum);
	}
	result.is_covered = true;
	if (result.absent)
		return result;

	/* If the counts cover different times, each is scaled to one time at its own rate. */
	double time_ns = ((double)result.interval_ns + (double)result.shortest_ns) / 2;
	for (size_t i = 0; i < counts; i++)
		if (output->needs[i]) {
			struct series_value sum = sum_of(round, &items[i], level, object);
			bool is_exact =
				items[i].event->is_snapshot ||
				(double)result.interval_ns < 1.01 * (double)result.shortest_ns;

			round->numbers[i] = is_exact ? sum.value : sum.per_ns * time_ns;
		}
	for (size_t i = counts; i <= self && !result.absent; i++) {
		round->numbers[i] = time_ns / NS_PER_S;
		if (i == self || output->needs[i])
			result.absent =
				expr_number(items[i].expr, round->numbers, &round->numbers[i]);
	}
	if (result.absent)
		notices_report(&round->outputs->collector->notices, "%s has no value: %s",
			       output->name, result.absent);
	result.value = round->numbers[self];
	return result;
}

static struct series_value compute(const struct round *round, struct perf_output *output,
				   enum topology_level level, int object)
{
	return output->expr ? evaluate(round, output, level, object)
			    : sum_of(round, output, level, object);
}

static enum topology_level computed_at(const struct round *round, const struct perf_output *output,
				       enum topology_level level)
{
	if (!round->cgroup)
		return output->computed_at[level];
	return level == LEVEL_NODE ? output->for_cgroup_at : LEVELS;
}

static struct series_value fold(const struct round *round, struct perf_output *output,
				enum topology_level level, int object)
{
	const struct topology *topology = round->outputs->topology;
	enum topology_level fine = computed_at(round, output, level);
	AUTO_FREE double *values =
		memory_resize(NULL, topology->levels[fine].count, sizeof(*values));
	struct series_value result = NOTHING_MERGED;
	size_t count = 0;
	int last = -1;

	if (!values)
		return result;
	/* Objects are in the order of their lowest CPUs, so each is met first in that order. */
	for (int cpu = 0; cpu < topology->cpu_limit; cpu++) {
		int unit = topology_object_of(topology, fine, cpu);

		if (unit <= last || topology_object_of(topology, level, cpu) != object)
			continue;
		last = unit;

		struct series_value part = compute(round, output, fine, unit);
		if (part.is_covered && !part.is_offline) {
			merge(&result, &part);
			values[count++] = part.value;
		}
	}
	result.is_covered = count;
	result.value = count ? aggregate(output->aggregation, values, count) : 0;
	return result;
}

static void send_value(const struct round *round, const struct perf_output *output,
		       enum topology_level level, int object, const char *name, const char *unit,
		       struct message_field value)
{
	struct collector_metric metric;

	if (round->cgroup)
		by_cgroup_start_metric(&metric, round->outputs->collector, round->tick, name,
				       round->cgroup);
	else
		metric_start(&metric, round->outputs->collector, round->tick, name, level,
			     round->outputs->topology->levels[level].ids[object]);
	if (unit && *unit)
		message_set_meta(&metric.message, "unit", unit);
	NODE_FOR_EACH(tag, output->tags)
		message_set_tag(&metric.message, tag->key, tag->text);
	NODE_FOR_EACH(meta, output->meta)
		if (name == output->name || !str_equal(meta->key, "unit"))
			message_set_meta(&metric.message, meta->key, meta->text);
	metric_send(&metric, round->tick, value);
}

static double round_share(double share)
{
	return round(share * 1e6) / 1e6;
}

static void send_object(const struct round *round, struct perf_output *output,
			enum topology_level level, int object)
{
	struct series_value result = computed_at(round, output, level) == level
					     ? compute(round, output, level, object)
					     : fold(round, output, level, object);
	bool has_event_unit = output->shows_event_unit && output->event->unit[0];

	if (!result.is_covered || result.is_offline || result.absent)
		return;
	uint64_t longest_ns = round->outputs->longest_ns;
	bool is_overlong = longest_ns && result.interval_ns > longest_ns;
	if (!output->expr && !output->event->is_snapshot && (is_overlong || is_uneven(&result))) {
		notices_report(&round->outputs->collector->notices, "%s has no value per %s: %s",
			       output->name, round->cgroup ? "cgroup" : level_names[level],
			       is_overlong ? overlong : uneven);
		return;
	}

	bool is_whole = output->is_unsigned && output->aggregation < AGGREGATE_MEAN;
	send_value(round, output, level, object, output->name,
		   has_event_unit ? output->event->unit : output->unit,
		   is_whole
			   ? VALUE_UINT(result.value < 0x1p64 ? (uint64_t)result.value : UINT64_MAX)
			   : VALUE_FLOAT(result.value));
	result.running = round_share(result.running);
	if (result.running < 1) {
		AUTO_BUF struct buf name = { 0 };

		buf_printf(&name, "%s_running", output->name);
		send_value(round, output, level, object, buf_str(&name), NULL,
			   VALUE_FLOAT(result.running));
	}
}

static bool is_listed(const char *const *reasons, size_t count, const char *reason)
{
	FOR_EACH(listed, reasons, count)
		if (str_equal(*listed, reason))
			return true;
	return false;
}

static void report_reasons(const struct round *round, const struct perf_output *output)
{
	const char *reported[8];
	size_t count = 0;

	FOR_EACH(counter, round->counters, round->count) {
		const char *reason = counter->event == output->event ? counter->count.absent : NULL;
		struct cpuset cpus = { 0 };

		if (!reason || count == ARRAY_SIZE(reported) || is_listed(reported, count, reason))
			continue;
		reported[count++] = reason;
		FOR_EACH(other, round->counters, round->count)
			if (other->event == output->event && other->count.absent &&
			    str_equal(other->count.absent, reason))
				cpuset_add(&cpus, other->cpu);
		notices_report(&round->outputs->collector->notices, "%s has no value%s: %s\t(%s)",
			       output->name, round->cgroup ? " per cgroup" : "", reason,
			       cpuset_label(&cpus).text);
	}
}

/* An event may be listed for several levels under one name, and a cgroup has only one level. */
static bool repeats_name(const struct outputs *outputs, const struct perf_output *output)
{
	FOR_EACH(other, outputs->items, output - outputs->items)
		if (other->for_cgroup_at != LEVELS && !other->tags && !output->tags &&
		    str_equal(other->name, output->name))
			return true;
	return false;
}

void outputs_send_cgroup(struct outputs *outputs, const struct followed_cgroup *cgroup,
			 const struct perf_counter *counters, size_t count,
			 const struct collector_tick *tick)
{
	AUTO_FREE double *numbers = memory_resize(NULL, outputs->count + 1, sizeof(*numbers));
	struct round round = { outputs, counters, count, tick, cgroup, numbers };

	FOR_EACH(output, outputs->items, outputs->count_of_counts) {
		FOR_EACH(is_fresh, output->is_fresh, LEVELS)
			*is_fresh = false;
		report_reasons(&round, output);
	}
	if (!numbers)
		return;
	FOR_EACH(output, outputs->items, outputs->count) {
		if (cgroup && repeats_name(outputs, output))
			continue;
		for (enum topology_level level = 0; level < LEVELS; level++) {
			if (computed_at(&round, output, level) == LEVELS)
				continue;
			for (size_t object = 0; object < outputs->topology->levels[level].count;
			     object++)
				send_object(&round, output, level, (int)object);
		}
	}
}

void outputs_send(struct outputs *outputs, const struct perf_counter *counters, size_t count,
		  const struct collector_tick *tick)
{
	outputs_send_cgroup(outputs, NULL, counters, count, tick);
}
