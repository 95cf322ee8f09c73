/* The clock of each core, as cpufreq has it. */

#include "agent/collectors/reading.h"
#include "base/kfile.h"

struct cpufreq {
	struct collector collector;
	bool has_true_unit;
	struct reading_ipi_policy ipi_policy;
	struct topology topology;
};

/* Follows which CPUs are quiet, and reads the topology again after hotplug. */
static int refresh(struct cpufreq *self, const struct collector_tick *tick, struct error *err)
{
	if (tick->kind == TICK_SAMPLE) {
		int rc = reading_ipi_policy_update(&self->ipi_policy, &self->collector, err);

		if (rc < 0)
			return rc;
	}
	return reading_follow_topology(&self->topology, &self->ipi_policy.host, err);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct cpufreq *self = (void *)collector;
	const struct topology *topology = &self->topology;
	struct cpuset cores = { 0 };
	bool has_tried = false, has_any = false;
	struct collector_metric base;
	int64_t khz;

	int rc = refresh(self, tick, err);
	if (rc < 0)
		return rc;
	CPUSET_FOR_EACH(cpu, &topology->cpus) {
		int core = topology_object_of(topology, LEVEL_CORE, cpu);

		if (cpuset_has(&cores, core))
			continue;
		cpuset_add(&cores, core);
		if (!reading_ipi_policy_allow(&self->ipi_policy, collector, cpu))
			continue;
		has_tried = true;
		if (kfile_number(collector->settings->root, &khz, CURRENT_CLOCK_FILE, cpu) < 0)
			continue;
		has_any = true;
		/* A driver that fails to read the clock gives 0. */
		if (khz <= 0)
			continue;
		reading_start_with_package(&base, collector, tick, topology, cpu);
		metric_put(&base, tick, "cpufreq", self->has_true_unit ? "kHz" : "Hz",
			   VALUE_INT(khz));
	}
	return has_tried && !has_any
		       ? error_set(err, ENOENT,
				   "no CPU has scaling_cur_freq; most virtual machines lack it")
		       : 0;
}

static void close_collector(struct collector *collector)
{
	topology_free(&((struct cpufreq *)collector)->topology);
}

const struct collector_type cpufreq_collector = {
	.name = "cpufreq",
	.source = "CPUFreqCollector",
	.group = "CPU",
	.size = sizeof(struct cpufreq),
	.options =
		(const struct option_row[]){
			{ "true_unit", option_switch, offsetof(struct cpufreq, has_true_unit) },
			{ 0 },
		},
	.close = close_collector,
	.can_be_tried = true,
	.collect = collect,
};
