/*
 * Whoever closes a tracepoint's last descriptor may have to wait for the kernel, for some 45 ms.
 * With perf that is always so, and with BPF if another tracer has attached since. A process named
 * qc-release does the waiting in our place.
 */
#pragma once

#include "host/tasks.h"

/*
 * Closes the descriptors of disabled perf events, whose rings must be unmapped, or of BPF links. It
 * is slow only if no process can be started. The process runs on the caller's CPUs and is not the
 * caller's child, and while it waits it has no other descriptor, no terminal and no memory.
 */
void trace_release(const int *fds, size_t count);
/*
 * Each release interrupts every CPU, which a run would take for noise. This waits for the releases
 * of earlier runs, for a few seconds at most.
 */
void trace_release_await(const struct task_view *tasks);
