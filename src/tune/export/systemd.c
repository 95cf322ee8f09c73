/* Units and drop-ins for systemd. Each file is one of our own, so removing it is exact. */
#include "host/cgroup.h"
#include "remedy/access.h"
#include "tune/export/writer.h"

#define UNITS "etc/systemd/system/"
#define SCRIPT "usr/local/sbin/quietcore-tune"
#define BAN_FILE UNITS IRQBALANCE_SERVICE ".d/quietcore.env"

static struct buf *add_unit_file(struct export_writer *writer, const char *path)
{
	struct buf *out = export_add_file(writer, path);

	export_add_heading(writer, out);
	buf_puts(out, "# To remove the setting, delete this file and reboot.\n");
	return out;
}

/* It runs before other services start, since Linux 6.1 resets all pins when it makes a partition.
 */
static void add_service(struct export_writer *writer)
{
	struct buf *out = add_unit_file(writer, UNITS "quietcore-tune.service");

	buf_puts(out, "[Unit]\nDescription=Keep IRQs and kernel work off the quiet CPUs\n"
		      "DefaultDependencies=no\nAfter=sysinit.target\nBefore=basic.target\n");
	if (export_wants(writer, KNOB_PARTITION))
		buf_puts(out, "Wants=" CGROUP_QUIET_SLICE "\nAfter=" CGROUP_QUIET_SLICE "\n");
	buf_puts(out, "\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/" SCRIPT "\n"
		      "\n[Install]\nWantedBy=basic.target\n");
	export_add_script(writer, true, export_add_file(writer, SCRIPT));
	writer->export->files[writer->export->file_count - 1].is_program = true;
}

void export_systemd(struct export_writer *writer)
{
	AUTO_BUF struct buf sysctls = { 0 }, ban = { 0 };
	struct tune_export *export = writer->export;

	if (export_wants(writer, KNOB_THREAD_AFFINITY))
		buf_printf(add_unit_file(writer, "etc/systemd/system.conf.d/50-quietcore.conf"),
			   "[Manager]\nCPUAffinity=%s\n", writer->housekeeping);
	if (export_wants(writer, KNOB_PARTITION))
		access_add_slice_unit(writer->quiet,
				      add_unit_file(writer, UNITS CGROUP_QUIET_SLICE));
	add_service(writer);
	export_add_sysctls(writer, &sysctls);
	if (sysctls.length)
		buf_puts(add_unit_file(writer, "etc/sysctl.d/90-quietcore.conf"), sysctls.data);
	if (export_add_ban(writer, &ban)) {
		buf_puts(add_unit_file(writer, UNITS IRQBALANCE_SERVICE ".d/50-quietcore.conf"),
			 "[Service]\nEnvironmentFile=-/" BAN_FILE "\n");
		buf_printf(add_unit_file(writer, BAN_FILE), "%s\n", buf_str(&ban));
	}

	buf_puts(&export->install,
		 "Copy each file to its path below /. Then run this, and reboot:\n"
		 " systemctl enable quietcore-tune.service\n"
		 "In your workload's unit, set CPUAffinity= to its CPUs");
	buf_puts(&export->install, export_wants(writer, KNOB_PARTITION)
					   ? ", and Slice=" CGROUP_QUIET_SLICE ".\n"
					   : ".\n");
	buf_puts(&export->remove,
		 "Run these, and reboot:\n systemctl disable quietcore-tune.service\n");
	FOR_EACH(file, export->files, export->file_count)
		buf_printf(&export->remove, " rm /%s\n", file->path);
	buf_puts(&export->notes, "The boot options are in the format cmdline.\n");
}
