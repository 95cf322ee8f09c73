/* The mode `tune try`: measures what each knob buys, and undoes them all. */
#include "base/log.h"
#include "cli/tune/options.h"
#include "cli/values.h"
#include "view/tune_json.h"
#include "view/tune_trial.h"

#define DEFAULT_DURATION_S 5
#define DEFAULT_RUNS 4
/* With two runs on each side, chance alone would show a gain for one knob in six. */
#define LEAST_RUNS 3

COUNT_PARSER(parse_runs, LEAST_RUNS, TUNE_RUN_LIMIT, 1)

static const struct cli_flag flags[] = {
	{ 'd', "duration", "TIME", parse_duration,
	  offsetof(struct tune_options, method.duration_ns),
	  "how long each run measures (default: " TEXT_OF(DEFAULT_DURATION_S) "s)" },
	{ 0, "runs", "COUNT", parse_runs, offsetof(struct tune_options, method.runs),
	  "how many runs there are after each step (default: " TEXT_OF(DEFAULT_RUNS) ")" },
	{ 0 },
};

static void show_progress(const char *step, uint64_t run, uint64_t runs)
{
	log_progress("Measuring %s%s: run %ju of %ju (Ctrl-C undoes all)",
		     step ? "with " : "the baseline", step ?: "", (uintmax_t)run, (uintmax_t)runs);
}

static int show(const struct tune_options *options, const struct tune_trial *trial,
		struct error *err)
{
	AUTO_PAGE struct page page = tune_options_page(options);
	AUTO_BUF struct buf json = { 0 };
	int rc = tune_trial_write(&page, trial, err);

	if (rc < 0)
		return rc;
	if (!tune_journal_exists(&options->journal))
		page_paragraph(&page, STYLE_PLAIN, "", "Every change has been undone.");
	if (options->json)
		tune_write_json(&json, &trial->request.cpus, &trial->undone, NULL, trial);
	return tune_options_show(options, &page, &json, err);
}

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TUNE_OPTIONS struct tune_options options = {
		.method = { DEFAULT_DURATION_S * NS_PER_S, DEFAULT_RUNS, show_progress },
		.journal = TUNE_JOURNAL_NONE,
	};
	struct error unshown;
	int rc = tune_options_start(&options, command, argc, argv,
				    TUNE_NEEDS_CPUS | TUNE_NEEDS_LOCK, err);

	if (rc < 0 || options.arguments.showed_help)
		return rc;
	if (*options.host.root)
		return error_set(err, EINVAL, "--root: a trial can be run only on this machine");

	AUTO(tune_trial_free) struct tune_trial *trial = calloc(1, sizeof(*trial));
	if (!trial)
		return error_no_memory(err);
	trial->request = options.request;
	trial->method = options.method;
	rc = tune_trial_run(trial, &options.host, &options.journal, err);
	log_progress_clear();
	if (!trial->has_baseline)
		return rc;
	log_keep_first(&rc, err, show(&options, trial, &unshown), &unshown);
	return rc == 0 && trial->cut_short.text[0] ? STATUS_ERROR : rc;
}

const struct command tune_try_command = {
	.name = "tune try",
	.summary = "measure what each knob buys, and undo them all",
	.description =
		"Measures the CPUs, applies the knobs that the measured causes point to, one at a "
		"time, and measures after each. It then undoes everything, even if it is killed, "
		"and "
		"prints the 'tune apply' command for what helped. Without -p, it runs a busy loop "
		"on "
		"the CPUs, which takes time from anything else there. With -p, it only watches the "
		"workload.",
	.ignores_root = true,
	.flags = { tune_choice_flags, tune_workload_flags, flags, tune_output_flags },
	.examples = "  quietcore tune try -c 2-3\n"
		    "  quietcore tune try -c 2-3 -p trader -d 30s --with governor\n",
	.run = run,
};
