/*
 * Collects OS noise by CPU and by kind of cause. The names of a thread and of its owner go only
 * into the text of an event, never into a tag, so that the number of series stays bounded.
 */

#include <stdatomic.h>

#include "agent/collectors/collector.h"
#include "base/duration.h"
#include "base/text.h"
#include "host/user.h"
#include "run/observers/continuous.h"
#include "run/source_names.h"

#define RETRY_NS (30 * NS_PER_S)

struct noise_collector {
	struct collector collector;

	/* The options. */
	const struct config_node *mode, *source;
	struct cpuset cpus;
	uint64_t threshold_ns, spike_ns, runtime_ns, period_ns, latency_period_ns;

	struct host host;
	struct tracefs tracefs;
	struct run_request request;
	struct continuous_handover *handover; /* NULL until `configure` has succeeded */
	atomic_bool has_successor;	      /* a reload has replaced this collector */
	struct continuous_run *continuous;
	struct continuous_reading reading;
	uint64_t retry_ns; /* a measurement that has ended is not restarted before this time */
};

enum noise_metric {
	TIME,
	RUNTIME,
	BUCKET,
	COUNT,
	SUM,
	LONGEST,
	SPIKES,
	LOST,
	SPIKE,
	LATENCY_TIME,
	LATENCY_BUCKET,
	LATENCY_COUNT,
	LATENCY_SUM,
	LATENCY_LONGEST,
	LATENCY_MISSED,
	METRICS
};

static const char *const metric_names[METRICS] = {
	[TIME] = "noise_time",
	[RUNTIME] = "noise_runtime",
	[BUCKET] = "noise_gap_bucket",
	[COUNT] = "noise_gap_count",
	[SUM] = "noise_gap_sum",
	[LONGEST] = "noise_max_gap",
	[SPIKES] = "noise_spikes",
	[LOST] = "noise_lost_events",
	[SPIKE] = "noise_spike",
	[LATENCY_TIME] = "noise_latency_time",
	[LATENCY_BUCKET] = "noise_latency_bucket",
	[LATENCY_COUNT] = "noise_latency_count",
	[LATENCY_SUM] = "noise_latency_sum",
	[LATENCY_LONGEST] = "noise_max_latency",
	[LATENCY_MISSED] = "noise_latency_missed",
};

/* Fills in the defaults, which depend on each other, and checks the ranges. */
static int complete_options(struct noise_collector *self, const struct config_node *node,
			    bool probes, struct error *err)
{
	if (!probes && (self->runtime_ns || self->period_ns))
		node_warn(node, "runtime and period are ignored without \"mode\": \"probe\"");
	self->period_ns = self->period_ns ?: NS_PER_S;
	self->runtime_ns = self->runtime_ns ?: self->period_ns / 100;
	self->threshold_ns = self->threshold_ns ?: NS_PER_US;
	self->spike_ns = self->spike_ns ?: MAX(100 * NS_PER_US, self->threshold_ns);
	if (probes && (self->runtime_ns > self->period_ns || self->runtime_ns < 100 * NS_PER_US))
		return node_fail(node, err, "runtime must be from 100us to the period");
	if (self->threshold_ns < 100 || self->threshold_ns >= NS_PER_S ||
	    self->spike_ns < self->threshold_ns)
		return node_fail(node, err,
				 "threshold must be from 100ns to under 1s, and at most "
				 "spike_above; a bare number is seconds");
	return 0;
}

static int complete_latency_period(struct noise_collector *self, const struct config_node *node,
				   bool sleeps, struct error *err)
{
	if (!sleeps && self->latency_period_ns)
		node_warn(node, "latency_period is ignored without \"mode\": \"latency\"");
	self->latency_period_ns = sleeps ? self->latency_period_ns ?: NS_PER_MS : 0;
	if (sleeps && !noise_period_is_valid(self->latency_period_ns))
		return node_fail(node, err,
				 "latency_period must be from " NOISE_PERIOD_RANGE
				 "; a bare number is seconds");
	self->collector.capabilities = sleeps ? CAPABILITY(CAP_SYS_NICE) : 0;
	return 0;
}

static int configure(struct collector *collector, const struct config_node *node, struct error *err)
{
	struct noise_collector *self = (void *)collector;
	const struct noise_engine *engine = self->mode ? noise_engine_named(self->mode->text)
						       : noise_engine_with(NOISE_TRAIT_PASSIVE);
	bool probes = noise_engine_has(engine, NOISE_TRAIT_OWN_LOOP);
	bool sleeps = noise_engine_has(engine, NOISE_TRAIT_SLEEPS);

	if (!engine || noise_engine_has(engine, NOISE_TRAIT_KERNEL_TRACER))
		return node_fail(self->mode, err, "is not passive, probe or latency");

	int rc = complete_options(self, node, probes, err)
			 ?: complete_latency_period(self, node, sleeps, err);
	if (rc < 0)
		return rc;
	texts_check(collector->excluded, metric_names, METRICS);
	self->request = (struct run_request){
		.root = collector->settings->root,
		.cpus.quiet = collector->settings->quiet,
		.options.threshold_ns = self->threshold_ns,
		.options.passive.limit_ns = self->spike_ns,
		.options.loop.runtime_ns = probes ? self->runtime_ns : 0,
		.options.loop.period_ns = probes ? self->period_ns : 0,
		.options.sleep.period_ns = self->latency_period_ns,
		.engine = engine,
	};
	if (self->source && !run_source_named(self->source->text, &self->request.options.source))
		return node_fail(self->source, err, "is not auto, bpf or perf");

	rc = host_read(collector->settings->root, &self->host, err);
	if (rc < 0)
		return rc;
	host_choose_quiet(&self->host, collector->settings->quiet);
	self->tracefs = TRACEFS_CLOSED;
	self->handover = continuous_handover_new();
	return self->handover ? 0 : error_no_memory(err);
}

/* With one handover for both, the tracepoints stay on from the predecessor to the successor. */
static void inherit(struct collector *successor, struct collector *predecessor)
{
	struct noise_collector *self = (void *)successor, *previous = (void *)predecessor;

	continuous_handover_unref(self->handover);
	self->handover = continuous_handover_ref(previous->handover);
	previous->has_successor = true;
}

/* By default the quiet CPUs are measured. If there are none, passive mode takes every CPU. */
static struct cpuset wanted_cpus(const struct noise_collector *self)
{
	const struct host *host = &self->host;

	if (!cpuset_is_empty(&self->cpus))
		return cpuset_common(&self->cpus, &host->online);
	if (cpuset_is_empty(&host->quiet) && run_is_passive(&self->request))
		return host->online;
	return host->quiet;
}

static void describe(const struct collector *collector, struct buf *out)
{
	const struct noise_collector *self = (const void *)collector;
	struct cpuset cpus = wanted_cpus(self);

	if (run_is_passive(&self->request))
		buf_printf(out, "  watches %s passively\n", cpuset_label(&cpus).text);
	else if (self->latency_period_ns)
		buf_printf(out, "  times a wake-up on %s every %s\n", cpuset_label(&cpus).text,
			   duration_label_exact(self->latency_period_ns).text);
	else
		buf_printf(out, "  probes %s for %s of every %s\n", cpuset_label(&cpus).text,
			   duration_label_exact(self->runtime_ns).text,
			   duration_label_exact(self->period_ns).text);
}

/* If this fails, the measurement tries again, and reports why it cannot trace. */
static void open_tracefs(struct collector *collector, UNUSED bool is_paused)
{
	struct noise_collector *self = (void *)collector;
	struct error ignored;

	if (tracefs_open(collector->settings->root, &self->tracefs, &ignored) == 0)
		self->request.tracefs = &self->tracefs;
}

static void send_value(const struct noise_collector *self, const struct collector_tick *tick,
		       int cpu, enum noise_metric name, const char *stype, const char *id,
		       uint64_t value)
{
	bool is_time = name == TIME || name == RUNTIME || name == SUM || name == LONGEST ||
		       name == LATENCY_TIME || name == LATENCY_SUM || name == LATENCY_LONGEST;
	struct collector_metric metric;

	metric_start(&metric, &self->collector, tick, metric_names[name], LEVEL_HWTHREAD, cpu);
	if (stype) {
		message_set_tag(&metric.message, "stype", stype);
		message_set_tag(&metric.message, "stype-id", id);
	}
	if (is_time)
		message_set_meta(&metric.message, "unit", "seconds");
	metric_send(&metric, tick,
		    is_time ? VALUE_FLOAT((double)value / NS_PER_S) : VALUE_INT((int64_t)value));
}

/* The metrics of the count and of the sum come right after that of the buckets. */
static void send_histogram(const struct noise_collector *self, const struct collector_tick *tick,
			   int number, enum noise_metric bucket,
			   const struct continuous_lengths *lengths)
{
	uint64_t cumulative = 0;

	for (size_t i = 0; i < CONTINUOUS_BUCKETS; i++) {
		char bound[24] = "+Inf";

		if (continuous_bounds_ns[i] != UINT64_MAX)
			STR_FORMAT(bound, "%g", (double)continuous_bounds_ns[i] / NS_PER_S);
		cumulative += lengths->buckets[i];
		send_value(self, tick, number, bucket, "le", bound, cumulative);
	}
	send_value(self, tick, number, bucket + 1, NULL, NULL, lengths->count);
	send_value(self, tick, number, bucket + 2, NULL, NULL, lengths->total_ns);
}

static void send_cpu(const struct noise_collector *self, const struct collector_tick *tick,
		     int number)
{
	const struct continuous_cpu *cpu = &self->reading.cpus[number];

	if (cpu->times_wakeups) {
		for (enum latency_part part = 0; part < LATENCY_PARTS; part++)
			send_value(self, tick, number, LATENCY_TIME, "part",
				   latency_part_names[part], cpu->part_ns[part]);
		send_histogram(self, tick, number, LATENCY_BUCKET, &cpu->wakeups);
		send_value(self, tick, number, LATENCY_LONGEST, NULL, NULL, cpu->max_ns);
		send_value(self, tick, number, LATENCY_MISSED, NULL, NULL, cpu->missed);
	} else {
		for (enum cause_kind kind = 0; kind < CAUSE_KINDS; kind++)
			if (kind != CAUSE_WAKEUP)
				send_value(self, tick, number, TIME, "kind", cause_kind_names[kind],
					   cpu->kind_ns[kind]);
		send_histogram(self, tick, number, BUCKET, &cpu->gaps);
		send_value(self, tick, number, RUNTIME, NULL, NULL, cpu->runtime_ns);
		send_value(self, tick, number, LONGEST, NULL, NULL, cpu->max_ns);
	}
	send_value(self, tick, number, SPIKES, NULL, NULL, cpu->spikes);
	send_value(self, tick, number, LOST, NULL, NULL, cpu->lost_events);
}

static void send_spike(const struct noise_collector *self, const struct collector_tick *tick,
		       const struct continuous_spike *spike)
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
	metric_start(&metric, &self->collector, tick, metric_names[SPIKE], LEVEL_HWTHREAD,
		     spike->cpu);
	metric.message.time_ns = (int64_t)spike->unix_ns;
	message_set_field(&metric.message,
			  (struct message_field){ "duration", FIELD_FLOAT,
						  .real = (double)spike->duration_ns / NS_PER_S });
	metric_send(&metric, tick,
		    (struct message_field){ "event", FIELD_STRING, .text = buf_str(&text) });
}

static int explain_no_cpus(const struct noise_collector *self, struct error *err)
{
	if (cpuset_is_empty(&self->cpus))
		return error_set(err, ENODEV,
				 "no CPU is quiet, and a probe would take time from other work; "
				 "list the CPUs to probe in \"cpus\"");
	return error_set(err, ENODEV, "none of the CPUs in \"cpus\" is online");
}

/* Starts the measurement, or restarts it if the CPUs have changed or it has ended. */
static int keep_running(struct noise_collector *self, struct error *err)
{
	if (!self->continuous)
		self->continuous = continuous_new(self->spike_ns, self->handover);
	if (!self->continuous)
		return error_no_memory(err);
	host_refresh(&self->host);

	struct cpuset cpus = wanted_cpus(self);
	if (cpuset_is_empty(&cpus)) {
		continuous_stop(self->continuous);
		self->request.cpus.measured = cpus;
		return explain_no_cpus(self, err);
	}

	bool is_same = cpuset_equal(&cpus, &self->request.cpus.measured);
	if (is_same && continuous_is_running(self->continuous, err))
		return 0;
	if (is_same && clock_ns(CLOCK_MONOTONIC) < self->retry_ns)
		return -EIO;
	self->retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
	self->request.cpus.measured = cpus;
	return continuous_start(self->continuous, &self->request, err);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct noise_collector *self = (void *)collector;
	struct continuous_reading *reading = &self->reading;

	if (tick->kind != TICK_SAMPLE || !self->continuous)
		return keep_running(self, err);

	int rc = continuous_read(self->continuous, reading, err);
	if (rc < 0)
		return rc;
	for (size_t cpu = 0; cpu < reading->cpu_count; cpu++)
		if (reading->cpus[cpu].is_measured)
			send_cpu(self, tick, (int)cpu);
	FOR_EACH(spike, reading->spikes, reading->spike_count)
		send_spike(self, tick, spike);
	if (reading->warning.text[0])
		notices_report(&collector->notices, "%s", reading->warning.text);
	if (reading->fallback_reason.text[0])
		notices_report_once(&collector->notices, "perf's ring buffers are used, as %s",
				    reading->fallback_reason.text);
	return keep_running(self, err);
}

static void finish(struct collector *collector)
{
	struct noise_collector *self = (void *)collector;

	continuous_free(MOVE(self->continuous));
	if (!self->has_successor)
		continuous_handover_clear(self->handover);
}

static void close_collector(struct collector *collector)
{
	struct noise_collector *self = (void *)collector;

	if (!self->handover)
		return;
	continuous_handover_unref(self->handover);
	tracefs_close(&self->tracefs);
	free(self->reading.cpus);
}

#define AT(member) offsetof(struct noise_collector, member)

const struct collector_type noise_collector = {
	.name = "noise",
	.source = "NoiseCollector",
	.group = "Noise",
	.size = sizeof(struct noise_collector),
	.options =
		(const struct option_row[]){
			{ "cpus", option_cpus, AT(cpus) },
			{ "mode engine", option_text_node, AT(mode) },
			{ "source", option_text_node, AT(source) },
			{ "runtime", option_duration, AT(runtime_ns) },
			{ "period", option_duration, AT(period_ns) },
			{ "latency_period", option_duration, AT(latency_period_ns) },
			{ "threshold", option_duration, AT(threshold_ns) },
			{ "spike_above", option_duration, AT(spike_ns) },
			{ 0 },
		},
	.capabilities = CAPABILITY(CAP_PERFMON) | CAPABILITY(CAP_BPF) | CAPABILITY(CAP_IPC_LOCK) |
			CAPABILITY(CAP_DAC_READ_SEARCH),
	.configure = configure,
	.describe = describe,
	.inherit = inherit,
	.open = open_tracefs,
	.close = close_collector,
	.collect = collect,
	.finish = finish,
};
