/* The state that the sources in this folder share, and their entry points. */
#pragma once

#include "contention/sample.h"
#include "host/cputime.h"
#include "perf/counting.h"
#include "perf/energy.h"

struct contention {
	struct contention_request request;
	struct cpuset cpus;  /* watched or probed */
	struct cpuset quiet; /* the CPUs that a reading must not interrupt */
	struct machine machine;
	bool has_machine; /* without the topology, every source is missing */
	struct error missing[CONTENTION_SOURCES];
	uint64_t read_ns, span_ns; /* the latest reading, and the time since the one before */

	/* pmu.c */
	struct events events;
	struct cpuset *event_cpus;
	struct counting_request counting_request;
	struct perf_counting *counting;

	/* sibling.c */
	struct cputimes times;

	/* thermal.c */
	struct throttle_counts *throttle_counts; /* by CPU number */

	/* power.c */
	struct energy_zones zones;
	uint64_t energy_due_ns; /* 0 before the baseline */

	/* cache.c */
	int *domains;			    /* the L3 cache of each CPU number */
	struct contention_monitor *monitor; /* NULL without resctrl */
};

/*
 * An open function fails only with -ENOMEM, and leaves its part for contention_close. A read
 * function fills in the CPUs of `result`, and sets or clears its source's entry in `missing`. For
 * the baseline, the result has no CPUs.
 */
int contention_open_pmu(struct contention *contention);
void contention_read_pmu(struct contention *contention, struct noise_result *result);

void contention_read_siblings(struct contention *contention, struct noise_result *result);

int contention_open_thermal(struct contention *contention);
void contention_read_thermal(struct contention *contention, struct noise_result *result);

void contention_read_power(struct contention *contention, struct noise_result *result);
void contention_poll_power(struct contention *contention);

int contention_open_cache(struct contention *contention);
void contention_read_cache(struct contention *contention, struct noise_result *result);
void contention_close_cache(struct contention *contention);
