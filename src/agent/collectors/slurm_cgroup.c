/* The memory and CPU time of Slurm's jobs, shared out over their CPUs. */

#include <math.h>

#include "agent/collectors/reading.h"
#include "base/kfile.h"
#include "host/cgroup.h"

/* Some builds of Slurm put the node's name in front. */
#define DEFAULT_BASE CGROUP_TOP "/system.slice/*slurmstepd.scope"

enum figure {
	MEMORY_USED,
	MEMORY_PEAK,
	MEMORY_LIMIT,
	USER_SHARE,
	SYSTEM_SHARE,
	FIGURES
};

static const struct {
	const char *name, *unit;
	const char *source; /* a file, or a key of cpu.stat */
} figures[FIGURES] = {
	{ "job_mem_used", "Bytes", "memory.current" },
	{ "job_max_mem_used", "Bytes", "memory.peak" },
	{ "job_mem_limit", "Bytes", "memory.max" },
	{ "job_user_cpu", "%", "user_usec" },
	{ "job_sys_cpu", "%", "system_usec" },
};

struct slurm_cgroup {
	struct collector collector;
	const char *base;
};

/* The figures of one CPU. One that some job lacks is NaN. */
struct shares {
	double figures[FIGURES];
};

static double number_at(const char *text)
{
	uint64_t number;

	return text && scan_u64(&text, &number) ? (double)number : NAN;
}

static struct shares read_job(const char *root, const char *folder)
{
	AUTO_BUF struct buf text = { 0 };
	struct shares job;

	for (enum figure figure = 0; figure <= MEMORY_LIMIT; figure++) {
		kfile_read(root, &text, "%s/%s", folder, figures[figure].source);
		job.figures[figure] = str_equal(buf_str(&text), "max") ? 0 : number_at(text.data);
	}
	kfile_read(root, &text, "%s/cpu.stat", folder);

	double whole = number_at(kfile_find_key(buf_str(&text), "usage_usec"));
	for (enum figure figure = USER_SHARE; figure < FIGURES; figure++) {
		double part = number_at(kfile_find_key(buf_str(&text), figures[figure].source));

		job.figures[figure] = whole == 0 ? 0 : 100 * part / whole;
	}
	return job;
}

/* A job that is not confined has all CPUs. Jobs that share a CPU add up. */
static void add_job(struct shares *by_cpu, const char *root, const char *folder,
		    const struct cpuset *online)
{
	struct shares job = read_job(root, folder);
	struct cpuset cpus;

	kfile_cpus(root, &cpus, "%s/cpuset.cpus", folder);
	if (cpuset_is_empty(&cpus))
		kfile_cpus(root, &cpus, "%s/cpuset.cpus.effective", folder);
	/* It may have ended meanwhile. */
	if (!kfile_exists(root, "%s", folder))
		return;
	cpus = cpuset_is_empty(&cpus) ? *online : cpuset_common(&cpus, online);

	int count = cpuset_count(&cpus);
	CPUSET_FOR_EACH(cpu, &cpus)
		for (enum figure figure = 0; figure < FIGURES; figure++)
			by_cpu[cpu].figures[figure] += job.figures[figure] / count;
}

/* From Slurm 26.05 on, a job's folder is named by an s and 13 digits of base 32. */
static bool is_job(const char *name)
{
	return str_after(name, "job_") ||
	       (name[0] == 's' && strlen(name) == 14 &&
		strspn(name + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 13);
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	const struct slurm_cgroup *self = (void *)collector;
	const char *root = collector->settings->root;
	const char *base = self->base && *self->base ? self->base : DEFAULT_BASE;
	struct cpuset online = host_online_now(&(struct host){ root });
	struct collector_metric metric;
	size_t cpu_limit = 1;

	if (tick->kind != TICK_SAMPLE)
		return 0;

	AUTO_KFILE_LIST struct kfile_list folders = kfile_glob(root, "%s/*", base);
	if (!folders.count)
		return error_set(err, ENOENT,
				 "%.300s is missing; slurmd makes it, and only on cgroup v2", base);
	CPUSET_FOR_EACH(cpu, &online)
		cpu_limit = cpu + 1;

	AUTO_FREE struct shares *by_cpu = calloc(cpu_limit, sizeof(*by_cpu));
	if (!by_cpu)
		return error_no_memory(err);
	FOR_EACH(folder, folders.paths, folders.count)
		if (is_job(strrchr(*folder, '/') + 1))
			add_job(by_cpu, root, *folder, &online);
	CPUSET_FOR_EACH(cpu, &online) {
		metric_start(&metric, collector, tick, "", LEVEL_HWTHREAD, cpu);
		for (enum figure figure = 0; figure < FIGURES; figure++)
			if (isfinite(by_cpu[cpu].figures[figure]))
				metric_put(&metric, tick, figures[figure].name,
					   figures[figure].unit,
					   VALUE_FLOAT(by_cpu[cpu].figures[figure]));
			else if (!collector_excludes(collector, figures[figure].name))
				notices_report(&collector->notices,
					       "%s is not sent for a job whose cgroup lacks %s",
					       figures[figure].name, figures[figure].source);
	}
	return 0;
}

const struct collector_type slurm_cgroup_collector = {
	.name = "slurm_cgroup",
	.source = "SlurmCgroupCollector",
	.group = "SLURM",
	.size = sizeof(struct slurm_cgroup),
	.options =
		(const struct option_row[]){
			{ "cgroup_base", option_text, offsetof(struct slurm_cgroup, base) },
			/* Anyone may read these files. */
			{ "use_sudo" },
			{ 0 },
		},
	.can_be_tried = true,
	.collect = collect,
};
