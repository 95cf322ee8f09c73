/* The table of all collector types, and advice for those that only cc-metric-collector has. */

#include <strings.h>

#include "agent/collectors/collector.h"

extern const struct collector_type cpufreq_collector, cpustat_collector, customcmd_collector,
	diskstat_collector, ibstat_collector, iostat_collector, loadavg_collector,
	lustrestat_collector, memstat_collector, netstat_collector, nfs3stat_collector,
	nfs4stat_collector, nfsiostat_collector, noise_collector, numastats_collector,
	perf_cmd_collector, perf_event_collector, rapl_collector, rdt_collector,
	schedstat_collector, self_collector, tempstat_collector;

/*
 * A collector that needs a build option names it, as the sinks do:
 * { "name", HAS_OPTION ? &name_collector : NULL, "option" }.
 */
static const struct option_type_row types[] = {
	{ "cpufreq", &cpufreq_collector },
	{ "cpustat", &cpustat_collector },
	{ "customcmd", &customcmd_collector },
	{ "diskstat", &diskstat_collector },
	{ "ibstat", &ibstat_collector },
	{ "iostat", &iostat_collector },
	{ "loadavg", &loadavg_collector },
	{ "lustrestat", &lustrestat_collector },
	{ "memstat", &memstat_collector },
	{ "netstat", &netstat_collector },
	{ "nfs3stat", &nfs3stat_collector },
	{ "nfs4stat", &nfs4stat_collector },
	{ "nfsiostat", &nfsiostat_collector },
	{ "noise", &noise_collector },
	{ "numastats", &numastats_collector },
	{ "perf_cmd", &perf_cmd_collector },
	{ "perf_event", &perf_event_collector },
	{ "rapl", &rapl_collector },
	{ "rdt", &rdt_collector },
	{ "schedstat", &schedstat_collector },
	{ "self", &self_collector },
	{ "tempstat", &tempstat_collector },
};

#define BY_SCRIPT(tool) \
	"run " tool     \
	" from customcmd, or keep cc-metric-collector for it and send that to our http receiver"
#define NEEDS_DEVICES " (to reach devices, a script needs PrivateDevices=no in quietcore.service)"

static const struct {
	const char *name, *advice;
} unsupported[] = {
	{ "likwid", "use perf_event with expressions, and rapl for power" },
	{ "cpufreq_cpuinfo", "use cpufreq, but its values are in kHz and so 1000 times larger; "
			     "docs/migration.md shows how to keep MHz" },
	{ "nvidia", BY_SCRIPT("a script around nvidia-smi") NEEDS_DEVICES },
	{ "rocm_smi", BY_SCRIPT("a script around rocm-smi") NEEDS_DEVICES },
	{ "ipmistat", BY_SCRIPT("a script around ipmitool") NEEDS_DEVICES },
	{ "gpfs", BY_SCRIPT("a script around mmpmon") },
	{ "beegfs_meta", BY_SCRIPT("a script around beegfs-ctl") },
	{ "beegfs_storage", BY_SCRIPT("a script around beegfs-ctl") },
	{ "smartmon", BY_SCRIPT("a script around smartctl") NEEDS_DEVICES },
	{ "topprocs", BY_SCRIPT("a script around ps") },
	{ "slurm_cgroup", BY_SCRIPT("a script that reads the jobs' cgroups") },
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
	FOR_EACH(row, unsupported, ARRAY_SIZE(unsupported))
		if (strcasecmp(row->name, node->key) == 0) {
			error_format(err, "quietcore has no such collector, so it is skipped; %s",
				     row->advice);
			return node_wrap(node, err, -ENOENT);
		}
	error_format(err, "quietcore has no such collector, so it is skipped%s", spelling.hint);
	return node_wrap(node, err, spelling.hint[0] ? -ESRCH : -ENOENT);
}
