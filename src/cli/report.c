#include "view/report.h"

#include "cli/exports.h"
#include "cli/values.h"
#include "result/file.h"
#include "view/report_compare.h"

struct report {
	struct exports exports;
	const char *before;
};

static const struct cli_flag flags[] = {
	{ 0, "compare", "BEFORE.json", parse_path, offsetof(struct report, before),
	  "show what changed from that earlier result to this one" },
	{ 0 },
};

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_RESULT struct result result = { 0 };
	AUTO_RESULT struct result before = { 0 };
	AUTO_PAGE struct page page = page_new();
	struct report report = { 0 };
	struct cli_arguments arguments;
	int printed = 0;
	int rc = command_parse(command, argc, argv, &report, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	if (!arguments.operand)
		return error_set(err, EINVAL, "report needs a result file, as why --json saves it");
	rc = result_load(arguments.operand, &result, err);
	if (rc == 0 && report.before)
		rc = result_load(report.before, &before, err);
	if (rc == 0)
		rc = exports_check(&report.exports, &printed, err)
			     ?: exports_save(&report.exports, &result,
					     report.before ? &before : NULL, err);
	if (rc < 0 || printed)
		return rc;
	if (report.before)
		compare_write(&page, &before, &result);
	else
		report_write(&page, &result);
	return page_show(&page, err);
}

const struct command report_command = {
	.name = "report",
	.summary = "show a saved result, or compare two",
	.operands = "RESULT.json",
	.description = "Shows a saved result exactly as its run did. A file named - is standard "
		       "input.",
	.flags = { flags, export_flags },
	.examples = "  quietcore report run.json\n"
		    "  quietcore report after.json --compare before.json --html change.html\n",
	.run = run,
};
