/* The flags with which timerlat and cyclictest keep CPUs out of deep idle states for a run. */
#pragma once

#include "cli/command.h"
#include "host/idle.h"

/* Start from `{ 0 }`. */
struct idle_flags {
	bool has_request, has_deepest;
	int32_t request_us;
	int deepest;

	/* While they apply. */
	bool is_requested;
	int request_fd;
	struct idle_limit limit;
};

/* Both take the whole struct idle_flags. */
cli_flag_parser idle_flags_parse_request, idle_flags_parse_deepest;

#define DEEPEST_IDLE_STATE_FLAG(offset)                                                           \
	{                                                                                         \
		0, "deepest-idle-state", "N", idle_flags_parse_deepest, offset,                   \
			"disable the idle states deeper than this one on the measured CPUs, for " \
			"the run; -1 "                                                            \
			"disables all"                                                            \
	}

/* Each does nothing if its flag was not given. */
int idle_flags_request(struct idle_flags *flags, const char *root, struct error *err);
int idle_flags_limit(struct idle_flags *flags, const char *root, const struct cpuset *cpus,
		     struct error *err);
/* It may be called again. */
void idle_flags_undo(struct idle_flags *flags);
