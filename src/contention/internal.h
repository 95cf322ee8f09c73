/* What the contention_*.c files share. */
#pragma once

#include "contention/sample.h"
#include "host/cputime.h"
#include "perf/counting.h"
#include "perf/energy.h"
#include "rdt/reader.h"

struct contention {
	struct contention_request request;
	struct cpuset cpus;  /* watched or probed */
	struct cpuset quiet; /* that a reading must not interrupt */
	struct machine machine;
	struct error missing[CONTENTION_SOURCES];
	uint64_t read_ns, span_ns; /* the latest reading, and the time since the one before */

	struct events events;
	struct cpuset *event_cpus;
	struct counting_request counting_request;
	struct perf_counting *counting;

	struct cputimes times;
	struct throttle_counts *throttle_counts; /* for each CPU number */
	struct energy_zones zones;
	uint64_t energy_due_ns;

	int *domains; /* the L3 cache of each CPU number */
	struct rdt_plan plan;
	struct rdt_request rdt_request;
	struct notices notices;
	struct rdt_reader *reader;
};

/* Only a lack of memory fails. A reading without a result takes the baseline. */
int contention_open_pmu(struct contention *contention);
void contention_read_pmu(struct contention *contention, const struct noise_result *result);
int contention_open_cache(struct contention *contention);
void contention_read_cache(struct contention *contention, const struct noise_result *result);
