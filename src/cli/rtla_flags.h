/* The flags that the commands of rtla have in common: osnoise, hwnoise and timerlat. */
#pragma once

#include "cli/actions.h"
#include "run/run.h"
#include "view/rtla.h"

/* A command's own options begin with these, so that the tables below fit them too. */
struct rtla_options {
	struct run_request request;
	const char *trace_file; /* of -t: "" for the default one; NULL without the flag */
	struct trace_snapshot_request trace_snapshot;
	struct actions on_threshold, on_end;
	const char *cgroup_name; /* "" for quietcore's own cgroup; NULL without -C */
	struct buf cgroup_folder;
	const char *json;
	bool debug, quiet;
	uint64_t bucket_size, entries;
	struct rtla_hist_style style;

	/* The command sets these. */
	const char *default_trace_file;
	const char *limit_flags; /* for a message, such as "-s, -S or -a" */
	bool is_hist, has_limit;
};

#define RTLA_DEFAULT_OPTIONS .bucket_size = 1, .entries = 256

extern const struct cli_flag rtla_flags[], rtla_top_flags[], rtla_hist_flags[];

/* Stores a limit in whole microseconds as uint64_t nanoseconds; 0 is off. */
cli_flag_parser rtla_parse_limit;
/* Stores the name of a trace file as in `trace_file`. */
cli_flag_parser rtla_parse_trace;

/* Completes the request from the flags. Fails if flags conflict, or a file cannot be written. */
int rtla_options_complete(struct rtla_options *options, struct error *err);
void rtla_options_free(struct rtla_options *options);

/* Calls `visit` for each event that has a hist trigger, with the path of the histogram's file. */
int rtla_for_each_histogram(const struct rtla_options *options,
			    int (*visit)(void *context, const struct trace_snapshot_event *event,
					 const char *path, struct error *err),
			    void *context, struct error *err);
