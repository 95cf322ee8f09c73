/* What the writers of the formats share. A lack of memory is kept in the export's buffers. */
#pragma once

#include "tune/export/files.h"
#include "tune/plan.h"

struct export_writer {
	struct tune_export *export;
	const struct host *host;
	const struct tune_request *request;
	const struct tune_plan *plan;
	const char *quiet, *housekeeping; /* the plan's CPUs, as lists */
};

/* Adds a file, and returns its text. `path` must be a constant. */
struct buf *export_add_file(struct export_writer *writer, const char *path);
/* Appends the comment that says where a file comes from. */
void export_add_heading(const struct export_writer *writer, struct buf *out);
/* Appends "name=value", or the name of an option that takes no value. */
void export_add_boot_option(const struct tune_change *option, struct buf *out);
/* Appends all the boot options, with blanks between them. */
void export_add_boot_options(const struct export_writer *writer, struct buf *out);
/* Appends "name=value" for each sysctl, in lines. */
void export_add_sysctls(const struct export_writer *writer, struct buf *out);
/* The plan's change of a knob that exists once, or NULL. */
const struct tune_change *export_find(const struct export_writer *writer, enum knob_id knob);
/* Appends irqbalance's variable. False if the plan has no ban. */
bool export_add_ban(const struct export_writer *writer, struct buf *out);
bool export_wants(const struct export_writer *writer, enum knob_id knob);

/* Appends the shell script. One `for_systemd` leaves out the sysctls, and makes the partition. */
void export_add_script(const struct export_writer *writer, bool for_systemd, struct buf *out);

/* The formats: profiles.c, script.c and systemd.c. */
void export_cmdline(struct export_writer *writer);
void export_tuned(struct export_writer *writer);
void export_openshift(struct export_writer *writer);
void export_script(struct export_writer *writer);
void export_systemd(struct export_writer *writer);
