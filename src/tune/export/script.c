/* The shell script, which needs only a POSIX shell, awk and taskset. */
#include "base/text.h"
#include "host/cgroup.h"
#include "tune/export/writer.h"

static const char undo_part[] =
	"saved=/run/quietcore-tune.saved\n"
	"status=0\n"
	"\n"
	"if [ \"${1-}\" = undo ]; then\n"
	"\t[ -e $saved ] || exit 0\n"
	"\ttac $saved | while read -r kind target old new; do\n"
	"\t\tif [ \"$kind\" = file ]; then\n"
	"\t\t\t[ ! -e \"$target\" ] || echo \"$old\" >\"$target\"\n"
	"\t\telif grep -qsx \"Cpus_allowed_list:.$new\" \"/proc/$target/status\"; then\n"
	"\t\t\ttaskset -pc \"$old\" \"$target\" >/dev/null\n"
	"\t\tfi\n"
	"\tdone\n"
	"\texec rm $saved\n"
	"fi\n"
	"\n"
	"# set_file PATH VALUE: remember the file's value, and write the new one.\n"
	"set_file() {\n"
	"\t[ -e \"$1\" ] || return 0\n"
	"\tshown=$1\n"
	"\t[ ! -e \"$1_requested\" ] || shown=$1_requested\n"
	"\told=$(sed 's/.*\\[\\(.*\\)\\].*/\\1/' \"$shown\") && echo \"$2\" >\"$1\" &&\n"
	"\t\tprintf 'file %s %s\\n' \"$1\" \"$old\" >>$saved\n"
	"}\n";

static const char narrow_part[] =
	"\n"
	"# narrow FALLBACK: read lines of \"NAME CPUS\". For each that has a quiet CPU, print it "
	"with\n"
	"# the other CPUs among them, or with FALLBACK if there are none.\n"
	"narrow() {\n"
	"\tawk -v quiet=\"$quiet\" -v others=\"$others\" -v fallback=\"$1\" '\n"
	"\tfunction expand(list, set,    items, ends, i, n, cpu) {\n"
	"\t\tsplit(\"\", set)\n"
	"\t\tfor (i = split(list, items, \",\"); i > 0; i--) {\n"
	"\t\t\tn = split(items[i], ends, \"-\")\n"
	"\t\t\tfor (cpu = ends[1] + 0; cpu <= ends[n] + 0; cpu++) set[cpu]\n"
	"\t\t\tif (cpu > limit) limit = cpu\n"
	"\t\t}\n"
	"\t}\n"
	"\tfunction is_kept(cpu) { return (cpu in has) && (cpu in is_other) }\n"
	"\tBEGIN { expand(quiet, is_quiet); expand(others, is_other) }\n"
	"\t{\n"
	"\t\texpand($2, has); list = \"\"; disturbs = 0\n"
	"\t\tfor (cpu = 0; cpu < limit; cpu++) {\n"
	"\t\t\tif ((cpu in has) && (cpu in is_quiet)) disturbs = 1\n"
	"\t\t\tif (!is_kept(cpu)) continue\n"
	"\t\t\tif (!is_kept(cpu - 1)) list = list (list == \"\" ? \"\" : \",\") cpu\n"
	"\t\t\telse if (!is_kept(cpu + 1)) list = list \"-\" cpu\n"
	"\t\t}\n"
	"\t\tif (list == \"\") list = fallback\n"
	"\t\tif (disturbs && list != \"\") print $1, $2, list\n"
	"\t}'\n"
	"}\n";

static const char threads_part[] =
	"\n"
	"# Threads that are pinned to the quiet CPUs stay. The kernel refuses to move some of its "
	"own.\n"
	"printf '%s\\n' /proc/[0-9]*/task/*/status | xargs grep -Hs ^Cpus_allowed_list: |\n"
	"\tsed 's|.*/task/\\([0-9]*\\)/.*:|\\1|' | narrow '' |\n"
	"\twhile read -r thread old new; do\n"
	"\t\ttaskset -pc \"$new\" \"$thread\" >/dev/null 2>&1 &&\n"
	"\t\t\techo \"thread $thread $old $new\" >>$saved\n"
	"\tdone\n";

static const char irqs_part[] =
	"\n"
	"# The kernel refuses to move the IRQs that it manages.\n"
	"sed -n 's|^ *\\([0-9]*\\):.*|/proc/irq/\\1/smp_affinity_list|p' /proc/interrupts |\n"
	"\txargs grep -Hs . | tr : ' ' | narrow \"$others\" |\n"
	"\twhile read -r file _ new; do\n"
	"\t\tset_file \"$file\" \"$new\" 2>/dev/null\n"
	"\tdone\n";

static void add_partition(const struct export_writer *writer, struct buf *out)
{
	const char *type = writer->request->balances ? "root" : "isolated";

	buf_printf(
		out,
		"\n# A partition is not needed with isolcpus=, and newer kernels then refuse it.\n"
		"partition=%s\n"
		"if [ -e $partition ] && ! grep -q . " KNOB_CPU_FOLDER "/isolated; then\n"
		"\tmkdir -p " CGROUP_QUIET_PROCESSES "\n"
		"\tset_file $partition %s\n"
		"\tgrep -qx %s $partition || { cat $partition >&2; status=1; }\n"
		"fi\n",
		knob_get(KNOB_PARTITION)->path, type, type);
}

void export_add_script(const struct export_writer *writer, bool for_systemd, struct buf *out)
{
	bool moves_threads = export_wants(writer, KNOB_THREAD_AFFINITY);
	bool moves_irqs = export_wants(writer, KNOB_IRQ_AFFINITY);
	AUTO_BUF struct buf path = { 0 }, avoided = { 0 };

	buf_puts(out, "#!/bin/sh\n");
	export_add_heading(writer, out);
	buf_puts(out, "# Run it as root. With the argument undo, it puts the old values back.\n");
	buf_puts(out, undo_part);
	if (moves_threads || moves_irqs) {
		cpuset_format(&writer->plan->avoided, &avoided);
		buf_printf(out, "\nquiet=%s\nothers=%s\n", buf_str(&avoided), writer->housekeeping);
		buf_puts(out, narrow_part);
	}
	if (for_systemd && export_wants(writer, KNOB_PARTITION))
		add_partition(writer, out);
	buf_puts(out, moves_threads ? threads_part : "");
	buf_puts(out, moves_irqs ? irqs_part : "");
	buf_puts(out, "\n");
	FOR_EACH(change, writer->plan->changes.list, writer->plan->changes.count) {
		if (!change->knob->path || (for_systemd && change->knob->method == KNOB_BY_SYSCTL))
			continue;
		buf_clear(&path);
		knob_add_path(change->knob, change->action.target, &path);
		buf_puts(out, "set_file ");
		text_add_shell_word(out, buf_str(&path));
		buf_puts(out, " ");
		text_add_shell_word(out, change->action.new_value);
		buf_puts(out, " || status=1\n");
	}
	buf_puts(out, "exit $status\n");
}

void export_script(struct export_writer *writer)
{
	struct tune_export *export = writer->export;
	AUTO_BUF struct buf ban = { 0 };

	export_add_script(writer, false, export_add_file(writer, "quietcore-tune"));
	export->files->is_program = true;
	buf_puts(&export->install, "Run it as root, early in each boot:\n sh quietcore-tune\n");
	buf_puts(&export->remove, "Reboot without it, or run this. Programs that have started "
				  "since keep their narrow "
				  "affinity until they are restarted.\n sh quietcore-tune undo\n");
	buf_puts(&export->notes,
		 "The script makes no partition, and leaves pinned threads where they "
		 "are. The boot options are in the format cmdline.\n");
	if (export_add_ban(writer, &ban))
		buf_printf(&export->notes,
			   "If irqbalance runs, first set %s in its settings, and restart it.\n",
			   buf_str(&ban));
}
