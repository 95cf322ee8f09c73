#include "cli/exports.h"

#include "base/log.h"
#include "base/outfile.h"
#include "cli/values.h"
#include "view/html.h"
#include "view/timeline.h"

const struct flag picture_flags[] = {
	{ 0, "html", "FILE", parse_path, offsetof(struct pictures, html),
	  "write a page with charts, which needs no network" },
	{ 0, "timeline", "FILE", parse_path, offsetof(struct pictures, timeline),
	  "write the gaps as a trace that Perfetto opens" },
	{ 0 },
};

int pictures_check(const struct pictures *pictures, int *printed, struct error *err)
{
	const char *const paths[] = { pictures->html, pictures->timeline };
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

int pictures_save(const struct pictures *pictures, const struct result *result,
		  const struct result *before, struct error *err)
{
	AUTO_BUF struct buf page = { 0 }, trace = { 0 };
	int rc = 0;

	if (pictures->html) {
		html_write(&page, result, before);
		save(pictures->html, &page, &rc, err);
	}
	if (pictures->timeline) {
		timeline_write(&trace, result);
		save(pictures->timeline, &trace, &rc, err);
	}
	return rc;
}
