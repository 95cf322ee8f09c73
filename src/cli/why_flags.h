/* The state of the command `why`, its flags, and what follows from them. */
#pragma once

#include "cli/exports.h"
#include "cli/launch.h"
#include "cli/spike_command.h"
#include "run/recorder/recorder.h"

struct why {
	/* From the flags. */
	struct exports exports;
	struct run_request request;
	bool is_passive, takes_no_stacks;
	uint64_t max_gap_ns, max_stall_ns, max_latency_ns, above_ns;
	const char *json, *out, *process, *cgroup, *job;
	struct spike_command on_spike;

	/* While running. */
	struct buf cgroup_folder;
	struct launch launch;
	struct recorder *recorder;
	struct error disk_warning;
	struct gap_log gap_log;
	uint64_t progress_due_ns;
};

extern const struct cli_flag why_flags[];

/* What counts as a spike, for the recorder and for --on-spike. 0 means that none of that kind does.
 */
uint64_t why_gap_spike_ns(const struct why *why);
uint64_t why_stall_spike_ns(const struct why *why);
/* What the user gave to ask for passive mode, or NULL. */
const char *why_passive_flag(const struct why *why, char **program);
/* A file that goes to standard output takes the report's place there. */
bool why_prints_a_file(const struct why *why);
int why_check_flags(const struct why *why, char **program, struct error *err);
/* Gaps and stalls are each ranked by their own limit, and else by any that was given. */
void why_set_limits(struct why *why);
