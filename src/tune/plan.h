/* A plan: the changes that make CPUs quiet on this machine. Making one changes nothing. */
#pragma once

#include "tune/journal.h"
#include "tune/request.h"

/* Threads or IRQs, with the first few names. Start from `{ 0 }`. */
struct tune_names {
	struct buf text;
	size_t count;
};

struct tune_plan {
	struct cpuset quiet;
	struct cpuset avoided;	    /* those, and the SMT siblings that go offline */
	struct cpuset housekeeping; /* where other work goes */
	struct tune_changes changes;
	struct tune_changes boot_options; /* `tune` only shows and exports these */
	struct result_line *notes;	  /* what the user should know, as sentences */
	size_t note_count;
	struct error refusal; /* why the plan must not be applied here, or "" */

	/* What stays on the quiet CPUs. */
	size_t bound_threads;
	struct tune_names stuck_threads, stuck_irqs;
};

enum tune_purpose {
	TUNE_FOR_NOW,
	TUNE_FOR_THREADS, /* only the threads, which come and go while a plan is applied */
	/* For any later boot: also what is set already, but no single thread or IRQ. */
	TUNE_FOR_EXPORT,
};

#define AUTO_TUNE_PLAN __attribute__((cleanup(tune_plan_free)))
/* `out` starts zeroed, and belongs to the caller even after a failure. */
int tune_plan_make(struct tune_plan *out, const struct host *host,
		   const struct tune_request *request, const struct tune_journal *journal,
		   enum tune_purpose purpose, struct error *err);
void tune_plan_free(struct tune_plan *plan);

/* Adds "NUMBER (NAME)". */
void tune_names_add(struct tune_names *names, const char *number, const char *name);
