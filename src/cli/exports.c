#include "cli/exports.h"

#include "base/log.h"
#include "base/outfile.h"
#include "cli/values.h"
#include "view/html.h"
#include "view/timeline.h"

const struct cli_flag export_flags[] = {
	{ 0, "html", "FILE", parse_path, offsetof(struct exports, html),
	  "write a page with charts, which needs no network" },
	{ 0, "timeline", "FILE", parse_path, offsetof(struct exports, timeline),
	  "write the gaps as a trace that Perfetto opens" },
	{ 0 },
};

int exports_check(const struct exports *exports, int *printed, struct error *err)
{
	const char *const paths[] = { exports->html, exports->timeline };
	int rc = 0;

	FOR_EACH(path, paths, ARRAY_SIZE(paths))
		if (*path) {
			*printed += str_equal(*path, "-");
			rc = rc ?: outfile_check(*path, err);
		}
	return *printed > 1 ? error_set(err, EINVAL, "only one file can be standard output") : rc;
}

static void save(const char *path, const struct buf *content, int *rc, struct error *err)
{
	struct error why;
	int saved = outfile_save(path, content, &why);

	if (saved != -EPIPE)
		log_keep_first(rc, err, saved, &why);
}

int exports_save(const struct exports *exports, const struct result *result,
		 const struct result *before, struct error *err)
{
	AUTO_BUF struct buf page = { 0 }, trace = { 0 };
	int rc = 0;

	if (exports->html) {
		html_write(&page, result, before);
		save(exports->html, &page, &rc, err);
	}
	if (exports->timeline) {
		timeline_write(&trace, result);
		save(exports->timeline, &trace, &rc, err);
	}
	return rc;
}
