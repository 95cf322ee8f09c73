/*
 * The settings that the osnoise and timerlat tracers share. They are global, so one run at a time
 * takes them, writes every one, and puts every one back.
 */
#pragma once

#include "noise/stream/engine.h"
#include "trace/tracefs_instance.h"

/* An abandoned instance of this role means that its run did not put the settings back. */
#define OSNOISE_INSTANCE_ROLE "samples"

struct osnoise_settings {
	const struct tracefs *tracefs; /* NULL until they are locked */
	int lock_fd;
	char ours[128];	     /* the numeric settings as we wrote them, a line each */
	char our_period[24]; /* of timerlat; "" for osnoise */
	struct buf old;	     /* a line for each setting; empty until they are saved */
};

/* Whether we can use the tracer of that name here, and why not. */
int osnoise_settings_check(const struct tracefs *tracefs, const struct task_view *tasks,
			   const char *tracer, struct error *err);
/*
 * Records the old settings, writes ours, and switches the tracer on in a new instance: timerlat if
 * the threads are to sleep, and else osnoise. The CPU list is empty, so no thread starts yet. It
 * changes nothing if anyone else uses either tracer, and the error then says who.
 */
int osnoise_settings_take(struct osnoise_settings *settings, struct tracefs_instance *instance,
			  const struct noise_setup *setup, struct error *err);
/* While the tracer is on, this stops its threads and starts one on each of `cpus`. */
int osnoise_settings_set_cpus(const struct osnoise_settings *settings, const struct cpuset *cpus,
			      struct error *err);
/* Ends the run if another program has changed the settings, or has stopped the recording. */
void osnoise_settings_guard(const struct osnoise_settings *settings,
			    const struct tracefs_instance *instance, struct noise_result *result);
/*
 * Undoes osnoise_settings_take, however far that came. Accepts zeroed arguments. While another
 * instance of ours still has the tracer on, the old CPU list would start threads. Then it restores
 * nothing, and leaves the instance and the record for a later clean-up.
 */
void osnoise_settings_give_back(struct osnoise_settings *settings,
				struct tracefs_instance *instance);

/*
 * These two clean up after a killed run. The first stops the tracer's threads. The second restores
 * the settings from that run's record, and returns false if that has to wait.
 */
void osnoise_settings_halt(const struct tracefs *tracefs);
bool osnoise_settings_recover(const struct tracefs *tracefs);
