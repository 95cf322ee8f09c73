/* Event strings as perf reads them, turned into what is to be opened, and where. */
#pragma once

#include <linux/perf_event.h>

#include "perf/pmu.h"

/* An event on one PMU. An event has several parts on a hybrid CPU, or for numbered uncore PMUs. */
struct event_part {
	struct perf_event_attr attr;
	uint64_t config3;      /* newer than some kernel headers */
	const struct pmu *pmu; /* NULL if the type alone says it */
	struct cpuset cpus;
	double scale;
	uint64_t added_long; /* Arm's `long` bit of config1, if we have set it and not the user */
};

struct event {
	char *name;    /* as typed */
	char *problem; /* why it cannot be counted; then it has no parts */
	char unit[32];
	unsigned group; /* events in one pair of braces share a number; 0 outside them */
	bool is_weak;	/* its group may be split */
	bool is_per_package, is_snapshot, has_overlap;
	struct event_part *parts;
	size_t part_count;
};

struct events {
	struct event *events;
	size_t count;
	unsigned groups;
};

#define AUTO_EVENTS __attribute__((cleanup(events_free)))
/*
 * Adds the events of a list like "cs,{cycles,instructions}:u". Only a list that cannot be split
 * into events fails; an event that is wrong gets its `problem`. `pmus` must outlive them.
 */
int events_parse(struct events *events, const struct pmus *pmus, const char *list,
		 struct error *err);
void events_free(struct events *events);

/* For building events without a string. `pmu` and `only` may be NULL. */
int event_add_part(struct event *event, const struct pmus *pmus, const struct perf_event_attr *attr,
		   const struct pmu *pmu, struct error *err);
/* Clears the `long` bit that event_add_part has set. */
void event_part_narrow(struct event_part *part);
/* Adds a generic event, with a part for each kind of core, or for the PMU `only`. */
int event_add_generic(struct event *event, const struct pmus *pmus, struct perf_event_attr attr,
		      const struct pmu *only, struct error *err);
