/*
 * How counting for a cgroup differs from counting on whole CPUs. The kernel advances the times of a
 * cgroup's event only while one of the cgroup's threads is on the event's CPU. Only counting.c uses
 * this header.
 */
#pragma once

#include "perf/event_sets.h"

/* Fails if the kernel cannot count any event for this cgroup, or does not let us. */
int cgroup_counts_check(const struct followed_cgroup *cgroup, struct error *err);
/* Whether the cgroup's cpuset keeps it off that CPU. False for whole CPUs, whose `cgroup` is NULL.
 */
bool cgroup_counts_exclude(const struct followed_cgroup *cgroup, int cpu);
/* As count_between, but the count's times refer to `wall_ns`, as those of a whole CPU do. */
struct perf_count cgroup_counts_between(const struct event_set *set,
					const struct group_totals *after, size_t index,
					uint64_t wall_ns);
/* Ends an interval for the counters that are not open because of the cgroup or its cpuset. */
void cgroup_counts_fill_unopened(struct perf_counting *counting);
