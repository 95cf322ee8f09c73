/* The table of formats, and what every export says that it leaves out. */
#include "tune/export/export.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/outfile.h"
#include "diagnose/audit/audit.h"
#include "tune/export/writer.h"

static const struct export_format {
	const char *name;
	void (*write)(struct export_writer *writer);
} formats[] = {
	{ "cmdline", export_cmdline }, { "tuned", export_tuned },
	{ "systemd", export_systemd }, { "openshift", export_openshift },
	{ "script", export_script },
};

/* Whether a planned boot option mends that check of the audit. */
static bool is_mended_by_boot(const struct tune_plan *plan, const char *check)
{
	static const struct {
		const char *option, *flag, *checks;
	} cures[] = {
		{ "isolcpus", "domain,", "isolcpus cpuset" },
		{ "isolcpus", "managed_irq,", "managed-irq" },
		{ "isolcpus", "nohz,", "nohz-full rcu-nocbs skew-tick" },
		{ "nohz_full", "", "nohz-full rcu-nocbs skew-tick" },
		{ "rcu_nocbs", "", "rcu-nocbs" },
	};

	FOR_EACH(cure, cures, ARRAY_SIZE(cures))
		FOR_EACH(option, plan->boot_options.list, plan->boot_options.count)
			if (str_equal(option->action.target, cure->option) &&
			    strstr(option->action.new_value, cure->flag) &&
			    str_has_word(cure->checks, check))
				return true;
	return false;
}

static bool is_mended(const struct export_writer *writer, const char *check)
{
	if (str_equal(check, "isolcpus") && writer->request->balances)
		return false;
	return tune_choice_mends(&writer->request->choice, check) ||
	       is_mended_by_boot(writer->plan, check);
}

/* A check that passes only through `tune apply` fails again after the next boot. */
static bool is_mended_for_now(const struct tune_journal *journal, const char *check)
{
	FOR_EACH(change, journal->changes.list, journal->changes.count)
		if (str_has_word(change->knob->checks ?: "", check))
			return true;
	return false;
}

static int add_left_out(struct export_writer *writer, const struct tune_journal *journal)
{
	struct task_view tasks = task_view_read(writer->host->root);
	AUTO_AUDIT struct audit audit = { writer->plan->quiet };
	AUTO_BUF struct buf names = { 0 }, flags = { 0 };
	struct buf *notes = &writer->export->notes;
	int rc = audit_run(&audit, writer->host, &tasks, CPU_CHOICE_PICKED);

	FOR_EACH(check, audit.checks, audit.check_count)
		if ((check->outcome != OUTCOME_GOOD || is_mended_for_now(journal, check->id)) &&
		    !is_mended(writer, check->id)) {
			buf_printf(&names, "%s%s", names.length ? ", " : "", check->id);
			buf_printf(&flags, " --accept %s", check->id);
		}
	if (names.length)
		buf_printf(notes, "The exports leave out what these checks ask for: %s.\n",
			   names.data);
	buf_printf(notes,
		   "Once the boot options and the other settings are in force, this command "
		   "passes:\n quietcore check -c %s --strict%s\n",
		   writer->quiet, buf_str(&flags));
	return rc;
}

int tune_export_make(struct tune_export *out, const char *name, const struct host *host,
		     const struct tune_request *request, const struct tune_journal *journal,
		     struct error *err)
{
	AUTO_BUF struct buf quiet = { 0 }, housekeeping = { 0 };
	AUTO_TUNE_PLAN struct tune_plan plan = { 0 };
	const struct export_format *format = NULL;

	FOR_EACH(known, formats, ARRAY_SIZE(formats))
		if (str_equal(known->name, name))
			format = known;
	if (!format)
		return error_set(err, EINVAL,
				 "the format must be " TUNE_EXPORT_FORMATS ", not '%.40s'", name);

	int rc = tune_plan_make(&plan, host, request, journal, TUNE_FOR_EXPORT, err);
	if (rc < 0)
		return rc;
	cpuset_format(&plan.quiet, &quiet);
	cpuset_format(&plan.housekeeping, &housekeeping);

	struct export_writer writer = {
		out, host, request, &plan, buf_str(&quiet), buf_str(&housekeeping)
	};
	format->write(&writer);
	if (plan.refusal.text[0])
		buf_printf(&out->notes, "The export may be incomplete, because %s.\n",
			   plan.refusal.text);
	FOR_EACH(note, plan.notes, plan.note_count)
		buf_printf(&out->notes, "%s\n", note->text);
	FOR_EACH(change, plan.changes.list, plan.changes.count)
		if (change->knob->use == KNOB_TUNED_BY_NAME && change->knob->danger &&
		    (change == plan.changes.list || change[-1].knob != change->knob))
			buf_printf(&out->notes, "%s: %s\n", change->knob->name,
				   change->knob->danger);
	if (add_left_out(&writer, journal) < 0 || memory_take_error() < 0)
		return error_no_memory(err);
	return 0;
}

void tune_export_free(struct tune_export *export)
{
	FOR_EACH(file, export->files, export->file_count)
		buf_free(&file->text);
	buf_free(&export->install);
	buf_free(&export->remove);
	buf_free(&export->notes);
}

int tune_export_save(const struct tune_export *export, const char *folder, struct error *err)
{
	FOR_EACH(file, export->files, export->file_count) {
		AUTO_BUF struct buf path = { 0 };

		buf_printf(&path, "%s/%s", folder, file->path);
		if (path.failed)
			return error_no_memory(err);

		char *slash = strrchr(path.data, '/');
		*slash = '\0';

		int rc = outfile_make_directory(path.data, 0777, err);
		*slash = '/';
		if (rc == 0)
			rc = outfile_save(path.data, &file->text, err);
		if (rc < 0)
			return rc;
		if (file->is_program && chmod(path.data, 0755) < 0)
			return error_system(err, errno, "cannot make %s executable", path.data);
	}
	return 0;
}
