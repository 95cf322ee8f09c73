/* The pieces that several formats have. */
#include "tune/export/writer.h"

#include <assert.h>

#include "host/irqbalance.h"
#include "remedy/access.h"

struct buf *export_add_file(struct export_writer *writer, const char *path)
{
	struct tune_export *export = writer->export;

	assert(export->file_count < TUNE_EXPORT_FILE_LIMIT);
	export->files[export->file_count].path = path;
	return &export->files[export->file_count++].text;
}

void export_add_heading(const struct export_writer *writer, struct buf *out)
{
	buf_printf(out, "# Written by quietcore tune export, to keep other work off CPUs %s.\n",
		   writer->quiet);
}

void export_add_boot_option(const struct tune_change *option, struct buf *out)
{
	const struct result_action *action = &option->action;

	buf_printf(out, "%s%s%s", action->target, *action->new_value ? "=" : "", action->new_value);
}

void export_add_boot_options(const struct export_writer *writer, struct buf *out)
{
	const struct tune_changes *options = &writer->plan->boot_options;

	FOR_EACH(option, options->list, options->count) {
		buf_puts(out, option == options->list ? "" : " ");
		export_add_boot_option(option, out);
	}
}

void export_add_sysctls(const struct export_writer *writer, struct buf *out)
{
	FOR_EACH(change, writer->plan->changes.list, writer->plan->changes.count)
		if (change->knob->method == KNOB_BY_SYSCTL) {
			knob_add_sysctl_name(change->knob, out);
			buf_printf(out, "=%s\n", change->action.new_value);
		}
}

const struct tune_change *export_find(const struct export_writer *writer, enum knob_id knob)
{
	return tune_changes_find(&writer->plan->changes, knob, "");
}

bool export_add_ban(const struct export_writer *writer, struct buf *out)
{
	const struct tune_change *ban = export_find(writer, KNOB_IRQBALANCE_BAN);
	struct task_view tasks = task_view_read(writer->host->root);
	struct irqbalance daemon;
	struct cpuset banned;

	if (!ban || !knob_parse_cpus(ban->knob, ban->action.new_value, &banned))
		return false;
	if (irqbalance_read(writer->host, &tasks, &daemon) < 0)
		out->failed = true;
	access_add_ban_variable(&daemon, &banned, out);
	return true;
}

bool export_wants(const struct export_writer *writer, enum knob_id knob)
{
	return tune_choice_has(&writer->request->choice, knob);
}
