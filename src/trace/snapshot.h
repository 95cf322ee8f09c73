/*
 * A kernel trace for people to read, as `osnoise -t` saves it. The latest events of every CPU stay
 * in a tracefs ring until they are saved.
 */
#pragma once

#include "host/tasks.h"
#include "host/tracefs.h"

/* A filter or a trigger applies to the event in the step before it. */
enum trace_snapshot_step_type {
	TRACE_SNAPSHOT_EVENT,
	TRACE_SNAPSHOT_FILTER,
	TRACE_SNAPSHOT_TRIGGER
};

struct trace_snapshot_step {
	enum trace_snapshot_step_type type;
	const char *text; /* an event is SYSTEM or SYSTEM:EVENT */
};

struct trace_snapshot_request {
	struct trace_snapshot_step *steps;
	size_t step_count;
	uint64_t buffer_kb;   /* for each CPU; 0 for the kernel's default */
	bool may_lack_tracer; /* without it, its events are then left out, and are no error */
};

struct trace_snapshot_event {
	char system[64], name[128]; /* the name is "" for a whole system */
};

/* False unless `text` has the form of an event. */
bool trace_snapshot_parse_event(const char *text, struct trace_snapshot_event *out);
bool trace_snapshot_step_is_histogram(const struct trace_snapshot_step *step);

/* What a snapshot records beside the user's events, and where. */
struct trace_snapshot_setup {
	const struct tracefs *tracefs;
	const struct task_view *tasks;
	const struct cpuset *cpus; /* the events that disturb these CPUs are always recorded */
	const char
		*tracer; /* the kernel's tracer that measures, whose events are recorded; or NULL */
};

struct trace_snapshot;

/* Creates the instance, with recording switched off. `request` must outlive the snapshot. */
int trace_snapshot_open(struct trace_snapshot **out, const struct trace_snapshot_request *request,
			const struct trace_snapshot_setup *setup, struct error *err);
/*
 * These four accept NULL. Attach the snapshot once the tracer is set up, and detach or close it
 * before the tracer's settings are restored.
 */
int trace_snapshot_attach(struct trace_snapshot *snapshot, struct error *err);
int trace_snapshot_start(struct trace_snapshot *snapshot, bool after_warm_up, struct error *err);
/* Removes the instance, and keeps in memory what there is to save. */
void trace_snapshot_detach(struct trace_snapshot *snapshot);
void trace_snapshot_close(struct trace_snapshot *snapshot);

/* Stops recording, after a line with `note` if there is one. */
void trace_snapshot_freeze(struct trace_snapshot *snapshot, const char *note);
void trace_snapshot_resume(struct trace_snapshot *snapshot);

int trace_snapshot_save(const struct trace_snapshot *snapshot, const char *path, struct error *err);
int trace_snapshot_save_histogram(const struct trace_snapshot *snapshot,
				  const struct trace_snapshot_event *event, const char *path,
				  struct error *err);
