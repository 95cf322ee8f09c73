/* The ready-made groups of `stat -g`, as series beside those of its events. */
#pragma once

#include "agent/collectors/likwid/counts.h"
#include "cli/command.h"
#include "perf/series.h"

/* Start from `{ 0 }`. It must not move. */
struct stat_groups {
	unsigned chosen;
	struct likwid_plan plan;
	struct likwid_counts counts;
	/* One of each for every metric that is shown. The events have only a name and a unit. */
	struct series *series;
	struct event *events;
	size_t count;
	struct buf reported; /* the reasons for absent values that have been logged */
};

cli_flag_parser parse_groups; /* adds to a struct stat_groups */

/*
 * Works out the metrics, per `level` where that is coarser than their own. Logs those that cannot
 * be computed, and returns how many they are. `how` has the CPUs, and the way to count on them.
 */
int stat_groups_prepare(struct stat_groups *groups, const struct machine *machine,
			const struct counting_request *how, enum topology_level level,
			struct error *err);
/*
 * Ends an interval of `counting`, which was opened for counts.together.request, and updates the
 * series. Returns whether any has a value.
 */
bool stat_groups_read(struct stat_groups *groups, struct perf_counting *counting,
		      uint64_t interval_ns, bool may_interrupt);
void stat_groups_free(struct stat_groups *groups);
