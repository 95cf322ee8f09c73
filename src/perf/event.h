/* Opening perf events. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"

/* An event that covers one whole CPU. Returns its descriptor or a negated errno. */
int perf_open_on_cpu(const struct perf_event_attr *attr, int cpu, int group_fd);
/*
 * The same with a config3, which needs Linux 6.3 unless it is 0. `pid` and `flags` are those of
 * perf_event_open, so the event may follow a thread or a cgroup.
 */
int perf_open_wide(const struct perf_event_attr *attr, uint64_t config3, int cpu, pid_t pid,
		   int group_fd, unsigned long flags);
/* Words a failure to open an event: that `what` failed, why, and how to get the permission. */
int perf_explain(int rc, const char *what, struct error *err);
