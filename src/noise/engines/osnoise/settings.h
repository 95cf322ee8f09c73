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
	char ours[128]; /* the numbers among them, as we wrote them */
	struct buf old; /* a line for each setting; empty until they are saved */
};

/* Fails, and changes nothing, if anyone else uses the tracer. The error says who. */
int osnoise_settings_lock(struct osnoise_settings *settings, const struct tracefs *tracefs,
			  struct error *err);
/* Records the old ones, and writes ours, with no CPU: so no thread starts yet. */
int osnoise_settings_apply(struct osnoise_settings *settings, const struct noise_setup *setup,
			   struct error *err);
/* While the tracer is on, this stops its threads and starts one on each of `cpus`. */
int osnoise_settings_set_cpus(const struct osnoise_settings *settings, const struct cpuset *cpus,
			      struct error *err);
/* Whether the period, limits and threshold are still as we wrote them. */
bool osnoise_settings_are_intact(const struct osnoise_settings *settings);
/*
 * Puts the old ones back, and unlocks. Accepts a zeroed one. While an instance of ours still has
 * the tracer on, the old CPU list would start threads: then it returns false, and they stay owed.
 */
bool osnoise_settings_restore(struct osnoise_settings *settings);

/* For a killed run: stops its threads; and puts back what it recorded, as restore does. */
void osnoise_settings_halt(const struct tracefs *tracefs);
bool osnoise_settings_recover(const struct tracefs *tracefs);
