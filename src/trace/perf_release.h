/*
 * The kernel takes some 45 ms to release each tracepoint that perf has used, and whoever closes the
 * last descriptor waits for that. A process named qc-release does the waiting in our place.
 */
#pragma once

#include "host/tasks.h"

/*
 * Closes the descriptors of disabled events, whose rings must be unmapped. It is
 * slow only if no process can be started. The process runs on the caller's CPUs and is not the
 * caller's child, and while it waits it has no other descriptor, no terminal and no memory.
 */
void perf_release(const int *fds, size_t count);
/*
 * Each release interrupts every CPU, which a run would take for noise. This waits for the releases
 * of earlier runs, for a few seconds at most.
 */
void perf_release_await(const struct task_view *tasks);
