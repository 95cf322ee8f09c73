/* Energy counters (RAPL): powercap's zones, and the power PMU for those that cannot be read. */
#pragma once

#include "perf/events.h"
#include "perf/machine.h"

/* powercap's counters wrap, within minutes at full power, and a second wrap cannot be seen. */
#define ENERGY_UPKEEP_NS (20 * UINT64_C(1000000000))

#define ENERGY_MISSING                                                                        \
	"this machine shows no energy counters; a virtual one has none, and others need the " \
	"module intel_rapl_msr or rapl"

struct energy_zone {
	char id[32];	      /* "0", "0:1" */
	char name[64];	      /* of the top zone: "package-0", "psys" */
	char sub_name[64];    /* "dram"; empty for a top zone */
	int socket, die;      /* -1 if it has none */
	int cpu;	      /* the CPU that a reading interrupts; -1 if not known */
	struct error problem; /* why there is no value; empty if there is */

	char folder[256];	     /* empty if powercap lacks it */
	struct perf_event_attr attr; /* its type is 0 if the PMU lacks it */
	int pmu_cpu;
	double joules_each; /* for the PMU's counts */

	int fd;
	bool uses_pmu, has_baseline;
	uint64_t range, last, last_ns;
	uint64_t asleep_ns; /* how long the machine had been suspended by then */
	double joules;	    /* since the last zone_take_watts */
	uint64_t span_ns;
};

struct energy_zones {
	const struct machine *machine;
	struct energy_zone *zones;
	size_t count;
};

/* Lists the zones, and opens none of them. `machine` must outlive them. */
int zones_find(struct energy_zones *zones, const struct machine *machine, struct error *err);
void zones_free(struct energy_zones *zones);

/* Reads the names of the powercap zone in `folder`. `sub_name` is left empty for a top zone. */
bool zone_read_names(const char *root, const char *folder, struct buf *top_name,
		     struct buf *sub_name);

/* Does nothing if it is open. A failure is left in `problem`. */
void zone_open(struct energy_zone *zone, const char *root, bool may_use_pmu);
void zone_close(struct energy_zone *zone);
/* Reads the counter, and adds the energy since the last reading to `joules`. */
void zone_read(struct energy_zone *zone);
/* The mean power since the last call. False if a part of that time was not measured. */
bool zone_take_watts(struct energy_zone *zone, double *out);
