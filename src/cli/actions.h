/* What --on-threshold and --on-end do. */
#pragma once

#include "cli/command.h"
#include "noise/trace/snapshot.h"

#define DEFAULT_TRACE_FILE "osnoise_trace.txt"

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

/* Adds one to a struct actions. */
cli_flag_parser parse_action;
bool actions_have(const struct actions *actions, enum action_type type);
/* Tries the files that they would write. */
int actions_check(const struct actions *actions, struct error *err);

/* Prints one of rtla's lines on standard output or error. */
PRINTF_LIKE(2, 3) void actions_print(int out_fd, const char *format, ...);

/*
 * Runs them in order, up to the first that fails or is `continue`. What they say goes to `out_fd`.
 * `capture` may be NULL if none saves the trace.
 * In mid-run, `until_ns` is the run's end on CLOCK_MONOTONIC: then, or at a signal, a command is
 * left to finish by itself and the rest are skipped. With 0, only a further signal does that.
 */
int actions_run(const struct actions *actions, const struct trace_snapshot *trace_snapshot,
		int out_fd, uint64_t until_ns, struct error *err);
