/* The flags --cgroup and --job of `stat` and `rdt`. */
#pragma once

#include "cli/command.h"
#include "host/followed.h"

/* These add to a struct followed_selection. */
cli_flag_parser parse_followed_cgroup, parse_followed_job;

/* The two rows, for a command whose options have the selection at `offset`. */
#define FOLLOWED_FLAGS(offset) CGROUP_ROW(offset), JOB_ROW(offset)
#define CGROUP_ROW(offset)                                                \
	{                                                                 \
		0, "cgroup", "PATH", parse_followed_cgroup, offset,       \
			"measure this cgroup with its descendants, like " \
			"/system.slice/db.service; may be "               \
			"repeated",                                       \
			CLI_ADDED_0_2                                     \
	}
#define JOB_ROW(offset)                                                                            \
	{                                                                                          \
		0, "job", "ID", parse_followed_job, offset,                                        \
			"measure this Slurm job, or with all, each job as it comes and goes; may " \
			"be repeated",                                                             \
			CLI_ADDED_0_2                                                              \
	}

/* For a struct notices. It logs a fault when it starts. */
void log_new_notice(void *context, const char *text, bool has_cleared);
