/* Runs programs side by side for their output, and kills those that take too long. */
#pragma once

#include <sys/types.h>

#include "agent/collectors/collector.h"

#define COMMAND_OUTPUT_LIMIT (16U << 20)

/* One program to run. The caller sets the first three members, and frees `output` afterwards. */
struct command_job {
	const char *const *words;
	const char *input;    /* a few bytes for its standard input, or NULL */
	bool keeps_last_line; /* for JSON, which shows by itself whether it is whole */
	struct buf output;    /* if the program failed, usually only its complete lines */
	struct error fault;   /* how the program failed, or empty */
	pid_t pid;
	int fd;
};

/* Returns early if the waiter is woken. Whatever a program leaves in its group is killed. */
void jobs_run(struct command_job *jobs, size_t count, uint64_t timeout_ns,
	      const struct waiter *waiter);
/* The same for a collector's own programs, which may take the whole interval. */
void jobs_run_in_tick(struct command_job *jobs, size_t count, const struct collector *collector,
		      const struct collector_tick *tick);

/* The first words of a command that may be run through sudo. */
#define COMMAND_SUDO "sudo", "-n"

/* `words` starts with COMMAND_SUDO. */
static inline const char *const *command_with_sudo(const char *const *words, bool uses_sudo)
{
	return uses_sudo ? words : words + 2;
}

static inline const char *command_or_default(const char *configured, const char *program)
{
	return configured && *configured ? configured : program;
}

/* Whether the program exists, at its path or in PATH. */
bool command_is_installed(const char *program);
/* For list_unsent of a collector that can do nothing without the program. */
void command_list_missing(const struct collector *collector, struct buf *out, const char *program);
