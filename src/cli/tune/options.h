/* The flags that the modes of `tune` share, and what every mode does before and after its work. */
#pragma once

#include "cli/command.h"
#include "tune/trial.h"

struct tune_options {
	/* From the flags. */
	struct tune_request request;
	struct tune_method method;
	const char *process, *json, *out;
	bool shows_all;

	/* From tune_options_start. */
	struct cli_arguments arguments;
	struct host host;
	struct tune_journal journal;
};

#define TUNE_OPTIONS_NONE                    \
	{                                    \
		.journal = TUNE_JOURNAL_NONE \
	}
#define AUTO_TUNE_OPTIONS __attribute__((cleanup(tune_options_free)))

extern const struct cli_flag tune_choice_flags[], tune_workload_flags[], tune_output_flags[];

enum tune_needs {
	TUNE_NEEDS_CPUS = 1,
	TUNE_NEEDS_LOCK = 2, /* it changes the machine */
	/* A journal that only root may read is no obstacle. */
	TUNE_NEEDS_NO_JOURNAL = 4,
};

/* Parses the flags, and reads the machine and the journal. The caller returns if help was shown. */
int tune_options_start(struct tune_options *options, const struct command *command, int argc,
		       char **argv, unsigned needs, struct error *err);
/* Saves the JSON if it was asked for, and shows the page unless the JSON takes its place. */
int tune_options_show(const struct tune_options *options, const struct page *page,
		      const struct buf *json, struct error *err);
struct page tune_options_page(const struct tune_options *options);
void tune_options_free(struct tune_options *options);
