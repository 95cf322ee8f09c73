/*
 * A resctrl monitor group that we have made. We hold a lock on its directory for as long as we run,
 * so a later start can tell a stale group from that of a running quietcore.
 */
#pragma once

#include "rdt/resctrl.h"

struct rdt_mon_group {
	char *path;
	size_t control_length; /* of the start of `path` that is its control group's */
	int lock_fd, cpus_fd;
	bool has_tasks;	    /* it serves one process group; otherwise a core group in each domain */
	struct cpuset cpus; /* as last read or written */
};

/* These three need resctrl's lock. -ENOSPC says that RMIDs have run out. */
int rdt_mon_group_make(const struct resctrl *resctrl, const char *control,
		       struct rdt_mon_group **out, struct error *err);
int rdt_mon_group_set_cpus(const struct resctrl *resctrl, struct rdt_mon_group *mon_group,
			   const struct cpuset *cpus, struct error *err);
/* Removes `group` if it is a stale one of ours, and returns whether it did. */
bool rdt_mon_group_reclaim(const struct resctrl *resctrl, const struct resctrl_group *group);

bool rdt_mon_group_is_under(const struct rdt_mon_group *mon_group, const char *control);
/* Updates `cpus`. False if someone has removed the group. */
bool rdt_mon_group_check(struct rdt_mon_group *mon_group);
void rdt_mon_group_remove(const struct resctrl *resctrl, struct rdt_mon_group *mon_group);
