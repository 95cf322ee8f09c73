/* The modes of `tune` that make, check and undo changes: plan, apply, status and undo. */
#include "base/log.h"
#include "cli/tune/options.h"
#include "tune/apply.h"
#include "tune/status.h"
#include "tune/undo.h"
#include "view/tune.h"
#include "view/tune_json.h"

static int show(const struct tune_options *options, const struct page *page,
		const struct cpuset *cpus, const struct tune_changes *changes,
		const struct tune_plan *plan, struct error *err)
{
	AUTO_BUF struct buf json = { 0 };

	if (options->json)
		tune_write_json(&json, cpus, changes, plan, NULL);
	return tune_options_show(options, page, &json, err);
}

static int run_plan(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TUNE_OPTIONS struct tune_options options = TUNE_OPTIONS_NONE;
	AUTO_TUNE_PLAN struct tune_plan plan = { 0 };
	int rc = tune_options_start(&options, command, argc, argv,
				    TUNE_NEEDS_CPUS | TUNE_NEEDS_NO_JOURNAL, err);

	if (rc < 0 || options.arguments.showed_help)
		return rc;
	rc = tune_plan_make(&plan, &options.host, &options.request, &options.journal, TUNE_FOR_NOW,
			    err);
	if (rc < 0)
		return rc;

	AUTO_PAGE struct page page = tune_options_page(&options);
	tune_write_plan(&page, &plan, &options.request);
	return show(&options, &page, &plan.quiet, &plan.changes, &plan, err);
}

const struct command tune_plan_command = {
	.name = "tune plan",
	.summary = "show what isolating some CPUs would change",
	.description = "Lists each knob that 'tune apply' would change, with its old and its new "
		       "value and "
		       "its danger, then what cannot be moved, and what needs a reboot. It changes "
		       "nothing, "
		       "and needs no root.",
	.flags = { tune_choice_flags, tune_workload_flags, tune_output_flags },
	.examples =
		"  quietcore tune plan -c 2-3\n"
		"  quietcore tune plan -c 2-3 --all   each thread and IRQ, and the other knobs\n",
	.run = run_plan,
};

static int run_apply(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TUNE_OPTIONS struct tune_options options = TUNE_OPTIONS_NONE;
	AUTO_TUNE_PLAN struct tune_plan plan = { 0 };
	struct error unshown;
	int rc = tune_options_start(&options, command, argc, argv,
				    TUNE_NEEDS_CPUS | TUNE_NEEDS_LOCK, err);

	if (rc < 0 || options.arguments.showed_help)
		return rc;
	if (options.journal.is_trial)
		return error_set(err, EBUSY,
				 "a trial was cut short; run 'quietcore tune undo' first");

	AUTO_PAGE struct page page = tune_options_page(&options);
	rc = tune_apply(&plan, &options.host, &options.request, &options.journal, err);
	if (rc == 0)
		tune_write_applied(&page, &plan, &options.journal);
	if (rc == 0 || rc == -ECANCELED)
		log_keep_first(&rc, err,
			       show(&options, &page, &plan.quiet, &plan.changes, &plan, &unshown),
			       &unshown);
	return rc;
}

const struct command tune_apply_command = {
	.name = "tune apply",
	.summary = "isolate CPUs until the next boot",
	.description = "Keeps other threads, IRQs, unbound kernel work and the lockup watchdog off "
		       "the CPUs. "
		       "It journals each old value before it writes the new one, and rolls back if "
		       "a write "
		       "fails. A program that is pinned to the CPUs is moved away, unless you name "
		       "it with "
		       "-p. 'tune undo' puts everything back.",
	.flags = { tune_choice_flags, tune_workload_flags, tune_output_flags },
	.examples = "  quietcore tune apply -c 2-3\n"
		    "  quietcore tune apply -c 2-3 -p trader --with governor --with idle-latency\n",
	.run = run_apply,
};

static int status_of(const struct tune_journal *journal)
{
	if (journal->is_undoing || journal->is_trial)
		return STATUS_LIMIT;

	int status = STATUS_DONE;
	FOR_EACH(change, journal->changes.list, journal->changes.count) {
		if (!tune_is_shown(change))
			continue;
		if (change->state == TUNE_DRIFTED || change->state == TUNE_PLANNED)
			return STATUS_LIMIT;
		if (change->state == TUNE_FAILED)
			status = STATUS_ERROR;
	}
	return status;
}

static int run_status(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TUNE_OPTIONS struct tune_options options = TUNE_OPTIONS_NONE;
	struct tune_journal *journal = &options.journal;
	int rc = tune_options_start(&options, command, argc, argv, 0, err);

	if (rc < 0 || options.arguments.showed_help)
		return rc;
	rc = tune_status_read(journal, &options.host, err);
	if (rc < 0)
		return rc;

	AUTO_PAGE struct page page = tune_options_page(&options);
	tune_write_status(&page, journal);
	rc = show(&options, &page, &journal->cpus, &journal->changes, NULL, err);
	return rc < 0 ? rc : status_of(journal);
}

const struct command tune_status_command = {
	.name = "tune status",
	.summary = "show what tune has changed, and whether it still holds",
	.description =
		"Compares each change in the journal with the machine. The exit status is 2 if "
		"someone else has changed a value since, or if a change is unfinished.",
	.flags = { tune_output_flags },
	.examples = "  quietcore tune status\n",
	.run = run_status,
};

static int run_undo(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TUNE_OPTIONS struct tune_options options = TUNE_OPTIONS_NONE;
	AUTO_TUNE_CHANGES struct tune_changes outcome = { 0 };
	struct error unshown;
	int rc = tune_options_start(&options, command, argc, argv, TUNE_NEEDS_LOCK, err);

	if (rc < 0 || options.arguments.showed_help)
		return rc;
	rc = tune_undo(&outcome, &options.journal, &options.host, err);
	if (rc < 0 && !outcome.count)
		return rc;

	AUTO_PAGE struct page page = tune_options_page(&options);
	tune_write_undone(&page, &outcome);
	log_keep_first(&rc, err,
		       show(&options, &page, &options.journal.cpus, &outcome, NULL, &unshown),
		       &unshown);
	return rc;
}

const struct command tune_undo_command = {
	.name = "tune undo",
	.summary = "put back what tune has changed",
	.description =
		"Writes the old values back in reverse, from the journal alone. It leaves and "
		"reports a value that someone else has changed since. It also works after an "
		"apply or an undo that was killed, and may be repeated.",
	.flags = { tune_output_flags },
	.examples = "  quietcore tune undo\n",
	.run = run_undo,
};
