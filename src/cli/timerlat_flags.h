/* The flags that timerlat hist and timerlat top have beside those of all rtla's commands. */
#pragma once

#include "cli/idle_flags.h"
#include "cli/rtla_flags.h"
#include "view/timerlat.h"

#define TIMERLAT_TRACE_FILE "timerlat_trace.txt"

struct timerlat_options {
	struct rtla_options rtla;
	uint64_t irq_limit_ns, thread_limit_ns, stack_limit_ns; /* 0 is off */
	bool is_in_ns, hides_irq, hides_thread, wants_kernel_threads;
	bool skips_analysis, is_analysis_only, dumps_tasks;
	enum timerlat_stack_format stack_format;
	struct idle_flags idle;
};

extern const struct cli_flag timerlat_flags[], timerlat_top_flags[], timerlat_hist_flags[];

/* Completes the request from the flags. Fails if flags conflict, or a file cannot be written. */
int timerlat_options_complete(struct timerlat_options *options, struct error *err);
