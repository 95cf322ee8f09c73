/*
 * The control socket of a running irqbalance, which answers only root. `pid` is the daemon's, in
 * our PID namespace. The functions return 0 or a negated errno.
 */
#pragma once

#include "base/cpuset.h"

/* Asks which CPUs are banned now, and how many seconds pass between two scans. */
int irqbalance_socket_read(pid_t pid, struct cpuset *banned, uint64_t *interval_s);
/* Replaces the ban from the next scan on. An empty set goes back to the daemon's own ban. */
int irqbalance_socket_ban(pid_t pid, const struct cpuset *banned);
