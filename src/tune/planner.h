/* What the parts of tune_plan_make share. They return 0, or a negated errno with `err` set. */
#pragma once

#include "tune/plan.h"

struct planner {
	struct tune_plan *plan;
	const struct host *host;
	struct task_view tasks;
	const struct tune_request *request;
	const struct tune_journal *journal;
	enum tune_purpose purpose;
	struct error *err;
};

/* Adds a note. A lack of memory is kept for memory_take_error. */
#define planner_note(planner, ...) \
	((void)lines_add(&(planner)->plan->notes, &(planner)->plan->note_count, __VA_ARGS__))

static inline bool planner_wants(const struct planner *planner, enum knob_id knob)
{
	return tune_choice_has(&planner->request->choice, knob);
}

/* plan_threads.c: the partition or else the threads' affinities, and the workload. */
int plan_threads(struct planner *planner);
/* plan_settings.c: irqbalance, the IRQs, and every knob that is a file. */
int plan_settings(struct planner *planner);
/* plan_boot.c */
int plan_boot_options(struct planner *planner);
/* plan_rivals.c: sets the plan's refusal if tuned or a kubelet would undo one of its changes. */
int plan_check_rivals(struct planner *planner);
