/* The part of the perf_event collector that counts for cgroups and Slurm jobs. */
#pragma once

#include "agent/collectors/perf/outputs.h"

/* The `forget` of a list whose entries event_cgroups_collect counts for. */
void event_cgroups_forget(struct followed_cgroup *cgroup);
/*
 * Updates the list, sends the outputs of the cgroups that were being counted, and starts to count
 * for the others. `request` must not change until the list is cleared.
 */
void event_cgroups_collect(struct followed_list *list, const struct counting_request *request,
			   struct outputs *outputs, const struct collector_tick *tick);
