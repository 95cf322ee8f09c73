/* The kernel's osnoise/N and timerlat/N threads. A user's thread of such a name is never touched.
 */
#pragma once

#include "noise/stream/engine.h"

/* Finds the thread of each queue that has none, and gives it the setup's priority and cgroup. */
int osnoise_threads_adopt(const struct noise_setup *setup, struct cpu_queues *queues,
			  struct error *err);

/*
 * Stopping the tracer waits for each of its threads to run, which a starved thread never does. It
 * also waits for RCU and for CPU hotplug, which a real-time thread holds up for ever. So from begin
 * to end, a helper thread gives the remaining threads the highest and the default priority in
 * turns. `lower_first` starts with the default at once. Returns NULL if there can be no rescue.
 */
struct osnoise_rescue;
struct osnoise_rescue *osnoise_rescue_begin(const struct task_view *tasks, bool lower_first);
/* Accepts NULL. */
void osnoise_rescue_end(struct osnoise_rescue *rescue);
