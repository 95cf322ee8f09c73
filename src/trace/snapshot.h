/* A trace for people to read: the latest events of every CPU, kept in a ring until it is saved. */
#pragma once

#include "host/tasks.h"
#include "host/tracefs.h"

/* Of the event before it, for a filter or a trigger. */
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
	uint64_t buffer_kb; /* for each CPU; 0 for the kernel's default */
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
	bool follows_tracer; /* the osnoise tracer measures, so its events are the ones to record */
};

struct trace_snapshot;

/* Sets it up, with the events that show what disturbs `cpus` under that engine. */
int trace_snapshot_open(struct trace_snapshot **out, const struct trace_snapshot_request *request,
			const struct trace_snapshot_setup *setup, struct error *err);
/* These four accept NULL. Attach it to an engine that is open, and close it before that one. */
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
