/*
 * A draft is a finding that a rule, or a check of the audit, is writing. The rule adds sentences of
 * evidence, sentences of remedy, and then either actions or a hint (see result/finding.h). It never
 * spells out a command that changes something: draft_finish renders that from the actions.
 *
 * Adding to a draft can fail only for lack of memory. The draft keeps that error and draft_finish
 * returns it, so a rule has no errors to handle.
 */
#pragma once

#include "base/duration.h"
#include "diagnose/candidate.h"
#include "diagnose/context.h"
#include "remedy/action.h"

struct draft {
	struct diagnose_context *context;
	const struct host *host; /* the context's, as nearly every rule reads it */
	const struct candidate *candidate;
	struct cpuset_label where; /* the candidate's CPUs, for a sentence */
	/* The CPUs to which work can be moved. Empty if the workload needs them all. */
	struct cpuset housekeeping;

	const char *id;
	struct action_style style; /* a rule may set this for its command */

	/* Private. */
	struct buf evidence, remedy;
	struct result_finding finding;
	int error;
};

struct draft draft_start(struct diagnose_context *context, const struct candidate *candidate);
/* Call this after changing the candidate's CPUs. */
void draft_update_cpus(struct draft *draft);
/* Frees the draft, and appends its finding unless it has no evidence. Returns 0 or -ENOMEM. */
int draft_finish(struct draft *draft, struct result_finding **findings, size_t *count);

/* Makes draft_finish fail if `rc` is -ENOMEM. */
void draft_check(struct draft *draft, int rc);
/* Returns the buffer's text, and makes draft_finish fail if the buffer ran out of memory. */
const char *draft_text(struct draft *draft, const struct buf *text);

/* Sentences */

/* Starts the evidence: "SUBJECT took 1.2 ms of CPU 1 in 40 runs, ...", where `unit` is "run". */
PRINTF_LIKE(3, 4)
void draft_summary(struct draft *draft, const char *unit, const char *subject, ...);
PRINTF_LIKE(2, 3) void draft_evidence(struct draft *draft, const char *format, ...);
PRINTF_LIKE(2, 3) void draft_remedy(struct draft *draft, const char *format, ...);
/* Says in the remedy that no housekeeping CPU can take `work`, such as "the IRQ". */
void draft_no_other_cpu(struct draft *draft, const char *work);

/*
 * Actions. Add them right after the sentence that advises them, because the first action on a knob
 * adds the knob's danger to the remedy. These read the old value from the machine.
 */

void draft_set(struct draft *draft, enum knob_id knob, const char *target, const char *value);
/* Sets a knob whose value is a list or a mask of CPUs. */
void draft_set_cpus(struct draft *draft, enum knob_id knob, const char *target,
		    const struct cpuset *cpus);
/* Sets a knob that exists once for each CPU. */
void draft_set_on_each(struct draft *draft, enum knob_id knob, const struct cpuset *cpus,
		       const char *value);
void draft_move_irq(struct draft *draft, int irq, const struct cpuset *cpus);
/* For a knob that knob_read cannot read, so that the rule gives the old CPUs, or NULL. */
void draft_change_cpus(struct draft *draft, enum knob_id knob, const char *target,
		       const struct cpuset *old_cpus, const struct cpuset *new_cpus);
/* Adds `sentence` and sets a sysctl. Returns false instead if it is missing or already set. */
bool draft_sysctl(struct draft *draft, enum knob_id knob, int64_t value, const char *sentence);

/* A hint's command. No word of it may come from a thread's name. */

/* Adds the blank-separated words. */
void draft_hint(struct draft *draft, const char *words);
/* Adds one word, which may have blanks. */
PRINTF_LIKE(2, 3) void draft_hint_word(struct draft *draft, const char *format, ...);
/* Adds the list of the candidate's CPUs. */
void draft_hint_cpus(struct draft *draft);
/* The whole command that records an event, with call chains, on the candidate's CPUs. */
void draft_hint_record(struct draft *draft, const char *event);

/* Questions that several rules ask */

/* Where to move work that may use the `allowed` CPUs: the housekeeping ones among them, or all. */
struct cpuset draft_destination(const struct draft *draft, const struct cpuset *allowed);
/* Whether all of the candidate's CPUs are among `cpus`. */
bool draft_is_within(const struct draft *draft, const struct cpuset *cpus);
/* How often watched threads woke on the candidate's CPUs. */
uint64_t draft_workload_wakeups(const struct draft *draft);
/* `out` starts zeroed. It stays so in a container, whose files are not the boot loader's. */
void draft_read_boot_loader(struct draft *draft, struct boot_loader *out);
