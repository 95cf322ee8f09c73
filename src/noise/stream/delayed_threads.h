/*
 * Finds the pinned and real-time threads that wanted a CPU while our probe had it. It follows that
 * CPU's events in time order, and reads /proc only for a thread that has had to wait.
 */
#pragma once

#include "noise/stream/engine.h"

/* A shorter wait is the scheduler's own delay. */
#define DELAYED_THREADS_LEAST_NS (10 * NS_PER_US)

struct delayed_threads;

/* `probed` are the CPUs that have a probe; it may change. NULL if memory ran out. */
struct delayed_threads *delayed_threads_new(const struct noise_setup *setup,
					    const struct cpuset *probed, int cpu);
void delayed_threads_free(struct delayed_threads *delayed);

void delayed_threads_feed(struct delayed_threads *delayed, const struct trace_event *event);
/* Counts the waits that go on, as far as `now_ns`. Every event up to then has been fed. */
void delayed_threads_advance(struct delayed_threads *delayed, uint64_t now_ns);
/* A delayed thread that is not the kernel's, or NULL. */
const struct noise_delayed_thread *
delayed_threads_user_thread(const struct delayed_threads *delayed);
/* Adds the delayed threads to the result, which keeps those that waited longest. */
int delayed_threads_report(const struct delayed_threads *delayed, struct noise_result *result);
