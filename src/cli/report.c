/* The command `report`: shows a saved result, or compares two. */
#include "view/report.h"

#include "cli/exports.h"
#include "cli/values.h"
#include "result/file.h"
#include "view/report_compare.h"

struct report_options {
	struct exports exports;
	const char *before;
};

static const struct cli_flag flags[] = {
	{ 0, "compare", "BEFORE.json", parse_path, offsetof(struct report_options, before),
	  "show what changed between that earlier result and RESULT.json" },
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

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_RESULT struct result result = { 0 };
	struct report_options options = { 0 };
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &options, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	if (!arguments.operand)
		return error_set(
			err, EINVAL,
			"report needs a result file; save one with quietcore why --json FILE");
	rc = result_load(arguments.operand, &result, err);
	if (rc < 0)
		return rc;
	if (options.before)
		return show_comparison(&options, &result, err);
	return show(&options.exports, &result, NULL, err);
}

const struct command report_command = {
	.name = "report",
	.summary = "show a saved result, or compare two",
	.operands = "RESULT.json",
	.description =
		"Shows the report of a run that quietcore why saved with --json or --record-above. "
		"With --compare, it shows whether a change to the machine reduced the noise. It "
		"reads only the files, so it needs no privileges and works on any machine. Give - "
		"as a file's name for standard input or output.",
	.ignores_root = true,
	.flags = { flags, export_flags },
	.examples = "  quietcore report run.json\n"
		    "  quietcore report run.json --all --html run.html\n"
		    "  quietcore report run.json --folded run.folded\n"
		    "  quietcore report after.json --compare before.json --html change.html\n",
	.run = run,
};
