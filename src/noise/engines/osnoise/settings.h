/*
 * The osnoise tracer's settings. They are global, so one run at a time takes them, writes every
 * one, and puts every one back.
 */
#pragma once

#include "noise/stream/engine.h"

/* An abandoned instance of this role means that its run did not put the settings back. */
#define OSNOISE_INSTANCE_ROLE "samples"

struct osnoise_settings {
	const struct tracefs *tracefs; /* NULL until they are locked */
	int lock_fd;
	char ours[128]; /* the numeric settings as we wrote them, a line each */
	struct buf old; /* a line for each setting; empty until they are saved */
};

/* Fails, and changes nothing, if anyone else uses the tracer. The error says who. */
int osnoise_settings_lock(struct osnoise_settings *settings, const struct tracefs *tracefs,
			  struct error *err);
/* Records the old settings, and writes ours. The CPU list is empty, so no thread starts yet. */
int osnoise_settings_apply(struct osnoise_settings *settings, const struct noise_setup *setup,
			   struct error *err);
/* While the tracer is on, this stops its threads and starts one on each of `cpus`. */
int osnoise_settings_set_cpus(const struct osnoise_settings *settings, const struct cpuset *cpus,
			      struct error *err);
/* Whether the period, limits and threshold are still as we wrote them. */
bool osnoise_settings_are_intact(const struct osnoise_settings *settings);
/*
 * Restores the old settings, and unlocks. Accepts a zeroed one. While an instance of ours still has
 * the tracer on, the old CPU list would start threads. Then it restores nothing, keeps the record
 * for a later clean-up, and returns false.
 */
bool osnoise_settings_restore(struct osnoise_settings *settings);

/*
 * These two clean up after a killed run. The first stops the tracer's threads. The second restores
 * the settings from that run's record, and returns as osnoise_settings_restore does.
 */
void osnoise_settings_halt(const struct tracefs *tracefs);
bool osnoise_settings_recover(const struct tracefs *tracefs);
