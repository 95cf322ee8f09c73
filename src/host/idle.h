/* The CPUs' idle states, and the two ways to keep them out of the deep ones for a while. */
#pragma once

#include "base/cpuset.h"

#define IDLE_REQUEST_FILE "/dev/cpu_dma_latency"
/* The kernel's value while nobody has a request. */
#define IDLE_NO_REQUEST_US 2000000000

struct idle_state {
	char name[32];
	int64_t latency_us; /* to leave it */
};

/* The CPU's enabled state that takes longest to leave. False if the CPU has no idle states. */
bool idle_deepest_state(const char *root, int cpu, struct idle_state *out);
/* The lowest latency that any program has requested. False if none has, or if it cannot be read. */
bool idle_read_request(const char *root, int32_t *us);
/* Limits the idle states of all CPUs until the returned descriptor is closed. Or a negated errno.
 */
int idle_request_latency(const char *root, int32_t us);

/* States that are disabled, and a process, named qc-cleanup, that enables them if we are killed. */
struct idle_limit {
	const char *root;
	struct idle_limit_state {
		int cpu, state;
	} * states;
	size_t count;
	pid_t guard; /* 0 if there is none */
	int socket_fd;
};

/* Disables the states above `deepest` on these CPUs; -1 disables all. `out` must be zeroed. */
int idle_limit_apply(struct idle_limit *out, const char *root, const struct cpuset *cpus,
		     int deepest, struct error *err);
/* Enables what it has disabled. Accepts a zeroed one. */
void idle_limit_undo(struct idle_limit *limit);
