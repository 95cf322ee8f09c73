/* The groups' formulas. Their metrics have the names and units that ClusterCockpit's sites use. */
#include "agent/collectors/likwid/groups.h"

#include <strings.h>

enum group_name {
	FLOPS,
	MEMORY,
	ENERGY,
	IPC
};
static const char *const group_names[] = { "flops", "memory", "energy", "ipc" };

#define NARROW (LIKWID_BROADWELL_SERVER | LIKWID_SKYLAKE_DESKTOP)
#define ZEN2_AND_3 (LIKWID_ZEN2 | LIKWID_ZEN3)

/* Intel counts instructions by their width, and a fused multiply-add twice. */
#define FP(width, precision) " FP_ARITH_INST_RETIRED_" width "_" precision " "
#define DOUBLE_OPERATIONS      \
	FP("SCALAR", "DOUBLE") \
	"+ 2 *" FP("128B_PACKED", "DOUBLE") "+ 4 *" FP("256B_PACKED", "DOUBLE")
#define SINGLE_OPERATIONS      \
	FP("SCALAR", "SINGLE") \
	"+ 4 *" FP("128B_PACKED", "SINGLE") "+ 8 *" FP("256B_PACKED", "SINGLE")
#define PACKED(precision) FP("128B_PACKED", precision) "+" FP("256B_PACKED", precision)
#define WIDEST(precision) FP("512B_PACKED", precision)

#define GIGA(sum) "1E-9 * (" sum ") / time"
/* A memory access moves a cache line of 64 bytes. */
#define LINES(sum) GIGA("64 * (" sum ")")
#define FOUR(prefix, a, b, c, d) prefix #a " + " prefix #b " + " prefix #c " + " prefix #d
#define TWELVE(prefix) \
	FOUR(prefix, 0, 1, 2, 3) " + " FOUR(prefix, 4, 5, 6, 7) " + " FOUR(prefix, 8, 9, 10, 11)

#define CPU LEVEL_HWTHREAD
#define SOCKET LEVEL_SOCKET
#define GLOBAL LIKWID_GLOBAL

/* The events of one turn fit the hardware together, even with all groups chosen. */
static const struct group_metric {
	enum group_name group;
	enum likwid_cpu cpus;
	size_t turn;
	enum topology_level level;
	const char *name;
	const char *unit; /* NULL if the metric is only a step to another */
	const char *formula;
} group_metrics[] = {
	{ FLOPS, NARROW, 0, CPU, "flops_dp", "GFlops/s", GIGA(DOUBLE_OPERATIONS) },
	{ FLOPS, NARROW, 1, CPU, "flops_sp", "GFlops/s", GIGA(SINGLE_OPERATIONS) },
	{ FLOPS, NARROW, 0, CPU, "packed_dp", NULL, PACKED("DOUBLE") },
	{ FLOPS, NARROW, 1, CPU, "packed_sp", NULL, PACKED("SINGLE") },
	{ FLOPS, LIKWID_AVX512, 0, CPU, "flops_dp", "GFlops/s",
	  GIGA(DOUBLE_OPERATIONS "+ 8 *" WIDEST("DOUBLE")) },
	{ FLOPS, LIKWID_AVX512, 1, CPU, "flops_sp", "GFlops/s",
	  GIGA(SINGLE_OPERATIONS "+ 16 *" WIDEST("SINGLE")) },
	{ FLOPS, LIKWID_AVX512, 0, CPU, "packed_dp", NULL, PACKED("DOUBLE") "+" WIDEST("DOUBLE") },
	{ FLOPS, LIKWID_AVX512, 1, CPU, "packed_sp", NULL, PACKED("SINGLE") "+" WIDEST("SINGLE") },
	{ FLOPS, LIKWID_INTEL, 0, CPU, "scalar_dp", NULL, FP("SCALAR", "DOUBLE") },
	{ FLOPS, LIKWID_INTEL, 1, CPU, "scalar_sp", NULL, FP("SCALAR", "SINGLE") },
	{ FLOPS, LIKWID_INTEL, GLOBAL, CPU, "flops_any", "GFlops/s", "2 * flops_dp + flops_sp" },
	{ FLOPS, LIKWID_INTEL, GLOBAL, CPU, "vectorization_ratio", "%",
	  "100 * (packed_dp + packed_sp) / (packed_dp + packed_sp + scalar_dp + scalar_sp)" },
	{ FLOPS, LIKWID_AMD, 0, CPU, "flops_any", "GFlops/s", GIGA("RETIRED_SSE_AVX_FLOPS_ALL") },

	{ IPC, LIKWID_INTEL, 0, CPU, "ipc", "", "INSTR_RETIRED_ANY / CPU_CLK_UNHALTED_CORE" },
	{ IPC, LIKWID_INTEL, 0, CPU, "clock", "MHz",
	  "1E-6 * CPU_CLK_UNHALTED_CORE / CPU_CLK_UNHALTED_REF / inverseClock" },
	{ IPC, LIKWID_AMD, 0, CPU, "ipc", "", "RETIRED_INSTRUCTIONS / CPU_CLOCKS_UNHALTED" },
	{ IPC, LIKWID_AMD, 0, CPU, "clock", "MHz",
	  "1E-6 * ACTUAL_CPU_CLOCK / MAX_CPU_CLOCK / inverseClock" },

	{ MEMORY, LIKWID_INTEL_SERVER, 0, SOCKET, "mem_bw", "GBytes/s",
	  LINES("CAS_COUNT_RD + CAS_COUNT_WR") },
	{ MEMORY, LIKWID_SKYLAKE_DESKTOP, 0, SOCKET, "mem_bw", "GBytes/s",
	  LINES("DRAM_READS + DRAM_WRITES") },
	{ MEMORY, ZEN2_AND_3, 0, SOCKET, "low_channels", NULL,
	  LINES(FOUR("DRAM_CHANNEL_", 0, 1, 2, 3)) },
	{ MEMORY, ZEN2_AND_3, 1, SOCKET, "high_channels", NULL,
	  LINES(FOUR("DRAM_CHANNEL_", 4, 5, 6, 7)) },
	{ MEMORY, ZEN2_AND_3, GLOBAL, SOCKET, "mem_bw", "GBytes/s",
	  "low_channels + high_channels" },
	{ MEMORY, LIKWID_ZEN4, 0, SOCKET, "local_reads", NULL,
	  LINES(TWELVE("DRAM_READS_LOCAL_CHANNEL_")) },
	{ MEMORY, LIKWID_ZEN4, 1, SOCKET, "local_writes", NULL,
	  LINES(TWELVE("DRAM_WRITES_LOCAL_CHANNEL_")) },
	{ MEMORY, LIKWID_ZEN4, 2, SOCKET, "remote_reads", NULL,
	  LINES(TWELVE("DRAM_READS_REMOTE_CHANNEL_")) },
	{ MEMORY, LIKWID_ZEN4, 3, SOCKET, "remote_writes", NULL,
	  LINES(TWELVE("DRAM_WRITES_REMOTE_CHANNEL_")) },
	{ MEMORY, LIKWID_ZEN4, GLOBAL, SOCKET, "mem_bw", "GBytes/s",
	  "local_reads + local_writes + remote_reads + remote_writes" },

	{ ENERGY, LIKWID_INTEL, 0, SOCKET, "cpu_power", "Watt", "PWR_PKG_ENERGY / time" },
	{ ENERGY, LIKWID_INTEL, 0, SOCKET, "mem_power", "Watt", "PWR_DRAM_ENERGY / time" },
	{ ENERGY, LIKWID_AMD, 0, SOCKET, "cpu_power", "Watt", "RAPL_PKG_ENERGY / time" },
	{ ENERGY, LIKWID_AMD, 0, LEVEL_CORE, "core_power", "Watt", "RAPL_CORE_ENERGY / time" },
};

int likwid_group_parse(const char *name, unsigned *groups, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(group_names); i++)
		if (strcasecmp(name, group_names[i]) == 0) {
			*groups |= 1U << i;
			return 0;
		}
	return error_set(err, EINVAL, "'%.40s' is none of " LIKWID_GROUP_NAMES, name);
}

/* A global metric binds to the last metric of each name, so a group's steps are its own. */
int likwid_groups_add(struct likwid_plan *plan, unsigned groups, const struct host *host,
		      struct error *err)
{
	size_t first_set = plan->set_count;
	int rc = likwid_check_cpu(host, err);

	if (rc < 0)
		return rc;
	FOR_EACH(row, group_metrics, ARRAY_SIZE(group_metrics)) {
		if (!(groups & 1U << row->group) || !(row->cpus & likwid_cpu_of(host)))
			continue;

		const struct likwid_metric *twin = likwid_find_metric(plan, row->name);
		const struct likwid_metric metric = {
			.name = row->name,
			.unit = row->unit,
			.set = row->turn == GLOBAL ? GLOBAL : first_set + row->turn,
			.level = row->level,
			.is_published = row->unit && !(twin && twin->is_published),
		};
		if (likwid_add_metric(plan, &metric, row->formula, true) < 0)
			return error_no_memory(err);
	}
	return 0;
}
