/* Picks each next knob by the noise that is left. */
#include "tune/trial.h"

#include "tune/apply.h"
#include "tune/guard.h"
#include "tune/undo.h"

/* The knob under whose name this one is tried. */
static enum knob_id leader_of(enum knob_id id)
{
	const char *name = knob_get(id)->goes_with;

	return name ? knob_id_of(knob_find(name)) : id;
}

const struct tune_measurement *tune_trial_latest(const struct tune_trial *trial)
{
	return trial->has_after ? &trial->after : &trial->before;
}

const struct tune_step *tune_trial_step_of(const struct tune_trial *trial, enum knob_id knob)
{
	FOR_EACH(step, trial->steps, trial->step_count)
		if (step->knob == leader_of(knob))
			return step;
	return NULL;
}

static bool has_helped(const struct tune_step *step)
{
	return step && !step->failure.text[0] && step->effect == TUNE_HELPED;
}

/* Narrows the user's choice to the knobs that are `kept`. */
static struct tune_choice narrow_choice(const struct tune_choice *asked, const bool kept[KNOBS])
{
	struct tune_choice choice = { 0 };
	bool is_prerequisite = kept[KNOB_CPU_ONLINE];

	for (enum knob_id id = 0; id < KNOBS; id++) {
		enum knob_id leader = leader_of(id);
		bool is_kept = kept[leader] || (is_prerequisite && (leader == KNOB_PARTITION ||
								    leader == KNOB_IRQ_AFFINITY));

		choice.with[id] = is_kept && asked->with[id];
		choice.without[id] = asked->without[id] ||
				     (!is_kept && knob_get(id)->use == KNOB_TUNED_BY_DEFAULT);
	}
	return choice;
}

bool tune_trial_choose(const struct tune_trial *trial, struct tune_choice *out)
{
	bool kept[KNOBS], has_any = false;

	for (enum knob_id id = 0; id < KNOBS; id++) {
		bool helped = has_helped(tune_trial_step_of(trial, id));

		/* A default knob that would change nothing need not be named. */
		kept[id] = helped ||
			   (knob_get(id)->use == KNOB_TUNED_BY_DEFAULT && !trial->is_needed[id]);
		has_any |= helped;
	}
	*out = narrow_choice(&trial->request.choice, kept);
	return has_any;
}

static int find_needed(struct tune_trial *trial, const struct host *host,
		       const struct tune_journal *journal, struct error *err)
{
	AUTO_TUNE_PLAN struct tune_plan plan = { 0 };

	if (tune_journal_exists(journal))
		return error_set(err, EEXIST,
				 "a trial starts from a machine that is not tuned; run 'quietcore "
				 "tune undo' first");

	int rc = tune_plan_make(&plan, host, &trial->request, journal, TUNE_FOR_NOW, err);
	if (rc == 0)
		rc = tune_check_applicable(&plan, host, journal, err);
	FOR_EACH(change, plan.changes.list, plan.changes.count)
		trial->is_needed[leader_of(knob_id_of(change->knob))] |= tune_change_alters(change);
	return rc;
}

/*
 * Returns the untried knob whose causes have taken most time, or KNOBS if there is none. A knob
 * that the user has named is tried in any case. The fair server must come before the partition,
 * and a workload is then given its CPUs.
 */
static enum knob_id pick_next(const struct tune_trial *trial)
{
	const struct tune_measurement *latest = tune_trial_latest(trial);
	enum knob_id best = KNOBS;

	for (enum knob_id id = 0; id < KNOBS; id++) {
		double share = latest->by_knob[id].most;

		if (!trial->is_needed[id] || tune_trial_step_of(trial, id))
			continue;
		if (id == KNOB_FAIR_SERVER || (id == KNOB_PARTITION && trial->request.workload))
			return id;
		if ((share > 0 || trial->request.choice.with[id]) &&
		    (best == KNOBS || share > latest->by_knob[best].most))
			best = id;
	}
	return best;
}

static int apply_steps(struct tune_trial *trial, struct host *host, struct tune_journal *journal,
		       struct error *err)
{
	AUTO_TUNE_PLAN struct tune_plan plan = { 0 };
	struct tune_request request = trial->request;
	bool kept[KNOBS] = { 0 };

	FOR_EACH(step, trial->steps, trial->step_count)
		kept[step->knob] = !step->failure.text[0] && step->effect != TUNE_HURT;
	request.choice = narrow_choice(&trial->request.choice, kept);
	journal->is_trial = true;
	return tune_apply(&plan, host, &request, journal, err);
}

static int take_step(struct tune_trial *trial, enum knob_id knob, struct host *host,
		     struct tune_journal *journal, struct error *err)
{
	const struct tune_measurement *before = tune_trial_latest(trial);
	struct tune_step *step = &trial->steps[trial->step_count++];
	AUTO_FREE struct tune_measurement *after = calloc(1, sizeof(*after));

	step->knob = knob;

	int rc = after ? apply_steps(trial, host, journal, err) : error_no_memory(err);
	if (rc < 0) {
		step->failure = *err;
		/* After a roll-back the machine is as it was, so the other knobs can be tried. */
		return rc == -ECANCELED ? 0 : rc;
	}
	host_refresh(host);
	rc = tune_measure(after, host, &trial->request, &trial->method, knob_get(knob)->name, err);
	if (rc < 0) {
		result_free(&after->last);
		trial->step_count--;
		return rc;
	}
	step->lost = after->lost;
	step->longest_ns = after->longest_ns;
	step->causes_before = before->by_knob[knob];
	step->causes_after = after->by_knob[knob];
	step->effect = tune_effect_of(&before->lost, &after->lost, &step->causes_before,
				      &step->causes_after);
	if (step->effect == TUNE_HURT) {
		AUTO_TUNE_CHANGES struct tune_changes undone = { 0 };

		/* The next step applies the others again. */
		result_free(&after->last);
		return tune_undo(&undone, journal, host, err);
	}
	result_free(&trial->after.last);
	trial->after = *after;
	trial->has_after = true;
	return 0;
}

int tune_trial_run(struct tune_trial *trial, struct host *host, struct tune_journal *journal,
		   struct error *err)
{
	__attribute__((cleanup(tune_guard_stop))) struct tune_guard guard = { 0 };
	int rc = find_needed(trial, host, journal, err);

	if (rc == 0 && trial->request.workload)
		tune_method_pick_threads(&trial->method, host, &trial->request);
	if (rc == 0)
		rc = tune_guard_start(&guard, host, journal, err);
	if (rc == 0)
		rc = tune_measure(&trial->before, host, &trial->request, &trial->method, NULL, err);
	if (rc < 0)
		return rc;
	trial->has_baseline = true;
	for (enum knob_id knob; rc == 0 && (knob = pick_next(trial)) != KNOBS;)
		rc = take_step(trial, knob, host, journal, err);
	if (rc < 0)
		trial->cut_short = *err;
	return tune_undo(&trial->undone, journal, host, err);
}

void tune_trial_free(struct tune_trial *trial)
{
	result_free(&trial->before.last);
	result_free(&trial->after.last);
	tune_changes_free(&trial->undone);
	free(trial);
}
