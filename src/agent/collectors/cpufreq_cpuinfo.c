/* The clock of each core in MHz, as /proc/cpuinfo has it. */

#include "agent/collectors/reading.h"
#include "base/kfile.h"

struct cpufreq_cpuinfo {
	struct collector collector;
	struct reading_ipi_policy ipi_policy;
	struct topology topology;
};

/* Returns whether the CPU is the first of its core, and so has been sent. */
static bool send_clock(struct cpufreq_cpuinfo *self, const struct collector_tick *tick,
		       struct cpuset *cores, int cpu, double mhz)
{
	const struct topology *topology = &self->topology;
	int core = topology_object_of(topology, LEVEL_CORE, cpu);
	struct collector_metric base;

	if (core < 0 || cpuset_has(cores, core) || !(mhz > 0))
		return false;
	cpuset_add(cores, core);
	reading_start_with_package(&base, &self->collector, tick, topology, cpu);
	metric_put(&base, tick, "cpufreq", "MHz", VALUE_FLOAT(mhz));
	return true;
}

static int read_cpuinfo(struct cpufreq_cpuinfo *self, const struct collector_tick *tick,
			struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	struct cpuset cores = { 0 };
	bool has_any = false;
	int64_t cpu = -1;

	/* The file is opened anew, as older kernels read the clocks only then. */
	int rc = kfile_read(self->collector.settings->root, &text, "/proc/cpuinfo");
	if (rc < 0)
		return error_system(err, -rc, "cannot read /proc/cpuinfo");
	for (char *rest = text.data, *line; (line = reading_line(&rest));) {
		const char *number = kfile_find_key(line, "processor");
		const char *mhz = kfile_find_key(line, "cpu MHz");

		if (number && !parse_i64(number, 0, CPUSET_LIMIT - 1, &cpu))
			cpu = -1;
		if (mhz && cpu >= 0)
			has_any |= send_clock(self, tick, &cores, (int)cpu, strtod(mhz, NULL));
	}
	return has_any ? 0 : error_set(err, ENOENT, "/proc/cpuinfo has no line 'cpu MHz'");
}

/* These files have the same figure, and reading one interrupts no other CPU. */
static int read_each_cpu(struct cpufreq_cpuinfo *self, const struct collector_tick *tick,
			 struct error *err)
{
	struct cpuset cores = { 0 };
	bool has_any = false;
	int64_t khz;

	CPUSET_FOR_EACH(cpu, &self->topology.cpus) {
		int core = topology_object_of(&self->topology, LEVEL_CORE, cpu);

		if (cpuset_has(&cores, core))
			continue;
		if (reading_ipi_policy_allow(&self->ipi_policy, &self->collector, cpu) &&
		    kfile_number(self->collector.settings->root, &khz, CURRENT_CLOCK_FILE, cpu) ==
			    0)
			has_any |= send_clock(self, tick, &cores, cpu, (double)khz / 1000);
		cpuset_add(&cores, core);
	}
	if (has_any)
		return 0;
	return error_set(err, EBUSY,
			 "reading /proc/cpuinfo would interrupt the quiet CPUs on this kernel, and "
			 "no other CPU has scaling_cur_freq");
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct cpufreq_cpuinfo *self = (void *)collector;
	const struct host *host = &self->ipi_policy.host;

	if (tick->kind != TICK_SAMPLE)
		return 0;

	int rc = reading_ipi_policy_update(&self->ipi_policy, collector, err);
	if (rc == 0)
		rc = reading_follow_topology(&self->topology, host, err);
	if (rc < 0)
		return rc;

	struct cpuset disturbed = cpuset_minus(&host->quiet, &host->nohz_full);
	if (host_cpuinfo_interrupts(host) && !cpuset_is_empty(&disturbed) &&
	    !self->ipi_policy.may_interrupt)
		return read_each_cpu(self, tick, err);
	return read_cpuinfo(self, tick, err);
}

static void close_collector(struct collector *collector)
{
	topology_free(&((struct cpufreq_cpuinfo *)collector)->topology);
}

const struct collector_type cpufreq_cpuinfo_collector = {
	.name = "cpufreq_cpuinfo",
	.source = "CPUFreqCpuInfoCollector",
	.group = "CPU",
	.size = sizeof(struct cpufreq_cpuinfo),
	.can_be_tried = true,
	.close = close_collector,
	.collect = collect,
};
