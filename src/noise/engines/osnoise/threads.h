/* The kernel's osnoise/N threads. A user's thread of such a name is never touched. */
#pragma once

#include "noise/stream/engine.h"

/* Finds the thread of each lane that has none, and gives it the set-up's priority and cgroup. */
int osnoise_threads_adopt(const struct noise_setup *setup, struct cpu_queues *queues,
			  struct error *err);

/*
 * Stopping the tracer waits for each of its threads to run, which a starved one never does. It
 * also waits for RCU and for CPU hotplug, which a real-time one holds up for ever. So while a
 * rescue lasts, the threads that are still there get the highest and the default priority by turns.
 */
struct osnoise_rescue;
struct osnoise_rescue *osnoise_rescue_begin(const struct task_view *tasks, bool lower_first);
/* Accepts NULL. */
void osnoise_rescue_end(struct osnoise_rescue *rescue);
