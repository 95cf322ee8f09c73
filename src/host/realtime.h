/*
 * How the kernel keeps real-time threads from starving the others. Before Linux 6.12 it throttles
 * them, as kernel.sched_rt_runtime_us says. From then on each CPU has a fair server instead, which
 * runs ordinary threads ahead of them for a part of each period.
 */
#pragma once

#include "host/host.h"

#define FAIR_SERVER_FOLDER "/sys/kernel/debug/sched/fair_server"

struct realtime_fair_server {
	int64_t runtime_ns; /* 0 if it is off */
	int64_t period_ns;
};

bool fair_server_exists(const struct host *host);
/* Reads a CPU's fair server. False if debugfs does not show it. */
bool fair_server_read(const struct host *host, int cpu, struct realtime_fair_server *out);
/* Whether kernel.sched_rt_runtime_us throttles real-time threads on this kernel. */
bool realtime_throttle_exists(const struct host *host);
