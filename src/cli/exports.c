/* Checking and saving the HTML page, the timeline and the folded stacks. */
#include "cli/exports.h"

#include "base/log.h"
#include "base/outfile.h"
#include "cli/values.h"
#include "view/folded.h"
#include "view/html.h"
#include "view/timeline.h"

const struct cli_flag export_flags[] = {
	{ 0, "all", NULL, parse_switch, offsetof(struct exports, shows_all),
	  "cut no list short: show every finding, CPU, cause, stack, kept gap and thread, and "
	  "why a value was not measured" },
	{ 0, "html", "FILE", parse_output_path, offsetof(struct exports, html),
	  "save the report as a web page with charts, which opens without a network" },
	{ 0, "timeline", "FILE", parse_output_path, offsetof(struct exports, timeline),
	  "save the gaps as a trace for the Perfetto viewer" },
	{ 0, "folded", "FILE", parse_output_path, offsetof(struct exports, folded),
	  "save the lost time as folded stacks, which flame graph tools read", CLI_ADDED_0_2 },
	{ 0 },
};

static bool is_printed(const char *path)
{
	return path && str_equal(path, "-");
}

int exports_count_printed(const struct exports *exports)
{
	return is_printed(exports->html) + is_printed(exports->timeline) +
	       is_printed(exports->folded);
}

int exports_check(const struct exports *exports, int others_printed, struct error *err)
{
	const char *const paths[] = { exports->html, exports->timeline, exports->folded };

	if (others_printed + exports_count_printed(exports) > 1)
		return error_set(err, EINVAL,
				 "only one file can be standard output; give the others a name");
	FOR_EACH(path, paths, ARRAY_SIZE(paths)) {
		if (!*path)
			continue;

		int rc = outfile_check(*path, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

int exports_save_file(const char *path, const struct buf *content, struct error *err)
{
	int rc = outfile_save(path, content, err);

	return rc == -EPIPE ? 0 : rc;
}

static int save_page(const struct exports *exports, const struct result *result,
		     const struct compare *compare, struct error *err)
{
	AUTO_BUF struct buf page = { 0 };
	int rc = html_write(&page, result, compare, exports->shows_all, err);

	if (rc < 0)
		return error_wrap(err, rc, "cannot save %s", exports->html);
	return exports_save_file(exports->html, &page, err);
}

static int save_timeline(const char *path, const struct result *result, struct error *err)
{
	AUTO_BUF struct buf trace = { 0 };

	timeline_write(&trace, result);
	return exports_save_file(path, &trace, err);
}

static int save_folded(const char *path, const struct result *result, struct error *err)
{
	AUTO_BUF struct buf lines = { 0 };
	int rc = folded_write(&lines, &result->noise, err);

	if (rc < 0)
		return error_wrap(err, rc, "cannot save %s", path);
	return exports_save_file(path, &lines, err);
}

int exports_save(const struct exports *exports, const struct result *result,
		 const struct compare *compare, struct error *err)
{
	struct error step;
	int rc = 0;

	if (exports->html)
		rc = save_page(exports, result, compare, err);
	if (exports->timeline)
		log_keep_first(&rc, err, save_timeline(exports->timeline, result, &step), &step);
	if (exports->folded)
		log_keep_first(&rc, err, save_folded(exports->folded, result, &step), &step);
	return rc;
}
