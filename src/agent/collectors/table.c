/* The table of all collector types. */

#include "agent/collectors/collector.h"

extern const struct collector_type beegfs_meta_collector, beegfs_storage_collector,
	cpufreq_collector, cpufreq_cpuinfo_collector, cpustat_collector, customcmd_collector,
	diskstat_collector, gpfs_collector, ibstat_collector, iostat_collector, ipmistat_collector,
	likwid_collector, loadavg_collector, lustrestat_collector, memstat_collector,
	netstat_collector, nfs3stat_collector, nfs4stat_collector, nfsiostat_collector,
	noise_collector, numastats_collector, nvidia_collector, perf_cmd_collector,
	perf_event_collector, rapl_collector, rdt_collector, rocm_smi_collector,
	schedstat_collector, self_collector, slurm_cgroup_collector, smartmon_collector,
	tempstat_collector, topprocs_collector;

/*
 * A collector that needs a build option names it, as the sinks do:
 * { "name", HAS_OPTION ? &name_collector : NULL, "option" }.
 */
static const struct option_type_row types[] = {
	{ "beegfs_meta", &beegfs_meta_collector },
	{ "beegfs_storage", &beegfs_storage_collector },
	{ "cpufreq", &cpufreq_collector },
	{ "cpufreq_cpuinfo", &cpufreq_cpuinfo_collector },
	{ "cpustat", &cpustat_collector },
	{ "customcmd", &customcmd_collector },
	{ "diskstat", &diskstat_collector },
	{ "gpfs", &gpfs_collector },
	{ "ibstat", &ibstat_collector },
	{ "iostat", &iostat_collector },
	{ "ipmistat", &ipmistat_collector },
	{ "likwid", &likwid_collector },
	{ "loadavg", &loadavg_collector },
	{ "lustrestat", &lustrestat_collector },
	{ "memstat", &memstat_collector },
	{ "netstat", &netstat_collector },
	{ "nfs3stat", &nfs3stat_collector },
	{ "nfs4stat", &nfs4stat_collector },
	{ "nfsiostat", &nfsiostat_collector },
	{ "noise", &noise_collector },
	{ "numastats", &numastats_collector },
	{ "nvidia", &nvidia_collector },
	{ "perf_cmd", &perf_cmd_collector },
	{ "perf_event", &perf_event_collector },
	{ "rapl", &rapl_collector },
	{ "rdt", &rdt_collector },
	{ "rocm_smi", &rocm_smi_collector },
	{ "schedstat", &schedstat_collector },
	{ "self", &self_collector },
	{ "slurm_cgroup", &slurm_cgroup_collector },
	{ "smartmon", &smartmon_collector },
	{ "tempstat", &tempstat_collector },
	{ "topprocs", &topprocs_collector },
};

int collector_find_type(const struct config_node *node, const struct collector_type **out,
			struct error *err)
{
	struct config_spelling spelling = { node->key };
	int index = options_match_type(types, ARRAY_SIZE(types), &spelling, err);

	if (index >= 0) {
		*out = types[index].type;
		return 0;
	}
	if (index != -ENOENT)
		return node_wrap(node, err, index);
	error_format(err, "quietcore has no such collector, so it is skipped%s", spelling.hint);
	return node_wrap(node, err, spelling.hint[0] ? -ESRCH : -ENOENT);
}
