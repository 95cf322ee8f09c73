/* Control groups, v1 and v2. Folders are given without the root, like "/sys/fs/cgroup/rt". */
#pragma once

#include "base/cpuset.h"

/* Where cgroup v2 is mounted, or NULL. */
const char *cgroup_v2_mount(const char *root);
/*
 * Finds the cgroup of a process or thread for `controller`, or its v2 cgroup if that is NULL. A
 * `pid` of 0 is the caller.
 */
int cgroup_of(const char *root, pid_t pid, const char *controller, struct buf *folder);
/* Whether a controller is on cgroup v1, so that a thread's v2 cgroup may not tell its owner. */
bool cgroup_has_v1(const char *root);
/*
 * Finds the folder of a path such as "/system.slice/cron.service": on cgroup v2, or else in the
 * first v1 hierarchy that has it, starting with cpuset.
 */
bool cgroup_find_folder(const char *root, const char *path, struct buf *folder);
/* The folder without its hierarchy's mount point. It points into `folder`, or is "/". */
const char *cgroup_path_of_folder(const char *root, const char *folder);
/*
 * Looks at the cgroups above the one whose path is the first `length` bytes of `path`. Returns the
 * length of the first in which a user may make cgroups, or else `length`.
 */
size_t cgroup_delegated_length(const char *root, const char *path, size_t length);
int cgroup_join(const char *root, const char *folder, pid_t pid);

/*
 * The cpuset partition that `tune` makes. Under systemd it is a slice, which cannot hold processes
 * of its own once a unit runs in it, so processes join a cgroup below it.
 */
#define CGROUP_TOP "/sys/fs/cgroup"
#define CGROUP_QUIET_SLICE "quiet.slice"
#define CGROUP_QUIET CGROUP_TOP "/" CGROUP_QUIET_SLICE
#define CGROUP_QUIET_PROCESSES CGROUP_QUIET "/workload"

/* Whether `folder` is `ancestor`, or is below it. */
bool cgroup_is_within(const char *folder, const char *ancestor);
/* The folder that a process must join to get into a partition. */
const char *cgroup_entry_of_partition(const char *root, const char *partition);
/* The CPUs of all cpuset partitions, and of the isolated ones. */
struct cpuset cgroup_partition_cpus(const char *root);
struct cpuset cgroup_isolated_cpus(const char *root);
/* The cpuset partition that owns `cpu`. Only its members may run there. */
bool cgroup_partition_of(const char *root, int cpu, struct buf *folder);
/* The CPUs that a thread's cpuset lets it use. False if it has no cpuset that we can see. */
bool cgroup_cpus_of(const char *root, pid_t tid, struct cpuset *out, struct buf *folder);

/* The total time for which CPU quotas have throttled a cgroup and its ancestors. */
int cgroup_throttled_ns(const char *root, pid_t pid, uint64_t *out);
int cgroup_folder_throttled_ns(const char *root, const char *path, uint64_t *out);

/* A limit of a cgroup: the path of its file, and that file's text. */
struct cgroup_limit {
	char file[512], value[64];
};

/* Finds the nearest CPU quota, from `folder` upwards, that has ever throttled its cgroup. */
bool cgroup_find_quota(const char *root, const char *folder, struct cgroup_limit *out);
/* The same for any CPU quota. */
bool cgroup_find_any_quota(const char *root, const char *folder, struct cgroup_limit *out);
/* The same for a memory limit that its cgroup has ever reached. */
bool cgroup_find_memory_limit(const char *root, const char *folder, struct cgroup_limit *out);
