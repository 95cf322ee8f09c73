/* The command `report`: shows a saved result or compares two. cli/report_many.c takes the rest. */
#include "view/report.h"

#include "cli/report_many.h"
#include "cli/values.h"
#include "result/file.h"
#include "result/many.h"
#include "view/report_compare.h"

static const struct cli_flag flags[] = {
	{ 0, "compare", "BEFORE.json|FOLDER", parse_path, offsetof(struct report_options, before),
	  "show what changed since that earlier result, or that folder of them" },
	{ 0, "json", "FILE", parse_path, offsetof(struct report_options, json),
	  "save the ranking of the nodes, or the list of one host's spikes, as JSON; - prints "
	  "it instead of the table",
	  CLI_ADDED_0_2 },
	{ 0 },
};

/* `compare` is NULL without --compare. */
static int show(const struct exports *exports, const struct result *result,
		const struct compare *compare, struct error *err)
{
	AUTO_PAGE struct page page = page_new();
	int rc = exports_check(exports, 0, err);

	if (rc < 0)
		return rc;
	rc = exports_save(exports, result, compare, err);
	if (rc < 0 || exports_count_printed(exports))
		return rc;
	page.shows_all = exports->shows_all;
	if (compare)
		report_compare_write(&page, compare);
	else
		rc = report_write(&page, result, err);
	if (rc < 0)
		return rc;
	return page_show(&page, err);
}

static int show_comparison(const struct report_options *options, const struct result *after,
			   struct error *err)
{
	AUTO_RESULT struct result before = { 0 };
	AUTO_COMPARE struct compare compare = { 0 };
	int rc = result_load(options->before, &before, err);

	if (rc < 0)
		return rc;
	rc = compare_results(&before, after, &compare, err);
	if (rc < 0)
		return rc;
	return show(&options->exports, after, &compare, err);
}

static int show_operands(const struct report_options *options,
			 const struct cli_arguments *arguments, struct error *err)
{
	AUTO_RESULT struct result result = { 0 };

	if (!arguments->operand)
		return error_set(
			err, EINVAL,
			"report needs a result file; save one with quietcore why --json FILE");
	if (arguments->operand_count > 1 || many_is_folder(arguments->operand) || options->json ||
	    (options->before && many_is_folder(options->before)))
		return report_many(options, arguments->operands, arguments->operand_count, err);

	int rc = result_load(arguments->operand, &result, err);
	if (rc < 0)
		return rc;
	if (options->before)
		return show_comparison(options, &result, err);
	return show(&options->exports, &result, NULL, err);
}

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	struct report_options options = { 0 };
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &options, &arguments, err);

	if (rc == 0 && !arguments.showed_help)
		rc = show_operands(&options, &arguments, err);
	free(arguments.operands);
	return rc;
}

const struct command report_command = {
	.name = "report",
	.summary = "show or compare saved results, rank many nodes, or list recorded spikes",
	.operands = "RESULT.json...|FOLDER",
	.takes_many = true,
	.description =
		"Shows the report of a run that quietcore why saved with --json or --record-above. "
		"With --compare, it shows whether a change to the machine reduced the noise. For "
		"the results of many nodes, it finds those that stand out among their peers, and "
		"says what sets each apart. For "
		"the FOLDER of --record-above, it lists every spike, and counts them by cause. It "
		"reads only the files, so it needs no privileges and works on any machine. Give - "
		"as a file's name for standard input or output.",
	.ignores_root = true,
	.flags = { flags, export_flags },
	.examples = "  quietcore report run.json\n"
		    "  quietcore report run.json --all --html run.html\n"
		    "  quietcore report run.json --folded run.folded\n"
		    "  quietcore report results --html fleet.html\n"
		    "  quietcore report spikes --html night.html\n"
		    "  quietcore report after.json --compare before.json --html change.html\n",
	.run = run,
};
