/* Only the results show whether they are a fleet's or a recording's, so both are gathered. */
#include "cli/report_many.h"

#include "base/outfile.h"
#include "result/fleet/gather.h"
#include "result/fleet/summary.h"
#include "result/spikes.h"
#include "view/fleet/fleet.h"
#include "view/spikes.h"

struct result_set {
	struct fleet fleet;
	struct spikes spikes;
	bool is_recording;
	const struct change *change; /* NULL without --compare */
};

static void result_set_free(struct result_set *set)
{
	fleet_free(&set->fleet);
	spikes_free(&set->spikes);
}

#define AUTO_RESULT_SET __attribute__((cleanup(result_set_free)))

static int take(void *context, const char *file, const struct result *result)
{
	struct result_set *set = context;

	return spikes_add(&set->spikes, file, result) ?: gather_result(&set->fleet, file, result);
}

static int load(struct result_set *set, const char *const *paths, size_t count,
		bool may_be_recording, struct error *err)
{
	__attribute__((cleanup(many_free_unread))) struct many_unread_list unread = { 0 };
	const struct many_unread_list *left_out = &set->fleet.unread;
	int rc = many_read(paths, count, take, set, &unread, err);

	if (rc < 0)
		return rc;
	set->is_recording = may_be_recording && spikes_are_a_recording(&set->spikes);
	if (set->is_recording)
		rc = many_merge_unread(&set->spikes.unread, &unread) ?: spikes_finish(&set->spikes);
	else if (set->fleet.count)
		rc = many_merge_unread(&set->fleet.unread, &unread) ?: summary_make(&set->fleet);
	else
		return error_set(err, ENODATA, "%.200s: %.300s", left_out->files->file,
				 left_out->files->reason);
	return rc < 0 ? error_no_memory(err) : 0;
}

static void write_page(struct page *page, const struct result_set *set)
{
	if (set->is_recording)
		spikes_write(page, &set->spikes);
	else
		fleet_write(page, &set->fleet, set->change);
}

static int save_page(const struct exports *exports, const struct result_set *set, struct error *err)
{
	AUTO_PAGE struct page page = { .is_html = true, .shows_all = exports->shows_all };

	write_page(&page, set);
	return exports_save_file(exports->html, &page.text, err);
}

static int save_json(const char *path, const struct result_set *set, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	int rc = set->is_recording ? spikes_to_json(&set->spikes, &text)
				   : summary_to_json(&set->fleet, &text);

	return rc < 0 ? error_no_memory(err) : exports_save_file(path, &text, err);
}

static bool prints_json(const struct report_options *options)
{
	return options->json && str_equal(options->json, "-");
}

static int show(const struct report_options *options, const struct result_set *set,
		struct error *err)
{
	const struct exports *exports = &options->exports;
	AUTO_PAGE struct page page = page_new();
	int rc = exports->html ? save_page(exports, set, err) : 0;

	if (rc == 0 && options->json)
		rc = save_json(options->json, set, err);
	if (rc < 0 || prints_json(options) || exports_count_printed(exports))
		return rc;
	page.shows_all = exports->shows_all;
	write_page(&page, set);
	return page_show(&page, err);
}

static int show_change(const struct report_options *options, struct result_set *after,
		       struct error *err)
{
	AUTO_RESULT_SET struct result_set before = { { after->fleet.words } };
	AUTO_CHANGE struct change change = { 0 };
	int rc = load(&before, &options->before, 1, false, err);

	if (rc < 0)
		return error_wrap(err, rc, "--compare");
	FOR_EACH(unread, before.fleet.unread.files, before.fleet.unread.count)
		if (many_add_unread(
			    &after->fleet.unread,
			    words_print(after->fleet.words, "%s/%s", options->before, unread->file)
				    ->text,
			    unread->reason) < 0)
			return error_no_memory(err);
	rc = change_between(&before.fleet, &after->fleet, &change, err);
	if (rc < 0)
		return rc;
	after->change = &change;
	rc = show(options, after, err);
	after->change = NULL;
	return rc;
}

int report_many(const struct report_options *options, const char *const *paths, size_t count,
		struct error *err)
{
	const struct exports *exports = &options->exports;
	AUTO_WORDS struct words words = { 0 };
	AUTO_RESULT_SET struct result_set set = { { &words } };

	if (exports->timeline || exports->folded)
		return error_set(err, EINVAL,
				 "%s needs one result, and cannot be used with a folder, several "
				 "files or --json",
				 exports->timeline ? "--timeline" : "--folded");

	int rc = exports_check(exports, prints_json(options), err);
	if (rc == 0 && options->json)
		rc = outfile_check(options->json, err);
	if (rc == 0)
		rc = load(&set, paths, count, !options->before, err);
	if (rc < 0)
		return rc;
	return options->before ? show_change(options, &set, err) : show(options, &set, err);
}
