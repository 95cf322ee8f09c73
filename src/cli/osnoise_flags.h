/* The flags of osnoise hist, osnoise top and hwnoise, which are rtla's. */
#pragma once

#include "cli/actions.h"
#include "run/run.h"
#include "view/rtla.h"

enum osnoise_mode {
	OSNOISE_TOP,
	OSNOISE_HIST,
	OSNOISE_HWNOISE
};

struct osnoise_options {
	enum osnoise_mode mode;
	struct run_request request;
	uint64_t stop_ns, stop_total_ns; /* the limits of -s and -S; 0 is off */
	const char *trace_file;		 /* of -t; NULL without it */
	struct trace_snapshot_request trace_snapshot;
	struct actions on_threshold, on_end;
	const char *cgroup_name; /* "" for quietcore's own cgroup; NULL without -C */
	struct buf cgroup_folder;
	const char *json;
	bool debug, quiet;
	uint64_t bucket_us, entries;
	struct rtla_hist_style style;
};

extern const struct cli_flag osnoise_flags[], osnoise_top_flags[], osnoise_hist_flags[];
/* Those that hwnoise lacks, as it cannot use the probe. */
extern const struct cli_flag osnoise_probe_flags[];

/* Completes the request from the flags. Fails if flags conflict, or a file cannot be written. */
int osnoise_options_complete(struct osnoise_options *options, struct error *err);
void osnoise_options_free(struct osnoise_options *options);

/* Calls `visit` for each event that has a hist trigger, with the path of the histogram's file. */
int osnoise_for_each_histogram(const struct osnoise_options *options,
			       int (*visit)(void *context, const struct trace_snapshot_event *event,
					    const char *path, struct error *err),
			       void *context, struct error *err);
