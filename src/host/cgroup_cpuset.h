/* Where the threads of a cgroup and of its descendants may run. */
#pragma once

#include "base/cpuset.h"

/* Returns false if no cpuset in the hierarchy of `folder` confines them. */
bool cgroup_cpuset_read(const char *root, const char *folder, struct cpuset *out);
