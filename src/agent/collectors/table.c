#include <strings.h>

#include "agent/collectors/collector.h"

/* clang-format off */
#define COLLECTORS(ROW) \
	ROW(cpufreq) ROW(cpustat) ROW(customcmd) ROW(diskstat) ROW(ibstat) ROW(iostat) \
	ROW(loadavg) ROW(lustrestat) ROW(memstat) ROW(netstat) ROW(nfs3stat) ROW(nfs4stat) \
	ROW(nfsiostat) ROW(noise) ROW(numastats) ROW(perf_cmd) ROW(perf_event) ROW(rapl) \
	ROW(rdt) ROW(schedstat) ROW(self) ROW(tempstat)
/* clang-format on */

#define DECLARE(name) extern const struct collector_type name##_collector;
#define POINT_AT(name) &name##_collector,

COLLECTORS(DECLARE)

const struct collector_type *const collector_types[] = { COLLECTORS(POINT_AT) };
const size_t collector_type_count = ARRAY_SIZE(collector_types);

#define BY_SCRIPT(tool) \
	"run " tool     \
	" from customcmd, or keep cc-metric-collector for it and send that to our http receiver"

const char *collector_substitute(const char *name)
{
	static const struct {
		const char *name, *advice;
	} lacking[] = {
		{ "likwid", "use perf_event with expressions, and rapl for power" },
		{ "cpufreq_cpuinfo", "use cpufreq" },
		{ "nvidia", BY_SCRIPT("a script around nvidia-smi") },
		{ "rocm_smi", BY_SCRIPT("a script around rocm-smi") },
		{ "ipmistat", BY_SCRIPT("a script around ipmitool") },
		{ "gpfs", BY_SCRIPT("a script around mmpmon") },
		{ "beegfs_meta", BY_SCRIPT("a script around beegfs-ctl") },
		{ "beegfs_storage", BY_SCRIPT("a script around beegfs-ctl") },
		{ "smartmon", BY_SCRIPT("a script around smartctl") },
		{ "topprocs", BY_SCRIPT("a script around ps") },
		{ "slurm_cgroup", BY_SCRIPT("a script that reads the jobs' cgroups") },
	};

	FOR_EACH(known, lacking, ARRAY_SIZE(lacking))
		if (strcasecmp(known->name, name) == 0)
			return known->advice;
	return NULL;
}
