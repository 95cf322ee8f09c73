/* A trace for people to read: the latest events of every CPU, kept in a ring until it is saved. */
#pragma once

#include "noise/stream/engine.h"

/* Of the event before it, for a filter or a trigger. */
enum capture_step_type {
	CAPTURE_EVENT,
	CAPTURE_FILTER,
	CAPTURE_TRIGGER
};

struct capture_step {
	enum capture_step_type type;
	const char *text; /* an event is SYSTEM or SYSTEM:EVENT */
};

struct capture_request {
	struct capture_step *steps;
	size_t step_count;
	uint64_t buffer_kb; /* for each CPU; 0 for the kernel's default */
};

struct capture_event {
	char system[64], name[128]; /* the name is "" for a whole system */
};

/* False unless `text` has the form of an event. */
bool capture_parse_event(const char *text, struct capture_event *out);
bool capture_step_is_histogram(const struct capture_step *step);

struct capture;

/* Sets it up, with the events that show what disturbs `cpus` under that engine. */
int capture_open(struct capture **out, const struct capture_request *request,
		 const struct noise_setup *setup, const struct noise_engine *engine,
		 const struct cpuset *cpus, struct error *err);
/* These four accept NULL. Attach it to an engine that is open, and close it before that one. */
int capture_attach(struct capture *capture, struct error *err);
int capture_start(struct capture *capture, bool after_warm_up, struct error *err);
/* Removes the instance, and keeps in memory what there is to save. */
void capture_detach(struct capture *capture);
void capture_close(struct capture *capture);

/* Stops recording, after a line with `note` if there is one. */
void capture_freeze(struct capture *capture, const char *note);
void capture_resume(struct capture *capture);

int capture_save(const struct capture *capture, const char *path, struct error *err);
int capture_save_histogram(const struct capture *capture, const struct capture_event *event,
			   const char *path, struct error *err);
