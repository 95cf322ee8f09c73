/*
 * The pinned and real-time threads that wanted a CPU while our probe had it. It follows that CPU's
 * events in time order, and asks /proc about a thread only once that has had to wait.
 */
#pragma once

#include "noise/stream/engine.h"

/* A shorter wait is the scheduler's own delay. */
#define KEPT_WAITING_LEAST_NS (10 * NS_PER_US)

struct kept_waiting;

/* `probed` are the CPUs that have a probe; it may change. NULL if memory ran out. */
struct kept_waiting *kept_waiting_new(const struct noise_setup *setup, const struct cpuset *probed,
				      int cpu);
void kept_waiting_free(struct kept_waiting *all);

void kept_waiting_feed(struct kept_waiting *all, const struct noise_event *event);
/* Counts the waits that go on, as far as `now_ns`. Every event up to then has been fed. */
void kept_waiting_advance(struct kept_waiting *all, uint64_t now_ns);
/* A user's thread among them, or NULL. */
const struct noise_waiter *kept_waiting_user_thread(const struct kept_waiting *all);
/* Adds them to the result, which keeps those that waited longest. */
int kept_waiting_report(const struct kept_waiting *all, struct noise_result *result);
