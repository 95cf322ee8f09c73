/* How the knobs that are not plain files are read and set. Their rows in the table point here. */
#pragma once

#include "remedy/knob.h"

#define IRQBALANCE_SERVICE "irqbalance.service"

/* access_cpuset.c */
extern const struct knob_access cpuset_controller_access, cpuset_access, partition_access;
/* Appends the unit file of the slice that has these CPUs. */
void access_add_slice_unit(const char *cpus, struct buf *out);

/* access_task.c */
extern const struct knob_access thread_affinity_access, process_cgroup_access;
/* Visits the processes that have joined the partition from outside systemd. */
void access_for_each_joined(const char *root, void (*visit)(void *context, pid_t pid),
			    void *context);

/* access_irqbalance.c */
struct irqbalance;
extern const struct knob_access irqbalance_ban_access;
/* Appends the line of irqbalance's environment that bans these CPUs. */
void access_add_ban_variable(const struct irqbalance *daemon, const struct cpuset *banned,
			     struct buf *out);
