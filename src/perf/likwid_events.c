/* The models of CPU and the table of LIKWID's events, with the kernel and libpfm4 behind it. */
#include "perf/likwid_events.h"

#include <ctype.h>
#include <string.h>

#include "perf/libpfm.h"

#define INTEL "GenuineIntel"
#define AMD "AuthenticAMD"

static const struct model {
	const char *vendor;
	unsigned family, first, last;
	enum likwid_cpu cpu;
	int channel_count;
} models[] = {
	{ INTEL, 6, 0x4f, 0x4f, LIKWID_BROADWELL_SERVER, 4 },
	{ INTEL, 6, 0x4e, 0x4e, LIKWID_SKYLAKE_DESKTOP },
	{ INTEL, 6, 0x5e, 0x5e, LIKWID_SKYLAKE_DESKTOP },
	{ INTEL, 6, 0x8e, 0x8e, LIKWID_SKYLAKE_DESKTOP },
	{ INTEL, 6, 0x9e, 0x9e, LIKWID_SKYLAKE_DESKTOP },
	{ INTEL, 6, 0xa5, 0xa6, LIKWID_SKYLAKE_DESKTOP },
	{ INTEL, 6, 0x55, 0x55, LIKWID_SKYLAKE_SERVER, 6 },
	{ INTEL, 6, 0x6a, 0x6a, LIKWID_ICE_LAKE_SERVER, 8 },
	{ INTEL, 6, 0x8f, 0x8f, LIKWID_SAPPHIRE_RAPIDS, 8 },
	{ AMD, 0x17, 0x30, 0xaf, LIKWID_ZEN2 },
	{ AMD, 0x19, 0x00, 0x0f, LIKWID_ZEN3 },
	{ AMD, 0x19, 0x20, 0x5f, LIKWID_ZEN3 },
	{ AMD, 0x19, 0x10, 0x1f, LIKWID_ZEN4 },
	{ AMD, 0x19, 0x60, 0xaf, LIKWID_ZEN4 },
};

#define CORE(event, umask) "cpu/event=" #event ",umask=" #umask "/u"
#define FLOPS(width, umask) "FP_ARITH_INST_RETIRED_" width, "PMC", CORE(0xc7, umask)
#define CAS(way, event, umask) \
	"CAS_COUNT_" way, "MBOX", "uncore_imc/event=" #event ",umask=" #umask "/", true

static const struct known_event {
	enum likwid_cpu cpus;
	const char *name;
	const char *counter; /* how the names of its counters start */
	const char *spelling;
	bool sums_channels;
} known_events[] = {
	{ LIKWID_INTEL, "INSTR_RETIRED_ANY", "FIXC", "instructions:u" },
	{ LIKWID_INTEL, "CPU_CLK_UNHALTED_CORE", "FIXC", "cycles:u" },
	{ LIKWID_INTEL, "CPU_CLK_UNHALTED_REF", "FIXC", "ref-cycles:u" },
	{ LIKWID_INTEL, "INST_RETIRED_ANY", "PMC", CORE(0xc0, 0) },
	{ LIKWID_ICE_LAKE_SERVER | LIKWID_SAPPHIRE_RAPIDS, "TOPDOWN_SLOTS", "FIXC", CORE(0, 0x04) },
	{ LIKWID_INTEL, FLOPS("SCALAR_DOUBLE", 0x01) },
	{ LIKWID_INTEL, FLOPS("SCALAR_SINGLE", 0x02) },
	{ LIKWID_INTEL, FLOPS("128B_PACKED_DOUBLE", 0x04) },
	{ LIKWID_INTEL, FLOPS("128B_PACKED_SINGLE", 0x08) },
	{ LIKWID_INTEL, FLOPS("256B_PACKED_DOUBLE", 0x10) },
	{ LIKWID_INTEL, FLOPS("256B_PACKED_SINGLE", 0x20) },
	{ LIKWID_AVX512, FLOPS("512B_PACKED_DOUBLE", 0x40) },
	{ LIKWID_AVX512, FLOPS("512B_PACKED_SINGLE", 0x80) },
	{ LIKWID_BROADWELL_SERVER | LIKWID_SKYLAKE_SERVER, CAS("RD", 0x04, 0x03) },
	{ LIKWID_BROADWELL_SERVER | LIKWID_SKYLAKE_SERVER, CAS("WR", 0x04, 0x0c) },
	{ LIKWID_ICE_LAKE_SERVER, CAS("RD", 0x04, 0x0f) },
	{ LIKWID_ICE_LAKE_SERVER, CAS("WR", 0x04, 0x30) },
	{ LIKWID_SAPPHIRE_RAPIDS, CAS("RD", 0x05, 0xcf) },
	{ LIKWID_SAPPHIRE_RAPIDS, CAS("WR", 0x05, 0xf0) },
	{ LIKWID_SKYLAKE_DESKTOP, "DRAM_READS", "MBOX", "uncore_imc/event=0x01/" },
	{ LIKWID_SKYLAKE_DESKTOP, "DRAM_WRITES", "MBOX", "uncore_imc/event=0x02/" },
	{ LIKWID_INTEL, "PWR_PKG_ENERGY", "PWR", "power/energy-pkg/" },
	{ LIKWID_INTEL, "PWR_PP0_ENERGY", "PWR", "power/energy-cores/" },
	{ LIKWID_INTEL, "PWR_PP1_ENERGY", "PWR", "power/energy-gpu/" },
	{ LIKWID_INTEL, "PWR_DRAM_ENERGY", "PWR", "power/energy-ram/" },
	{ LIKWID_INTEL, "PWR_PLATFORM_ENERGY", "PWR", "power/energy-psys/" },

	{ LIKWID_AMD, "INST_RETIRED_ANY", "FIXC", "msr/irperf/" },
	{ LIKWID_AMD, "ACTUAL_CPU_CLOCK", "FIXC", "msr/aperf/" },
	{ LIKWID_AMD, "MAX_CPU_CLOCK", "FIXC", "msr/mperf/" },
	{ LIKWID_AMD, "RETIRED_INSTRUCTIONS", "PMC", CORE(0xc0, 0) },
	{ LIKWID_AMD, "CPU_CLOCKS_UNHALTED", "PMC", CORE(0x76, 0) },
	{ LIKWID_ZEN2 | LIKWID_ZEN3, "RETIRED_SSE_AVX_FLOPS_ALL", "PMC", CORE(0x03, 0x0f) },
	{ LIKWID_ZEN4, "RETIRED_SSE_AVX_FLOPS_ALL", "PMC", CORE(0x03, 0x1f) },
	{ LIKWID_ZEN2, "DATA_FROM_LOCAL_DRAM_CHANNEL", "DFC", "amd_df/event=0x07,umask=0x38/" },
	{ LIKWID_ZEN2, "DATA_TO_LOCAL_DRAM_CHANNEL", "DFC", "amd_df/event=0x47,umask=0x38/" },
	{ LIKWID_AMD, "RAPL_PKG_ENERGY", "PWR", "power/energy-pkg/" },
	{ LIKWID_AMD, "RAPL_CORE_ENERGY", "PWR", "power_core/energy-core/" },
};

/* AMD's data fabric has an event for each memory channel, whose number ends the name. */
#define FABRIC_CHANNEL_STEP 0x40
static const struct fabric_event {
	enum likwid_cpu cpus;
	const char *prefix;
	int channel_count;
	unsigned first_event, umask;
} fabric_events[] = {
	{ LIKWID_ZEN2 | LIKWID_ZEN3, "DRAM_CHANNEL_", 8, 0x07, 0x38 },
	{ LIKWID_ZEN4, "DRAM_READS_LOCAL_CHANNEL_", 12, 0x1f, 0x7fe },
	{ LIKWID_ZEN4, "DRAM_WRITES_LOCAL_CHANNEL_", 12, 0x1f, 0x7ff },
	{ LIKWID_ZEN4, "DRAM_READS_REMOTE_CHANNEL_", 12, 0x1f, 0xbfe },
	{ LIKWID_ZEN4, "DRAM_WRITES_REMOTE_CHANNEL_", 12, 0x1f, 0xbff },
};

/*
 * These names have one code in LIKWID and another in libpfm4. A test compares all other names with
 * LIKWID's own tables, and on Sapphire Rapids with perf's.
 */
static const struct {
	enum likwid_cpu cpus;
	const char *names;
} ambiguous[] = {
	{ LIKWID_INTEL, "ARITH_DIVIDER_ACTIVE" },
	{ LIKWID_BROADWELL_SERVER,
	  "INT_MISC_RAT_STALL_CYCLES L2_RQSTS_L2_PF_HIT L2_RQSTS_L2_PF_MISS FP_ASSIST_ANY "
	  "OFFCORE_REQUESTS_OUTSTANDING_DEMAND_DATA_RD OFFCORE_REQUESTS_OUTSTANDING_ALL_DATA_RD" },
	{ LIKWID_SKYLAKE_DESKTOP | LIKWID_SKYLAKE_SERVER,
	  "CYCLE_ACTIVITY_CYCLES_LDM_PENDING L2_RQSTS_DEMAND_DATA_RD_HIT L2_RQSTS_RFO_HIT "
	  "L2_RQSTS_CODE_RD_HIT L2_LINES_IN_I" },
	{ LIKWID_SKYLAKE_DESKTOP, "L2_LINES_IN_ALL" },
	{ LIKWID_ICE_LAKE_SERVER,
	  "LONGEST_LAT_CACHE_MISS IDQ_MS_CYCLES_ANY TOPDOWN_BACKEND_BOUND_SLOTS "
	  "TOPDOWN_BR_MISPREDICT_SLOTS EXE_ACTIVITY_BOUND_ON_STORES INST_RETIRED_STALL_CYCLES" },
	{ LIKWID_SAPPHIRE_RAPIDS,
	  "ARITH_INT_DIVIDER_ACTIVE CPU_CLK_UNHALTED_THREAD INT_MISC_UNKNOWN_BRANCH_CYCLES "
	  "MEM_TRANS_RETIRED_STORE_SAMPLE TOPDOWN_BACKEND_BOUND_SLOTS TOPDOWN_BAD_SPEC_SLOTS "
	  "TOPDOWN_BR_MISPREDICT_SLOTS TOPDOWN_MEMORY_BOUND_SLOTS UOPS_RETIRED_MS" },
};

static const struct model *find_model(const struct host *host)
{
	const struct host_processor *processor = &host->processor;

	FOR_EACH(model, models, ARRAY_SIZE(models))
		if (str_equal(model->vendor, processor->vendor) &&
		    model->family == processor->family && model->first <= processor->model &&
		    processor->model <= model->last)
			return model;
	return NULL;
}

enum likwid_cpu likwid_cpu_of(const struct host *host)
{
	const struct model *model = find_model(host);

	return model ? model->cpu : LIKWID_UNKNOWN_CPU;
}

int likwid_check_cpu(const struct host *host, struct error *err)
{
	if (find_model(host))
		return 0;
	return error_set(err, ENOENT,
			 "LIKWID's events are not known for this CPU (%s); they are for Intel's "
			 "servers from Broadwell to Sapphire Rapids, desktop Skylake, and AMD Zen "
			 "2 to 4",
			 host->identity.cpu_model[0] ? host->identity.cpu_model : "it has no name");
}

int likwid_channel_count(const struct host *host)
{
	const struct model *model = find_model(host);

	return model ? model->channel_count : 0;
}

static bool is_kind(const char *counter, const char *kind)
{
	return !counter || str_after(counter, kind);
}

static bool find_in_tables(enum likwid_cpu cpu, const char *name, const char *counter,
			   struct likwid_spelling *out)
{
	int64_t channel;

	FOR_EACH(event, known_events, ARRAY_SIZE(known_events))
		if (event->cpus & cpu && str_equal(event->name, name) &&
		    is_kind(counter, event->counter)) {
			STR_COPY(out->text, event->spelling);
			out->sums_channels = event->sums_channels;
			return true;
		}
	FOR_EACH(event, fabric_events, ARRAY_SIZE(fabric_events))
		if (event->cpus & cpu && is_kind(counter, "DFC") &&
		    parse_i64(str_after(name, event->prefix) ?: "", 0, event->channel_count - 1,
			      &channel)) {
			STR_FORMAT(out->text, "amd_df/event=%#x,umask=%#x/",
				   event->first_event + FABRIC_CHANNEL_STEP * (unsigned)channel,
				   event->umask);
			return true;
		}
	return false;
}

/* The kernel writes BRANCH_MISSES as branch-misses. */
static bool find_in_kernel(const struct pmus *pmus, const char *name, struct likwid_spelling *out)
{
	char lower[64];

	STR_COPY(lower, name);
	for (char *at = lower; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
	/* The kernel's top-down events count slots, and LIKWID's of those names are shares. */
	if (str_after(lower, "topdown"))
		return false;
	FOR_EACH(pmu, pmus->pmus, pmus->count)
		if (str_equal(pmu->name, "cpu") && pmu_has_event(pmus, pmu, lower)) {
			STR_FORMAT(out->text, "cpu/%s/u", lower);
			return true;
		}
	return false;
}

static bool is_ambiguous(enum likwid_cpu cpu, const char *name)
{
	FOR_EACH(row, ambiguous, ARRAY_SIZE(ambiguous))
		if (row->cpus & cpu && str_has_word(row->names, name))
			return true;
	return false;
}

/* libpfm4 has a colon between an event and its unit mask, where LIKWID has one more underscore. */
static bool find_in_libpfm(const char *name, struct likwid_spelling *out)
{
	struct perf_event_attr attr;
	char candidate[128];

	for (size_t split = strlen(name); split > 0 && split < sizeof(candidate); split--) {
		if (name[split] && name[split] != '_')
			continue;
		STR_COPY(candidate, name);
		if (name[split])
			candidate[split] = ':';
		if (!libpfm_find(candidate, &attr) || attr.type != PERF_TYPE_RAW)
			continue;
		/* A unit mask that the name leaves open would be libpfm4's choice. */
		if (attr.exclude_user || attr.exclude_kernel || attr.config1 ||
		    (!name[split] && attr.config & ~(UINT64_C(0xff) | UINT64_C(0xf) << 32)))
			return false;
		STR_FORMAT(out->text, "cpu/config=%#llx/u", attr.config);
		return true;
	}
	return false;
}

int likwid_translate(const struct pmus *pmus, const char *name, const char *counter,
		     struct likwid_spelling *out, struct error *err)
{
	int rc = likwid_check_cpu(pmus->host, err);

	*out = (struct likwid_spelling){ 0 };
	if (rc < 0)
		return rc;
	if (strchr(name, ':') || (counter && strchr(counter, ':')))
		return error_set(err, ENOENT, "LIKWID's options after a colon are not supported");
	if (find_in_tables(likwid_cpu_of(pmus->host), name, counter, out))
		return 0;
	if (is_kind(counter, "PMC") && is_ambiguous(likwid_cpu_of(pmus->host), name))
		return error_set(err, EINVAL,
				 "LIKWID and libpfm4 mean different events by this name; count "
				 "it by its code");
	if (is_kind(counter, "PMC") &&
	    (find_in_kernel(pmus, name, out) || (HAS_LIBPFM && find_in_libpfm(name, out))))
		return 0;
	return error_set(err, ENOENT, "its code on this CPU is not known%s%.40s",
			 counter ? " for the counter " : "", counter ?: "");
}

void likwid_list(const struct host *host, void (*visit)(void *context, const char *name),
		 void *context)
{
	FOR_EACH(event, known_events, ARRAY_SIZE(known_events))
		if (event->cpus & likwid_cpu_of(host))
			visit(context, event->name);
}
