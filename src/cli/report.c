/* The command `report`: shows a saved result, compares two, or lists a folder of spikes. */
#include "view/report.h"

#include <sys/stat.h>

#include "base/outfile.h"
#include "cli/exports.h"
#include "cli/values.h"
#include "result/file.h"
#include "view/report_compare.h"
#include "view/spikes.h"

struct report_options {
	struct exports exports;
	const char *before, *json;
};

static const struct cli_flag flags[] = {
	{ 0, "compare", "BEFORE.json", parse_path, offsetof(struct report_options, before),
	  "show what changed between that earlier result and RESULT.json" },
	{ 0, "json", "FILE", parse_path, offsetof(struct report_options, json),
	  "save the list of a FOLDER's spikes as JSON; - prints it instead of the table",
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

static int save_spikes_page(const struct exports *exports, const struct spikes *spikes,
			    struct error *err)
{
	AUTO_PAGE struct page page = { .is_html = true, .shows_all = exports->shows_all };

	spikes_write(&page, spikes);
	return exports_save_file(exports->html, &page.text, err);
}

static int save_spikes_json(const char *path, const struct spikes *spikes, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };

	if (spikes_to_json(spikes, &text) < 0)
		return error_no_memory(err);
	return exports_save_file(path, &text, err);
}

static int show_folder(const struct report_options *options, const char *folder, struct error *err)
{
	const struct exports *exports = &options->exports;
	bool prints_json = options->json && str_equal(options->json, "-");
	AUTO_SPIKES struct spikes spikes = { 0 };
	AUTO_PAGE struct page page = page_new();

	if (options->before || exports->timeline || exports->folded)
		return error_set(err, EINVAL, "%s needs one result, and %s is a folder",
				 options->before     ? "--compare"
				 : exports->timeline ? "--timeline"
						     : "--folded",
				 folder);

	int rc = exports_check(exports, prints_json, err);
	if (rc == 0 && options->json)
		rc = outfile_check(options->json, err);
	if (rc == 0)
		rc = spikes_load(folder, &spikes, err);
	if (rc == 0 && exports->html)
		rc = save_spikes_page(exports, &spikes, err);
	if (rc == 0 && options->json)
		rc = save_spikes_json(options->json, &spikes, err);
	if (rc < 0 || prints_json || exports_count_printed(exports))
		return rc;
	page.shows_all = exports->shows_all;
	spikes_write(&page, &spikes);
	return page_show(&page, err);
}

static bool is_folder(const char *path)
{
	struct stat status;

	return !str_equal(path, "-") && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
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
	if (is_folder(arguments.operand))
		return show_folder(&options, arguments.operand, err);
	if (options.json)
		return error_set(
			err, EINVAL,
			"--json lists the spikes of a folder, and %s is none; a result is JSON "
			"already",
			arguments.operand);
	rc = result_load(arguments.operand, &result, err);
	if (rc < 0)
		return rc;
	if (options.before)
		return show_comparison(&options, &result, err);
	return show(&options.exports, &result, NULL, err);
}

const struct command report_command = {
	.name = "report",
	.summary = "show a saved result or a folder of spikes, or compare two results",
	.operands = "RESULT.json|FOLDER",
	.description =
		"Shows the report of a run that quietcore why saved with --json or --record-above. "
		"With --compare, it shows whether a change to the machine reduced the noise. For "
		"the FOLDER of --record-above, it lists every spike, and counts them by cause. It "
		"reads only the files, so it needs no privileges and works on any machine. Give - "
		"as a file's name for standard input or output.",
	.ignores_root = true,
	.flags = { flags, export_flags },
	.examples = "  quietcore report run.json\n"
		    "  quietcore report run.json --all --html run.html\n"
		    "  quietcore report run.json --folded run.folded\n"
		    "  quietcore report spikes --html night.html\n"
		    "  quietcore report after.json --compare before.json --html change.html\n",
	.run = run,
};
