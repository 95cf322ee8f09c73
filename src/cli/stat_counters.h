/* The open counters of `stat`: for whole CPUs, or for one cgroup. */
#pragma once

#include "perf/counting.h"

struct stat_counters {
	const struct followed_cgroup *cgroup; /* NULL for whole CPUs */
	struct perf_counting *of_events;      /* for -e */
	struct perf_counting *of_groups;      /* for -g */
	uint64_t read_at_ns;		      /* since the start of the run */
};

/* The requests must outlive the counters. */
int stat_counters_open(struct stat_counters **out, const struct counting_request *events,
		       const struct counting_request *groups, const struct followed_cgroup *cgroup,
		       struct error *err);
void stat_counters_close(struct stat_counters *counters);
DEFINE_AUTO(struct stat_counters *, stat_counters_close)

/* Whether the kernel has accepted any counter. */
bool stat_counters_has_open(const struct stat_counters *counters);
/* Logs the isolated CPUs that reading these counters interrupts. */
void stat_counters_warn_of_uncore(const struct stat_counters *counters);
/*
 * Logs why events have no value, unless `reported` has that reason already. Returns whether any
 * event has a value.
 */
bool stat_counters_report(const struct stat_counters *counters, struct buf *reported);
