/* A trial: applies knobs one at a time, measures after each, and undoes them all. */
#pragma once

#include "tune/measure.h"
#include "tune/plan.h"

struct tune_step {
	enum knob_id knob;
	struct error failure; /* why it could not be applied, or ""; the rest is then not valid */
	struct tune_spread lost, longest_ns;
	struct tune_spread causes_before, causes_after; /* the lost time that it is to remove */
	enum tune_effect effect;
};

struct tune_trial {
	struct tune_request request;
	struct tune_method method;
	struct tune_measurement before;
	struct tune_measurement after; /* with every step that did not hurt, if `has_after` */
	bool has_baseline, has_after;
	struct tune_step steps[KNOBS];
	size_t step_count;
	bool is_needed[KNOBS]; /* it is chosen, and would change something here */
	struct tune_changes undone;
	struct error cut_short; /* why the trial has ended early, or "" */
};

/*
 * `trial` starts zeroed, but for its request and its method. The caller holds the journal's lock,
 * and has called signals_hold.
 */
int tune_trial_run(struct tune_trial *trial, struct host *host, struct tune_journal *journal,
		   struct error *err);
void tune_trial_free(struct tune_trial *trial);
DEFINE_AUTO(struct tune_trial *, tune_trial_free)

/* The last measurement. */
const struct tune_measurement *tune_trial_latest(const struct tune_trial *trial);
/* The step that has applied the knob, alone or with another, or NULL. */
const struct tune_step *tune_trial_step_of(const struct tune_trial *trial, enum knob_id knob);
/* The choice for `tune apply` that has only what has helped. False if nothing has. */
bool tune_trial_choose(const struct tune_trial *trial, struct tune_choice *out);
