/* Turns each reading into the series of the CPUs, of the node, of the owners and of the spikes. */
#include "agent/collectors/noise/metrics.h"

#include <math.h>

#include "base/duration.h"
#include "base/text.h"

#define WHOLE_NODE (-1)
/* A spike's tags have a thread's name, so each may start a series in the store. */
#define SPIKE_SERIES_LIMIT 8

enum metric {
	TIME,
	RUNTIME,
	BUCKET,
	COUNT,
	SUM,
	LONGEST,
	PERCENT,
	SPIKES,
	LOST,
	SPIKE,
	SPIKE_DURATION,
	LATENCY_TIME,
	LATENCY_BUCKET,
	LATENCY_COUNT,
	LATENCY_SUM,
	LATENCY_LONGEST,
	LATENCY_MISSED,
	THERMAL_THROTTLES,
	THERMAL_TIME,
	POWER_THROTTLES,
	NODE_PERCENT,
	NODE_MAX_PERCENT,
	NODE_LONGEST,
	NODE_LATENCY,
	NODE_THERMAL_THROTTLES,
	NODE_THERMAL_TIME,
	NODE_POWER_THROTTLES,
	VICTIM_TIME,
	CULPRIT_TIME,
	METRICS
};

static const struct {
	const char *name;
	bool is_time;
} metrics[METRICS] = {
	[TIME] = { "noise_time", true },
	[RUNTIME] = { "noise_runtime", true },
	[BUCKET] = { "noise_gap_bucket" },
	[COUNT] = { "noise_gap_count" },
	[SUM] = { "noise_gap_sum", true },
	[LONGEST] = { "noise_max_gap", true },
	[PERCENT] = { "noise_percent" },
	[SPIKES] = { "noise_spikes" },
	[LOST] = { "noise_lost_events" },
	[SPIKE] = { "noise_spike" },
	[SPIKE_DURATION] = { "noise_spike_duration", true },
	[LATENCY_TIME] = { "noise_latency_time", true },
	[LATENCY_BUCKET] = { "noise_latency_bucket" },
	[LATENCY_COUNT] = { "noise_latency_count" },
	[LATENCY_SUM] = { "noise_latency_sum", true },
	[LATENCY_LONGEST] = { "noise_max_latency", true },
	[LATENCY_MISSED] = { "noise_latency_missed" },
	[THERMAL_THROTTLES] = { "noise_thermal_throttles" },
	[THERMAL_TIME] = { "noise_thermal_throttle_time", true },
	[POWER_THROTTLES] = { "noise_power_throttles" },
	[NODE_PERCENT] = { "noise_node_percent" },
	[NODE_MAX_PERCENT] = { "noise_node_max_percent" },
	[NODE_LONGEST] = { "noise_node_max_gap", true },
	[NODE_LATENCY] = { "noise_node_max_latency", true },
	[NODE_THERMAL_THROTTLES] = { "noise_node_thermal_throttles" },
	[NODE_THERMAL_TIME] = { "noise_node_thermal_throttle_time", true },
	[NODE_POWER_THROTTLES] = { "noise_node_power_throttles" },
	[VICTIM_TIME] = { "noise_victim_time", true },
	[CULPRIT_TIME] = { "noise_culprit_time", true },
};

struct sender {
	struct noise_metrics *state;
	const struct collector *collector;
	const struct collector_tick *tick;
	const struct continuous_reading *reading;
};

void noise_metrics_check_excluded(const struct collector *collector)
{
	const char *names[METRICS];

	for (enum metric name = 0; name < METRICS; name++)
		names[name] = metrics[name].name;
	texts_check(collector->excluded, names, METRICS);
}

/* `stype` may be NULL. */
static void start(struct collector_metric *metric, const struct sender *out, int cpu,
		  enum metric name, const char *stype, const char *id)
{
	metric_start(metric, out->collector, out->tick, metrics[name].name,
		     cpu == WHOLE_NODE ? LEVEL_NODE : LEVEL_HWTHREAD, cpu);
	if (stype) {
		message_set_tag(&metric->message, "stype", stype);
		message_set_tag(&metric->message, "stype-id", id);
	}
	if (metrics[name].is_time)
		message_set_meta(&metric->message, "unit", "seconds");
}

static struct message_field seconds_of(uint64_t ns)
{
	return VALUE_FLOAT((double)ns / NS_PER_S);
}

static void send_value(const struct sender *out, int cpu, enum metric name, const char *stype,
		       const char *id, uint64_t value)
{
	struct collector_metric metric;

	start(&metric, out, cpu, name, stype, id);
	metric_send(&metric, out->tick,
		    metrics[name].is_time ? seconds_of(value) : VALUE_INT((int64_t)value));
}

static void send_percent(const struct sender *out, int cpu, enum metric name, uint64_t part_ns,
			 uint64_t whole_ns)
{
	struct collector_metric metric;

	start(&metric, out, cpu, name, NULL, NULL);
	message_set_meta(&metric.message, "unit", "%");
	metric_send(&metric, out->tick,
		    VALUE_FLOAT(round(1e10 * (double)part_ns / (double)whole_ns) / 1e8));
}

/* The metrics of the count and of the sum come right after that of the buckets. */
static void send_histogram(const struct sender *out, int number, enum metric bucket,
			   const struct continuous_lengths *lengths)
{
	uint64_t cumulative = 0;

	for (size_t i = 0; i < CONTINUOUS_BUCKETS; i++) {
		char bound[24] = "+Inf";

		if (continuous_bounds_ns[i] != UINT64_MAX)
			STR_FORMAT(bound, "%g", (double)continuous_bounds_ns[i] / NS_PER_S);
		cumulative += lengths->buckets[i];
		send_value(out, number, bucket, "le", bound, cumulative);
	}
	send_value(out, number, bucket + 1, NULL, NULL, lengths->count);
	send_value(out, number, bucket + 2, NULL, NULL, lengths->total_ns);
}

static void send_cpu(const struct sender *out, int number)
{
	const struct continuous_cpu *cpu = &out->reading->cpus[number];

	if (cpu->times_wakeups) {
		for (enum latency_part part = 0; part < LATENCY_PARTS; part++)
			send_value(out, number, LATENCY_TIME, "part", latency_part_names[part],
				   cpu->part_ns[part]);
		send_histogram(out, number, LATENCY_BUCKET, &cpu->wakeups);
		send_value(out, number, LATENCY_LONGEST, NULL, NULL, cpu->max_ns);
		send_value(out, number, LATENCY_MISSED, NULL, NULL, cpu->missed);
	} else {
		for (enum cause_kind kind = 0; kind < CAUSE_KINDS; kind++)
			if (kind != CAUSE_WAKEUP)
				send_value(out, number, TIME, "kind", cause_kind_names[kind],
					   cpu->kind_ns[kind]);
		send_histogram(out, number, BUCKET, &cpu->gaps);
		send_value(out, number, RUNTIME, NULL, NULL, cpu->runtime_ns);
		send_value(out, number, LONGEST, NULL, NULL, cpu->max_ns);
		if (cpu->recent_runtime_ns)
			send_percent(out, number, PERCENT, cpu->recent_noise_ns,
				     cpu->recent_runtime_ns);
	}
	send_value(out, number, SPIKES, NULL, NULL, cpu->spikes);
	send_value(out, number, LOST, NULL, NULL, cpu->lost_events);
}

static double share_of(const struct continuous_cpu *cpu)
{
	return (double)cpu->recent_noise_ns / (double)cpu->recent_runtime_ns;
}

static void send_node(const struct sender *out)
{
	const struct continuous_cpu *worst = NULL, *latest = NULL;
	uint64_t runtime_ns = 0, noise_ns = 0, longest_ns = 0;

	FOR_EACH(cpu, out->reading->cpus, out->reading->cpu_count) {
		if (cpu->is_measured && cpu->times_wakeups &&
		    (!latest || cpu->max_ns > latest->max_ns))
			latest = cpu;
		if (!cpu->recent_runtime_ns)
			continue;
		runtime_ns += cpu->recent_runtime_ns;
		noise_ns += cpu->recent_noise_ns;
		longest_ns = MAX(longest_ns, cpu->max_ns);
		if (!worst || share_of(cpu) > share_of(worst))
			worst = cpu;
	}
	if (latest)
		send_value(out, WHOLE_NODE, NODE_LATENCY, NULL, NULL, latest->max_ns);
	if (!worst)
		return;
	send_percent(out, WHOLE_NODE, NODE_PERCENT, noise_ns, runtime_ns);
	send_percent(out, WHOLE_NODE, NODE_MAX_PERCENT, worst->recent_noise_ns,
		     worst->recent_runtime_ns);
	send_value(out, WHOLE_NODE, NODE_LONGEST, NULL, NULL, longest_ns);
}

/*
 * A package's event counts on each of its CPUs, so the node has the largest value and not the sum.
 * The metrics are in the order of the counters.
 */
void noise_metrics_send_throttling(struct noise_metrics *state, const struct collector *collector,
				   const struct collector_tick *tick, const struct cpuset *cpus)
{
	const struct sender out = { state, collector, tick };
	struct throttle_rises largest = THROTTLE_NO_RISES;

	CPUSET_FOR_EACH(cpu, cpus) {
		while (state->throttle_count <= (size_t)cpu)
			if (!ARRAY_PUSH(state->throttles, state->throttle_count))
				return;

		struct throttle_rises rises =
			throttle_read(collector->settings->root, cpu, &state->throttles[cpu]);
		for (enum throttle_counter counter = 0; counter < THROTTLE_COUNTERS; counter++) {
			largest.of[counter] = MAX(largest.of[counter], rises.of[counter]);
			if (rises.of[counter] >= 0 && state->sends_cpu_values)
				send_value(&out, cpu, THERMAL_THROTTLES + counter, NULL, NULL,
					   rises.of[counter]);
		}
	}
	for (enum throttle_counter counter = 0; counter < THROTTLE_COUNTERS; counter++)
		if (largest.of[counter] >= 0)
			send_value(&out, WHOLE_NODE, NODE_THERMAL_THROTTLES + counter, NULL, NULL,
				   largest.of[counter]);
}

static void tag_parties(struct message *message, const struct owner_times_pair *pair)
{
	const char *const tags[][2] = { { "victim", pair->victim.name },
					{ "victim_user", pair->victim.user },
					{ "culprit", pair->culprit.name },
					{ "culprit_user", pair->culprit.user } };

	for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
		if (tags[i][1][0])
			message_set_tag(message, tags[i][0], tags[i][1]);
}

static void add_party(struct buf *out, const struct owner_times_party *party)
{
	buf_printf(out, "%s%s%s", party->name, party->user[0] ? " of " : "", party->user);
}

/* cc-metric-store tells series apart by their type and its id, and not by the other tags. */
static void send_owners(const struct sender *out, const struct owner_series *series,
			enum metric name)
{
	AUTO_BUF struct buf id = { 0 };
	struct collector_metric metric;

	FOR_EACH(row, series->rows, series->count) {
		buf_clear(&id);
		add_party(&id, &row->pair.culprit);
		buf_puts(&id, id.length ? " on " : "");
		add_party(&id, &row->pair.victim);
		metric_start_named(&metric, out->collector, out->tick, metrics[name].name, "owner",
				   buf_str(&id));
		message_set_meta(&metric.message, "unit", "seconds");
		tag_parties(&metric.message, &row->pair);
		if (!id.failed)
			metric_send(&metric, out->tick, seconds_of(row->total_ns));
	}
}

static void send_spike(const struct sender *out, const struct continuous_spike *spike)
{
	const struct cause_id *id = &spike->leader.id;
	AUTO_BUF struct buf text = { 0 };
	struct collector_metric metric;

	buf_printf(&text, "a %s of %s, %s of it by %s", spike->is_wakeup ? "latency" : "gap",
		   duration_label(spike->duration_ns).text,
		   duration_label(spike->leader.duration_ns).text,
		   id->kind == CAUSE_WAKEUP ? "the step" : cause_kind_names[id->kind]);
	if (cause_id_is_specific(id)) {
		buf_puts(&text, " ");
		text_add_printable(&text, id->name);
	}
	if (id->task.tid || id->task.host_tid)
		buf_printf(&text, " (tid %d)", task_shown_tid(&id->task));
	if (owner_is_known(&spike->owner)) {
		buf_puts(&text, " in ");
		text_add_printable(&text, owner_label(&spike->owner).text);
	}
	metric_start(&metric, out->collector, out->tick, metrics[SPIKE].name, LEVEL_HWTHREAD,
		     spike->cpu);
	metric.message.time_ns = (int64_t)spike->unix_ns;
	message_set_field(&metric.message,
			  (struct message_field){ "duration", FIELD_FLOAT,
						  .real = (double)spike->duration_ns / NS_PER_S });
	metric_send(&metric, out->tick,
		    (struct message_field){ "event", FIELD_STRING, .text = buf_str(&text) });
}

static bool is_same_series(const struct continuous_spike *a, const struct continuous_spike *b)
{
	struct cause_id one = cause_id_lasting(&a->leader.id),
			other = cause_id_lasting(&b->leader.id);

	return a->cpu == b->cpu && cause_id_compare(&one, &other) == 0;
}

static void send_spike_duration(const struct sender *out, const struct continuous_spike *spike)
{
	struct cause_id id = cause_id_lasting(&spike->leader.id);
	AUTO_BUF struct buf cause = { 0 };
	struct collector_metric metric;

	buf_puts(&cause, cause_kind_names[id.kind]);
	if (!str_equal(id.name, cause_kind_names[id.kind])) {
		buf_puts(&cause, " ");
		owner_times_add_tag_text(&cause, id.name);
	}
	start(&metric, out, spike->cpu, SPIKE_DURATION, "spike", buf_str(&cause));
	message_set_tag(&metric.message, "cause", buf_str(&cause));
	tag_parties(&metric.message, &spike->parties);
	if (!cause.failed)
		metric_send(&metric, out->tick, seconds_of(spike->duration_ns));
}

/* Sends the longest spike of each CPU and cause, for the causes with the longest spikes. */
static void send_spike_durations(const struct sender *out)
{
	const struct continuous_reading *reading = out->reading;
	bool is_done[CONTINUOUS_SPIKES] = { false };

	for (int sent = 0; sent < SPIKE_SERIES_LIMIT; sent++) {
		const struct continuous_spike *longest = NULL;

		FOR_EACH(spike, reading->spikes, reading->spike_count)
			if (!is_done[spike - reading->spikes] &&
			    (!longest || spike->duration_ns > longest->duration_ns))
				longest = spike;
		if (!longest)
			return;
		send_spike_duration(out, longest);
		FOR_EACH(spike, reading->spikes, reading->spike_count)
			is_done[spike - reading->spikes] |= is_same_series(spike, longest);
	}
}

int noise_metrics_send(struct noise_metrics *state, const struct collector *collector,
		       const struct collector_tick *tick, const struct continuous_reading *reading)
{
	const struct sender out = { state, collector, tick, reading };
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	size_t limit = state->owner_series_limit;

	for (size_t cpu = 0; cpu < reading->cpu_count; cpu++)
		if (reading->cpus[cpu].is_measured && state->sends_cpu_values)
			send_cpu(&out, (int)cpu);
	send_node(&out);
	FOR_EACH(spike, reading->spikes, reading->spike_count)
		send_spike(&out, spike);
	if (!limit)
		return 0;
	send_spike_durations(&out);
	if (owner_series_update(&state->victims, &reading->owner_times, limit, now_ns) < 0 ||
	    owner_series_update(&state->culprits, &reading->owner_times, limit, now_ns) < 0)
		return -ENOMEM;
	send_owners(&out, &state->victims, VICTIM_TIME);
	send_owners(&out, &state->culprits, CULPRIT_TIME);
	return 0;
}

void noise_metrics_free(struct noise_metrics *state)
{
	free(state->victims.rows);
	free(state->culprits.rows);
	free(state->throttles);
}
