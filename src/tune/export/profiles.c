/* The formats that another program carries out: the kernel's command line, tuned and OpenShift. */
#include "host/boot_loader.h"
#include "host/cmdline.h"
#include "tune/export/writer.h"

static void explain_grubby(const struct export_writer *writer)
{
	const struct tune_changes *options = &writer->plan->boot_options;
	struct tune_export *export = writer->export;

	buf_puts(&export->install, "With grubby, as on Red Hat's systems, run this, and reboot:\n"
				   " grubby --update-kernel=ALL --args='");
	export_add_boot_options(writer, &export->install);
	buf_puts(&export->install, "'\n");
	buf_puts(&export->remove, "With grubby:\n grubby --update-kernel=ALL --remove-args='");
	FOR_EACH(option, options->list, options->count)
		buf_printf(&export->remove, "%s%s", option == options->list ? "" : " ",
			   option->action.target);
	buf_puts(&export->remove, "'\n");
}

/* The findings use the same file for each option, so either replaces the other's value. */
static void explain_update_grub(const struct export_writer *writer)
{
	const struct tune_changes *options = &writer->plan->boot_options;
	struct tune_export *export = writer->export;

	buf_puts(&export->install, "With update-grub, as on Debian, run these, and reboot:\n");
	buf_puts(&export->remove, "With update-grub:\n");
	FOR_EACH(option, options->list, options->count) {
		buf_puts(&export->install, " echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX ");
		export_add_boot_option(option, &export->install);
		buf_printf(&export->install, "\"' >" GRUB_FILE_FORMAT "\n", option->action.target);
		buf_printf(&export->remove, " rm " GRUB_FILE_FORMAT "\n", option->action.target);
	}
	buf_puts(&export->install, " update-grub\n");
	buf_puts(&export->remove, " update-grub\n");
}

/* The kernel mostly obeys the first of two values, so an old one must go. */
static void note_replaced_options(const struct export_writer *writer,
				  const struct boot_loader *loader)
{
	const struct tune_changes *options = &writer->plan->boot_options;
	struct buf *notes = &writer->export->notes;

	FOR_EACH(option, options->list, options->count) {
		const struct result_action *action = &option->action;

		if (action->old_value && *action->old_value &&
		    !str_equal(action->old_value, action->new_value))
			buf_printf(notes,
				   "The new %s= takes the place of the present %s=%s. Remove that "
				   "from the boot loader's settings, and put it back if you remove "
				   "the new one.\n",
				   action->target, action->target, action->old_value);
		else if (cmdline_has(buf_str(&loader->foreign), action->target, NULL))
			buf_printf(
				notes,
				"The boot loader's settings have %s already. Remove it there, so "
				"that it is not given twice.\n",
				action->target);
		if (boot_loader_is_overridden(loader, action->target))
			buf_printf(notes,
				   "%s overwrites GRUB_CMDLINE_LINUX, so add %s there instead.\n",
				   buf_str(&loader->last_reset), action->target);
	}
}

void export_cmdline(struct export_writer *writer)
{
	AUTO_BOOT_LOADER struct boot_loader loader = { 0 };
	struct buf *text = export_add_file(writer, "cmdline");

	export_add_boot_options(writer, text);
	buf_puts(text, "\n");
	if (boot_loader_read(writer->host, &loader) < 0)
		memory_note_error();
	if (!writer->plan->boot_options.count)
		return;
	if (loader.tool != BOOT_TOOL_UPDATE_GRUB)
		explain_grubby(writer);
	if (loader.tool != BOOT_TOOL_GRUBBY)
		explain_update_grub(writer);
	note_replaced_options(writer, &loader);
	buf_puts(
		&writer->export->notes,
		"The settings that need no reboot are in the formats systemd, tuned and script.\n");
}

static void add_section(struct buf *out, const char *name, const struct buf *lines)
{
	if (lines->length)
		buf_printf(out, "\n[%s]\n%s", name, lines->data);
}

/* tuned's plugin `scheduler` moves the threads and the IRQs, and sets the IRQs' default. */
void export_tuned(struct export_writer *writer)
{
	const struct tune_change *ban = export_find(writer, KNOB_IRQBALANCE_BAN);
	struct buf *out = export_add_file(writer, "quietcore/tuned.conf");
	AUTO_BUF struct buf files = { 0 }, sysctls = { 0 };
	struct cpuset shunned = cpuset_minus(&writer->host->online, &writer->plan->housekeeping);

	export_add_heading(writer, out);
	buf_printf(out, "[main]\nsummary=Quiet CPUs %s\n", writer->quiet);
	if (export_wants(writer, KNOB_THREAD_AFFINITY) || export_wants(writer, KNOB_IRQ_AFFINITY)) {
		buf_puts(out, "\n[scheduler]\nisolated_cores=");
		cpuset_format(&shunned, out);
		buf_puts(out, "\n");
		buf_puts(&writer->export->notes,
			 "tuned moves both threads and IRQs, and also threads that are pinned to "
			 "the "
			 "quiet CPUs, so start your workload after it. On Debian it needs the "
			 "package "
			 "linux-perf, or it moves nothing and does not say so.\n");
	}
	if (ban)
		buf_printf(out, "\n[irqbalance]\nbanned_cpus=%s\n", ban->action.new_value);
	FOR_EACH(change, writer->plan->changes.list, writer->plan->changes.count)
		if (change->knob->method == KNOB_BY_FILE &&
		    str_after(change->knob->path, "/sys/")) {
			knob_add_path(change->knob, change->action.target, &files);
			buf_printf(&files, "=%s\n", change->action.new_value);
		}
	add_section(out, "sysfs", &files);
	export_add_sysctls(writer, &sysctls);
	add_section(out, "sysctl", &sysctls);
	if (writer->plan->boot_options.count) {
		buf_puts(out, "\n[bootloader]\ncmdline_quietcore=+");
		export_add_boot_options(writer, out);
		buf_puts(out, "\n");
	}
	buf_puts(&writer->export->install,
		 "Copy the folder quietcore to /etc/tuned/, or from tuned 2.23 on to "
		 "/etc/tuned/profiles/. To keep your present profile's settings, add include=NAME "
		 "to "
		 "[main]. If you have run 'tune apply', run 'tune undo'. Then run this, and reboot "
		 "for the boot options:\n tuned-adm profile quietcore\n");
	buf_puts(&writer->export->remove, "Choose your earlier profile with tuned-adm, remove the "
					  "folder, and reboot.\n");
}

/* The operator adds the options that isolate CPUs by itself. */
static void add_extra_arguments(const struct export_writer *writer, struct buf *out)
{
	const struct tune_changes *options = &writer->plan->boot_options;
	const char *lead = "  additionalKernelArgs:\n";

	FOR_EACH(option, options->list, options->count)
		if (!str_has_word("isolcpus nohz_full rcu_nocbs irqaffinity",
				  option->action.target)) {
			buf_printf(out, "%s    - \"", lead);
			export_add_boot_option(option, out);
			buf_puts(out, "\"\n");
			lead = "";
		}
}

void export_openshift(struct export_writer *writer)
{
	struct buf *out = export_add_file(writer, "quietcore-performance-profile.yaml");
	struct cpuset isolated = cpuset_minus(&writer->host->online, &writer->plan->housekeeping);
	struct tune_export *export = writer->export;

	export_add_heading(writer, out);
	buf_puts(out, "apiVersion: performance.openshift.io/v2\nkind: PerformanceProfile\n"
		      "metadata:\n  name: quietcore\nspec:\n"
		      "  nodeSelector:\n    node-role.kubernetes.io/worker-cnf: \"\"\n"
		      "  cpu:\n    isolated: \"");
	cpuset_format(&isolated, out);
	buf_printf(out, "\"\n    reserved: \"%s\"\n    balanceIsolated: %s\n", writer->housekeeping,
		   writer->request->balances ? "true" : "false");
	buf_printf(out, "  globallyDisableIrqLoadBalancing: %s\n",
		   export_wants(writer, KNOB_IRQ_AFFINITY) ? "true" : "false");
	add_extra_arguments(writer, out);
	buf_puts(&export->install,
		 "Set nodeSelector to the role of your machine config pool, which no other profile "
		 "may use. All of its nodes must have the same CPUs, and this command reboots each "
		 "of "
		 "them:\n oc apply -f quietcore-performance-profile.yaml\n");
	buf_puts(&export->remove,
		 "This reboots the nodes again:\n oc delete performanceprofile quietcore\n");
	buf_puts(&export->notes, "The operator chooses the sysctls and the other run-time knobs "
				 "itself, so the profile "
				 "has none of ours. By default it also ends real-time throttling, "
				 "and starts stalld.\n");
}
