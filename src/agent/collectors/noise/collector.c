/* Collects OS noise: reads the options, and keeps a measurement running on the right CPUs. */

#include <stdatomic.h>

#include "agent/collectors/noise/metrics.h"
#include "base/duration.h"
#include "host/user.h"
#include "run/source_names.h"

#define RETRY_NS (30 * NS_PER_S)
#define MOST_OWNER_SERIES 1000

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
	struct noise_metrics metrics;
	uint64_t retry_ns; /* a measurement that has ended is not restarted before this time */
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
	if (self->metrics.owner_series_limit > MOST_OWNER_SERIES)
		return node_fail(node_find(node, "max_owner_series"), err, "must be at most %d",
				 MOST_OWNER_SERIES);
	noise_metrics_check_excluded(collector);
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
	struct cpuset cpus = wanted_cpus(self);

	noise_metrics_send_throttling(&self->metrics, collector, tick, &cpus);
	if (tick->kind != TICK_SAMPLE || !self->continuous)
		return keep_running(self, err);

	int rc = continuous_read(self->continuous, reading, err);
	if (rc < 0)
		return rc;
	if (noise_metrics_send(&self->metrics, collector, tick, reading) < 0)
		return error_no_memory(err);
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
	continuous_reading_free(&self->reading);
	noise_metrics_free(&self->metrics);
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
			{ "send_cpu_values", option_switch, AT(metrics.sends_cpu_values) },
			{ "max_owner_series", option_count, AT(metrics.owner_series_limit) },
			{ 0 },
		},
	.defaults = &(const struct noise_collector){ .metrics = NOISE_METRICS_DEFAULTS },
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
