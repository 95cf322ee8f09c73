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
int cgroup_join(const char *root, const char *folder, pid_t pid);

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
