/* OS noise by CPU and kind. A thread's name goes only into an event's text, never into a series. */

#include <stdatomic.h>

#include "agent/collectors/collector.h"
#include "base/duration.h"
#include "base/text.h"
#include "host/user.h"
#include "run/observers/continuous.h"

#define RETRY_NS (30 * NS_PER_S)

struct noise_collector {
	struct collector collector;
	const struct config_node *mode;
	struct cpuset cpus;
	uint64_t threshold_ns, spike_ns, runtime_ns, period_ns;
	bool is_counted;

	struct host host;
	struct tracefs tracefs;
	struct run_request request;
	struct continuous_run *continuous;
	struct continuous_reading reading;
	uint64_t retry_ns;
};

enum {
	TIME,
	RUNTIME,
	BUCKET,
	COUNT,
	SUM,
	LONGEST,
	SPIKES,
	LOST,
	SPIKE,
	NAMES
};
static const char *const names[NAMES] = {
	"noise_time",	 "noise_runtime", "noise_gap_bucket",  "noise_gap_count", "noise_gap_sum",
	"noise_max_gap", "noise_spikes",  "noise_lost_events", "noise_spike"
};

/* During a reload there are two. */
static atomic_int configured;

static int configure(struct collector *collector, const struct config_node *node, struct error *err)
{
	struct noise_collector *self = (void *)collector;
	const struct noise_engine *engine = self->mode ? noise_engine_named(self->mode->text)
						       : noise_engine_with(NOISE_TRAIT_PASSIVE);
	bool probes = noise_engine_has(engine, NOISE_TRAIT_OWN_LOOP);

	if (!probes && !noise_engine_has(engine, NOISE_TRAIT_PASSIVE))
		return node_fail(self->mode, err, "is neither passive nor probe");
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
	texts_check(collector->excluded, names, NAMES);
	self->request = (struct run_request){
		.root = collector->settings->root,
		.cpus.quiet = collector->settings->quiet,
		.options.threshold_ns = self->threshold_ns,
		.options.passive.limit_ns = self->spike_ns,
		.options.loop.runtime_ns = probes ? self->runtime_ns : 0,
		.options.loop.period_ns = probes ? self->period_ns : 0,
		.engine = engine,
	};

	int rc = host_read(collector->settings->root, &self->host, err);
	if (rc < 0)
		return rc;
	host_choose_quiet(&self->host, collector->settings->quiet);
	self->tracefs = TRACEFS_CLOSED;
	self->is_counted = true;
	configured++;
	return 0;
}

static struct cpuset wanted_cpus(const struct noise_collector *self)
{
	const struct host *host = &self->host;

	if (!cpuset_is_empty(&self->cpus))
		return cpuset_common(&self->cpus, &host->online);
	return cpuset_is_empty(&host->quiet) && run_is_passive(&self->request) ? host->online
									       : host->quiet;
}

static void describe(const struct collector *collector, struct buf *out)
{
	const struct noise_collector *self = (const void *)collector;
	struct cpuset cpus = wanted_cpus(self);

	if (run_is_passive(&self->request))
		buf_printf(out, "  watches %s passively\n", cpuset_label(&cpus).text);
	else
		buf_printf(out, "  probes %s for %s of every %s\n", cpuset_label(&cpus).text,
			   duration_label_exact(self->runtime_ns).text,
			   duration_label_exact(self->period_ns).text);
}

static void open_tracefs(struct collector *collector, __attribute__((unused)) bool is_paused)
{
	struct noise_collector *self = (void *)collector;
	struct error told_later;

	if (tracefs_open(collector->settings->root, &self->tracefs, &told_later) == 0)
		self->request.tracefs = &self->tracefs;
}

static void send_value(const struct noise_collector *self, const struct collector_tick *tick,
		       int cpu, int name, const char *stype, const char *id, uint64_t value)
{
	bool is_time = name == TIME || name == RUNTIME || name == SUM || name == LONGEST;
	struct collector_metric metric;

	metric_start(&metric, &self->collector, tick, names[name], LEVEL_HWTHREAD, cpu);
	if (stype) {
		message_set_tag(&metric.message, "stype", stype);
		message_set_tag(&metric.message, "stype-id", id);
	}
	if (is_time)
		message_set_meta(&metric.message, "unit", "seconds");
	metric_send(&metric, tick,
		    is_time ? VALUE_FLOAT((double)value / NS_PER_S) : VALUE_INT((int64_t)value));
}

static void send_cpu(const struct noise_collector *self, const struct collector_tick *tick,
		     int number)
{
	const struct continuous_cpu *cpu = &self->reading.cpus[number];
	uint64_t count = 0, sum_ns = 0;
	char bound[24];

	for (enum cause_kind kind = 0; kind < CAUSE_KINDS; kind++) {
		sum_ns += cpu->kind_ns[kind];
		send_value(self, tick, number, TIME, "kind", cause_kind_names[kind],
			   cpu->kind_ns[kind]);
	}
	for (size_t i = 0; i < CONTINUOUS_BUCKETS; i++) {
		STR_FORMAT(bound, "%g", (double)continuous_bounds_ns[i] / NS_PER_S);
		send_value(self, tick, number, BUCKET, "le",
			   i < CONTINUOUS_BUCKETS - 1 ? bound : "+Inf", count += cpu->buckets[i]);
	}

	const uint64_t values[] = {
		[RUNTIME] = cpu->runtime_ns, [COUNT] = count,	     [SUM] = sum_ns,
		[LONGEST] = cpu->max_ns,     [SPIKES] = cpu->spikes, [LOST] = cpu->lost_events
	};
	for (int name = RUNTIME; name <= LOST; name++)
		if (name != BUCKET)
			send_value(self, tick, number, name, NULL, NULL, values[name]);
}

static void send_spike(const struct noise_collector *self, const struct collector_tick *tick,
		       const struct continuous_spike *spike)
{
	const struct cause_id *id = &spike->leader.id;
	AUTO_BUF struct buf text = { 0 };
	struct collector_metric metric;

	buf_printf(&text, "a gap of %s, %s of it by %s", duration_label(spike->duration_ns).text,
		   duration_label(spike->leader.duration_ns).text, cause_kind_names[id->kind]);
	if (id->kind < CAUSE_THROTTLE) {
		buf_puts(&text, " ");
		text_add_printable(&text, id->name);
	}
	if (id->task.tid || id->task.host_tid)
		buf_printf(&text, " (tid %d)", id->task.tid ?: id->task.host_tid);
	metric_start(&metric, &self->collector, tick, names[SPIKE], LEVEL_HWTHREAD, spike->cpu);
	metric.message.time_ns = (int64_t)spike->unix_ns;
	message_set_field(&metric.message,
			  (struct message_field){ "duration", FIELD_FLOAT,
						  .real = (double)spike->duration_ns / NS_PER_S });
	metric_send(&metric, tick,
		    (struct message_field){ "event", FIELD_STRING, .text = buf_str(&text) });
}

static int keep_running(struct noise_collector *self, struct error *err)
{
	host_refresh(&self->host);

	struct cpuset cpus = wanted_cpus(self);
	bool is_same = cpuset_equal(&cpus, &self->request.cpus.measured);
	if (!self->continuous && !(self->continuous = continuous_new(self->spike_ns)))
		return error_no_memory(err);
	if (cpuset_is_empty(&cpus)) {
		continuous_stop(self->continuous);
		self->request.cpus.measured = cpus;
		return error_set(err, ENODEV, "%s",
				 cpuset_is_empty(&self->cpus)
					 ? "no CPU is quiet, and a probe takes time from others; "
					   "name some in cpus"
					 : "none of its cpus is online");
	}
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
	if (continuous_read(self->continuous, reading) < 0)
		return error_no_memory(err);
	for (size_t cpu = 0; cpu < reading->cpu_count; cpu++)
		if (reading->cpus[cpu].is_measured)
			send_cpu(self, tick, (int)cpu);
	FOR_EACH(spike, reading->spikes, reading->spike_count)
		send_spike(self, tick, spike);
	if (reading->remark.text[0])
		notices_tell(&collector->notices, "%s", reading->remark.text);
	return keep_running(self, err);
}

static void finish(struct collector *collector)
{
	continuous_free(MOVE(((struct noise_collector *)collector)->continuous), configured > 1);
}

static void close_collector(struct collector *collector)
{
	struct noise_collector *self = (void *)collector;

	if (!self->is_counted)
		return;
	configured--;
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
			{ "runtime", option_duration, AT(runtime_ns) },
			{ "period", option_duration, AT(period_ns) },
			{ "threshold", option_duration, AT(threshold_ns) },
			{ "spike_above", option_duration, AT(spike_ns) },

			{ 0 },
		},
	.capabilities = CAPABILITY(CAP_PERFMON) | CAPABILITY(CAP_IPC_LOCK) |
			CAPABILITY(CAP_DAC_READ_SEARCH),
	.configure = configure,
	.describe = describe,
	.open = open_tracefs,
	.close = close_collector,
	.collect = collect,
	.finish = finish,
};
