/* The course of a run that the commands of rtla have in common: frames, limits and actions. */
#pragma once

#include "cli/rtla_flags.h"

struct rtla_run;

/* What differs from command to command. */
struct rtla_tool {
	/* Logs the settings, as the run begins. */
	void (*announce)(struct rtla_run *run, const struct noise_result *noise);
	/* Appends one frame of top. */
	void (*write_top)(struct rtla_run *run, struct page *page, uint64_t elapsed_ns);
	/* Logs what else the tables leave out or cannot show. */
	void (*log_omissions)(struct rtla_run *run);
	/* Prints what follows the table. */
	void (*conclude)(struct rtla_run *run, bool has_stopped);
	const char *lost_samples_advice;
};

/* A limit that was hit, and whose actions have not run yet. */
struct rtla_hit {
	bool is_pending, is_frozen;
	uint64_t end_ns; /* the sample's end, from the start of the run; 0 for a period */
	char description[320];
};

/* A command's own state begins with this. It sets the first members, and zeroes the rest. */
struct rtla_run {
	const struct rtla_tool *tool;
	struct rtla_options *options;
	struct rtla_stats stats;
	bool hides_table;

	int stats_error; /* a sample or a period could not be counted, so there is no table */
	struct gap_log gap_log; /* its gaps join the result, with their stacks */
	struct result result;
	struct rtla_hit hit;
	const char *doubt; /* why a limit may have been hit unseen, or NULL */
	int out_fd;	   /* standard output, unless the JSON has that */

	/* Private. */
	struct run *run;
	bool has_announced;
	uint64_t frame_due_ns, skipped_frames;
	uint64_t resumed_ns; /* earlier samples do not trigger the actions again */
	int first_rc;	     /* the first failure of an action or an output */
	struct error first_error;
};

/*
 * A sample has passed a limit. `what` is such as "a sample of 50 us". Returns whether that ends the
 * run, as an observer's callback does.
 */
bool rtla_run_hit_by_sample(struct rtla_run *run, int cpu, const struct noise_gap *gap,
			    const char *what);
bool rtla_run_hit_by_period(struct rtla_run *run, int cpu, uint64_t noise_ns);
/* Measures, and prints. The observer's context is `run`. Returns a status, or a negated errno. */
int rtla_run(struct rtla_run *run, struct error *err);
/* Also frees the options. */
void rtla_run_free(struct rtla_run *run);
