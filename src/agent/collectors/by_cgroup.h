/* What the collectors that count by cgroup or by Slurm job share: two keys, and the tags. */
#pragma once

#include "agent/collectors/collector.h"
#include "host/followed.h"

/* These read the keys cgroups and jobs, and add to a struct followed_selection. */
int by_cgroup_read_cgroups(const struct config_node *node, void *place, struct error *err);
int by_cgroup_read_jobs(const struct config_node *node, void *place, struct error *err);

/* Adds an indented line for each name of the selection. */
void by_cgroup_describe(const struct followed_selection *selection, struct buf *out);
/* Begins a metric of a cgroup or a job. */
void by_cgroup_start_metric(struct collector_metric *metric, const struct collector *collector,
			    const struct collector_tick *tick, const char *name,
			    const struct followed_cgroup *cgroup);
