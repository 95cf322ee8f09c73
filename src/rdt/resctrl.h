/* The kernel's resctrl file system: finding it, its lock, and the groups that are in it. */
#pragma once

#include <limits.h>

#include "host/host.h"

/* The events, in reading order. Local comes before total, so their difference is not negative. */
enum rdt_event {
	RDT_EVENT_OCCUPANCY,
	RDT_EVENT_LOCAL,
	RDT_EVENT_TOTAL,
	RDT_EVENTS
};
extern const char *const rdt_event_files[RDT_EVENTS];

/* Our monitor groups' names start with this. */
#define RESCTRL_PREFIX "quietcore-"

struct resctrl {
	char dir[PATH_MAX]; /* the paths of groups are below it, like "" or "/a/mon_groups/b" */
	const char *root;
	int fd;
	bool has_event[RDT_EVENTS];
};

/* -ENOTSUP without support or without monitoring, and -ENOENT if it is only not mounted. */
int resctrl_open(struct resctrl *resctrl, const char *root, struct error *err);
void resctrl_close(struct resctrl *resctrl);

/*
 * Takes the lock that all users of resctrl hold to change groups. It gives up after 200 ms. Release
 * it soon, because libpqos waits only 100 ms for it.
 */
bool resctrl_lock(const struct resctrl *resctrl);
void resctrl_unlock(const struct resctrl *resctrl);

/* The number of the L3 cache that `cpu` uses, or -1. */
int resctrl_domain_of(const struct resctrl *resctrl, int cpu);
/* The numbers of all L3 domains, in a malloc'd array. */
int *resctrl_domains(const struct resctrl *resctrl, size_t *count);

/* How many more groups can have their bandwidth counted, where AMD's counters are assigned to them;
 * elsewhere SIZE_MAX. */
size_t resctrl_bandwidth_groups(const struct resctrl *resctrl);

/* Whether an Intel L3 cache spans several memory nodes, and the kernel does not allow for that. */
bool resctrl_ignores_snc(const struct resctrl *resctrl, const struct host *host);
#define RESCTRL_IGNORES_SNC                                                                       \
	"sub-NUMA clustering is on, and this kernel's resctrl does not support it, so occupancy " \
	"and bandwidth may be wrong; that takes Linux 6.11 and Ice Lake or later"

struct resctrl_group {
	char *path;
	size_t control; /* the index of its control group; its own if it is one */
	bool is_monitor;
	struct cpuset cpus;
};

/* The root comes first, and each control group before its monitor groups. */
struct resctrl_groups {
	struct resctrl_group *groups;
	size_t count;
};

#define AUTO_RESCTRL_GROUPS __attribute__((cleanup(resctrl_groups_free)))
int resctrl_list(const struct resctrl *resctrl, struct resctrl_groups *out);
void resctrl_groups_free(struct resctrl_groups *groups);
/*
 * Words the failure `rc` of `what`. It may quote last_cmd_status, which any program can have
 * overwritten, so use it for messages only.
 */
void resctrl_explain(const struct resctrl *resctrl, int rc, const char *what, struct error *err);
