/* Parses and runs the actions of rtla's --on-threshold and --on-end. */
#pragma once

#include "cli/command.h"
#include "trace/snapshot.h"

enum action_type {
	ACTION_TRACE,
	ACTION_SIGNAL,
	ACTION_SHELL,
	ACTION_CONTINUE
};

struct action {
	enum action_type type;
	const char *text; /* the file, or the command */
	int signal;
	pid_t pid;
};

struct actions {
	struct action *actions;
	size_t count;
};

/* Adds one action to the `struct actions` at `place`. */
cli_flag_parser parse_action;
bool actions_have(const struct actions *actions, enum action_type type);
/* Gives that name to the trace files that the user has not named. */
void actions_name_trace_file(struct actions *actions, const char *name);
/* Checks that the trace files can be written. */
int actions_check(const struct actions *actions, struct error *err);

/* Prints one of rtla's lines on standard output or error. */
PRINTF_LIKE(2, 3) void actions_print(int out_fd, const char *format, ...);

/*
 * Runs the actions in order, up to the first that fails or is `continue`. Their output goes to
 * `out_fd`. `trace_snapshot` may be NULL if no action saves the trace.
 *
 * During a run, `until_ns` is the run's end on CLOCK_MONOTONIC. At that time, or at a signal, a
 * shell command is left to finish by itself, and the remaining actions are skipped. After the run,
 * `until_ns` is 0, and only a further signal has that effect.
 */
int actions_run(const struct actions *actions, const struct trace_snapshot *trace_snapshot,
		int out_fd, uint64_t until_ns, struct error *err);
