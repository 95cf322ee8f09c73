/* A table with one row for each knob, however many targets it has, and the notes below it. */
#include "view/tune.h"

#include <string.h>

#include "host/cgroup.h"

#define KNOB_WIDTH 22
#define TARGET_WIDTH 14
#define VALUE_WIDTH 14
#define EXCEPTIONS_SHOWN 10

bool tune_is_shown(const struct tune_change *change)
{
	return tune_change_alters(change) || change->state == TUNE_FAILED ||
	       change->state == TUNE_DRIFTED;
}

void tune_add_command(struct buf *out, const char *verb, const struct tune_request *request)
{
	const struct tune_choice *choice = &request->choice;

	buf_printf(out, "quietcore tune %s -c ", verb);
	cpuset_format(&request->cpus, out);
	if (request->workload)
		buf_printf(out, " -p %d", request->workload);
	if (request->balances)
		buf_puts(out, " --balance");
	for (enum knob_id id = 0; id < KNOBS; id++)
		if (choice->with[id] || choice->without[id])
			buf_printf(out, " --with%s %s", choice->without[id] ? "out" : "",
				   knob_get(id)->name);
	FOR_EACH(extra, tune_boot_extras, TUNE_BOOT_EXTRAS)
		if (choice->extras[extra - tune_boot_extras])
			buf_printf(out, " --with %s", extra->name);
}

/* A mask is shown as a list, like every other set of CPUs. */
static struct page_label label_value(const struct knob *knob, const char *value)
{
	AUTO_BUF struct buf list = { 0 };
	struct page_label label;
	struct cpuset cpus;

	if (value && knob_parse_cpus(knob, value, &cpus)) {
		cpuset_format(&cpus, &list);
		value = buf_str(&list);
	}
	if (value && knob_id_of(knob) == KNOB_PROCESS_CGROUP && str_after(value, CGROUP_TOP))
		value = str_equal(value, CGROUP_TOP) ? "/" : value + strlen(CGROUP_TOP);
	STR_COPY(label.text, !value ? "unknown" : *value ? value : "none");
	return label;
}

/* Changes of one knob and one state. */
struct row {
	const struct tune_change *first;
	size_t count;
	bool old_values_differ, new_values_differ;
};

static void write_cells(struct page *page, enum page_style style, const char *const cells[5])
{
	static const int widths[] = { KNOB_WIDTH, TARGET_WIDTH, VALUE_WIDTH, VALUE_WIDTH };
	AUTO_BUF struct buf line = { 0 };

	buf_puts(&line, "  ");
	for (size_t i = 0; i < ARRAY_SIZE(widths); i++) {
		int whole = text_width(cells[i], strlen(cells[i]));

		text_add_cell(&line, cells[i], page->shows_all ? MAX(widths[i], whole) : widths[i]);
		buf_puts(&line, " ");
	}
	buf_puts(&line, cells[4]);
	while (line.length && line.data[line.length - 1] == ' ')
		buf_cut(&line, line.length - 1);
	page_row(page, style, "", 0, "%s", buf_str(&line));
}

static void write_row(struct page *page, const struct row *row, bool shows_state)
{
	const struct tune_change *change = row->first;
	const struct knob *knob = change->knob;
	const char *noun = knob_target_noun(knob);
	struct page_label old_value = label_value(knob, change->action.old_value);
	struct page_label new_value = label_value(knob, change->action.new_value);
	bool is_bad = change->state == TUNE_FAILED || change->state == TUNE_DRIFTED;
	char target[160] = "";

	if (row->count > 1)
		STR_FORMAT(target, "%zu %s%s", row->count, noun,
			   str_equal(noun, "process") ? "es" : "s");
	else if (page->shows_all && change->name[0])
		STR_FORMAT(target, "%s %s (%s)", noun, change->action.target, change->name);
	else if (*noun)
		STR_FORMAT(target, "%s %s", noun, change->action.target);
	write_cells(page, is_bad ? STYLE_WARNING : STYLE_PLAIN,
		    (const char *const[]){ knob->name, target,
					   row->old_values_differ ? "various" : old_value.text,
					   row->new_values_differ ? "various" : new_value.text,
					   shows_state ? tune_state_names[change->state] : "" });
}

static void add_to_row(struct row *row, const struct tune_change *change)
{
	row->first = row->first ?: change;
	row->count++;

	const struct result_action *first = &row->first->action;
	row->old_values_differ |=
		!str_equal(first->old_value ?: "", change->action.old_value ?: "");
	row->new_values_differ |= !str_equal(first->new_value, change->action.new_value);
}

static size_t count_shown(const struct tune_changes *changes)
{
	size_t count = 0;

	FOR_EACH(change, changes->list, changes->count)
		count += tune_is_shown(change);
	return count;
}

static size_t count_in_state(const struct tune_changes *changes, enum tune_state state)
{
	size_t count = 0;

	FOR_EACH(change, changes->list, changes->count)
		count += tune_is_shown(change) && change->state == state;
	return count;
}

static void write_table(struct page *page, const struct tune_changes *changes, bool shows_state)
{
	struct row rows[KNOBS][TUNE_UNDONE + 1] = { 0 };

	if (!count_shown(changes))
		return;
	page_blank(page);
	write_cells(page, STYLE_DIM,
		    (const char *const[]){ "Knob", "Target", "Old", "New",
					   shows_state ? "State" : "" });
	FOR_EACH(change, changes->list, changes->count) {
		if (!tune_is_shown(change))
			continue;
		if (page->shows_all)
			write_row(page, &(struct row){ change, 1 }, shows_state);
		else
			add_to_row(&rows[knob_id_of(change->knob)][change->state], change);
	}
	for (enum knob_id id = 0; id < KNOBS; id++)
		FOR_EACH(row, rows[id], ARRAY_SIZE(rows[id]))
			if (row->count)
				write_row(page, row, shows_state);
	page_blank(page);
}

static void write_dangers(struct page *page, const struct tune_changes *changes)
{
	const struct knob *previous = NULL;

	FOR_EACH(change, changes->list, changes->count) {
		if (change->knob != previous && change->knob->danger)
			page_paragraph(page, STYLE_WARNING, "  ", "%s: %s", change->knob->name,
				       change->knob->danger);
		previous = change->knob;
	}
}

static void add_names(struct buf *out, const char *noun, const struct tune_names *names)
{
	if (names->count)
		buf_printf(out, "%s%zu %s%s: %s", out->length ? "; " : "", names->count, noun,
			   plural(names->count), buf_str(&names->text));
}

static void write_remainder(struct page *page, const struct tune_plan *plan)
{
	AUTO_BUF struct buf stuck = { 0 }, options = { 0 };

	FOR_EACH(note, plan->notes, plan->note_count)
		page_paragraph(page, STYLE_PLAIN, "  Note: ", "%s", note->text);
	if (plan->bound_threads)
		buf_printf(&stuck, "%zu per-CPU kernel thread%s", plan->bound_threads,
			   plural(plan->bound_threads));
	add_names(&stuck, "managed IRQ", &plan->stuck_irqs);
	add_names(&stuck, "confined thread", &plan->stuck_threads);
	page_paragraph_of(page, STYLE_PLAIN, "  Cannot move: ", &stuck);
	FOR_EACH(option, plan->boot_options.list, plan->boot_options.count) {
		buf_printf(&options, "%s%s%s", options.length ? " " : "", option->action.target,
			   *option->action.new_value ? "=" : "");
		page_add_cut(&options, option->action.new_value, page->shows_all ? INT16_MAX : 40);
	}
	if (options.length)
		buf_puts(&options, " (see quietcore tune export cmdline)");
	page_paragraph_of(page, STYLE_PLAIN, "  Needs a reboot: ", &options);
}

static void write_other_knobs(struct page *page, const struct tune_choice *choice)
{
	page_heading(page, "Knobs that are used only with --with");
	for (enum knob_id id = 0; id < KNOBS; id++)
		if (knob_get(id)->use == KNOB_TUNED_BY_NAME && !choice->with[id])
			page_paragraph(page, STYLE_PLAIN, "  ", "%s%s%s", knob_get(id)->name,
				       knob_get(id)->danger ? ": " : "",
				       knob_get(id)->danger ?: "");
	FOR_EACH(extra, tune_boot_extras, TUNE_BOOT_EXTRAS)
		if (!choice->extras[extra - tune_boot_extras])
			page_paragraph(page, STYLE_PLAIN, "  ", "%s (a boot option): %s",
				       extra->name, extra->danger);
}

void tune_write_plan(struct page *page, const struct tune_plan *plan,
		     const struct tune_request *request)
{
	page_paragraph(page, STYLE_BOLD, "",
		       count_shown(&plan->changes)
			       ? "Plan for %s. Other work goes to %s."
			       : "There is nothing to change for %s. Other work is on %s.",
		       cpuset_label(&plan->quiet).text, cpuset_label(&plan->housekeeping).text);
	write_table(page, &plan->changes, false);
	write_dangers(page, &plan->changes);
	write_remainder(page, plan);
	if (page->shows_all)
		write_other_knobs(page, &request->choice);
	if (plan->refusal.text[0])
		page_paragraph(page, STYLE_BAD, "", "This plan cannot be applied: %s.",
			       plan->refusal.text);
}

static void write_pending(struct page *page, const struct tune_changes *changes)
{
	if (count_in_state(changes, TUNE_PENDING))
		page_paragraph(page, STYLE_PLAIN, "  Pending: ",
			       "The kernel moves an IRQ only at its next interrupt.");
}

void tune_write_applied(struct page *page, const struct tune_plan *plan,
			const struct tune_journal *journal)
{
	page_paragraph(page, STYLE_BOLD, "",
		       count_shown(&plan->changes)
			       ? "Other work has been moved from %s to %s."
			       : "There was nothing to change for %s. Other work is on %s.",
		       cpuset_label(&plan->quiet).text, cpuset_label(&plan->housekeeping).text);
	write_table(page, &plan->changes, true);
	write_dangers(page, &plan->changes);
	write_pending(page, &plan->changes);
	write_remainder(page, plan);
	if (tune_journal_exists(journal))
		page_paragraph(page, STYLE_PLAIN, "",
			       "Start a program there with 'quietcore tune run -- COMMAND'. The "
			       "changes last until 'quietcore tune undo', or the next boot.");
}

static void write_exception(struct page *page, const struct tune_change *change)
{
	struct tune_label label = tune_change_label(change);

	if (change->state == TUNE_FAILED)
		page_paragraph(page, STYLE_BAD, "  Failed: ", "%s: %s.", label.text,
			       change->reason ?: "out of memory");
	else if (change->reason)
		page_paragraph(page, STYLE_WARNING, "  Drift: ", "%s stays, as %s.", label.text,
			       change->reason);
	else
		page_paragraph(page, STYLE_WARNING,
			       "  Drift: ", "%s is now %s, where tune had set %s.", label.text,
			       label_value(change->knob, change->found).text,
			       label_value(change->knob, change->action.new_value).text);
}

void tune_write_exceptions(struct page *page, const struct tune_changes *changes)
{
	size_t count = 0, limit = page_limit(page, EXCEPTIONS_SHOWN);

	FOR_EACH(change, changes->list, changes->count)
		if (tune_is_shown(change) &&
		    (change->state == TUNE_FAILED || change->state == TUNE_DRIFTED) &&
		    count++ < limit)
			write_exception(page, change);
	if (count > limit)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(count - limit, "change").text);
}

void tune_write_status(struct page *page, const struct tune_journal *journal)
{
	const struct tune_changes *changes = &journal->changes;
	size_t drifted = count_in_state(changes, TUNE_DRIFTED);
	struct cpuset_label cpus = cpuset_label(&journal->cpus);

	if (cpuset_is_empty(&journal->cpus))
		page_paragraph(page, STYLE_BOLD, "",
			       "quietcore tune has changed nothing since the boot.");
	else if (journal->is_undoing || journal->is_trial || count_in_state(changes, TUNE_PLANNED))
		page_paragraph(page, STYLE_WARNING, "",
			       "%s on %s has not finished. Unless it is still running, run "
			       "'quietcore tune undo'.",
			       journal->is_undoing ? "An undo"
			       : journal->is_trial ? "A trial"
						   : "An apply",
			       cpus.text);
	else if (drifted)
		page_paragraph(
			page, STYLE_WARNING, "",
			"The tuning of %s has drifted: someone else has changed %zu value%s.",
			cpus.text, drifted, plural(drifted));
	else
		page_paragraph(page, STYLE_BOLD, "", "The tuning of %s is in force.", cpus.text);
	write_table(page, changes, true);
	write_pending(page, changes);
	tune_write_exceptions(page, changes);
	if (drifted)
		page_paragraph(
			page, STYLE_PLAIN, "",
			"'quietcore tune undo' leaves such a value alone. To keep other work off "
			"the quiet CPUs again, repeat 'quietcore tune apply'.");
}

void tune_write_undone(struct page *page, const struct tune_changes *changes)
{
	size_t undone = count_in_state(changes, TUNE_UNDONE);
	size_t drifted = count_in_state(changes, TUNE_DRIFTED);

	if (!changes->count)
		page_paragraph(page, STYLE_BOLD, "", "There is nothing to undo.");
	else if (drifted)
		page_paragraph(
			page, STYLE_BOLD, "",
			"Undone: %zu change%s. Left alone, as someone else has changed %s: %zu.",
			undone, plural(undone), drifted == 1 ? "it" : "them", drifted);
	else
		page_paragraph(page, STYLE_BOLD, "", "Undone: %zu change%s.", undone,
			       plural(undone));
	write_table(page, changes, true);
	tune_write_exceptions(page, changes);
}

void tune_write_export_files(struct buf *out, const struct tune_export *export)
{
	FOR_EACH(file, export->files, export->file_count) {
		if (export->file_count > 1)
			buf_printf(out, "%s# ==> /%s <==\n", file == export->files ? "" : "\n",
				   file->path);
		buf_puts(out, buf_str(&file->text));
	}
}

/* A command is not wrapped, so that it can be pasted. */
static void write_lines(struct page *page, const char *heading, const struct buf *lines)
{
	if (lines->length)
		page_heading(page, "%s", heading);
	for (const char *line = buf_str(lines); *line; line = strchr(line, '\n') + 1) {
		int length = (int)strcspn(line, "\n");

		if (*line == ' ')
			buf_printf(&page->text, "   %.*s\n", length, line);
		else
			page_paragraph(page, STYLE_PLAIN, "  ", "%.*s", length, line);
	}
}

void tune_write_export_guide(struct page *page, const struct tune_export *export,
			     const char *folder)
{
	if (folder) {
		page_paragraph(page, STYLE_BOLD, "", "Saved in %s:", folder);
		FOR_EACH(file, export->files, export->file_count)
			page_paragraph(page, STYLE_PLAIN, "  ", "%s", file->path);
	}
	write_lines(page, "To install", &export->install);
	write_lines(page, "To remove", &export->remove);
	write_lines(page, "Notes", &export->notes);
}
