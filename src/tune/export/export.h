/* A plan in a form that lasts: files for the boot loader, tuned, systemd, OpenShift or a shell. */
#pragma once

#include "tune/export/files.h"
#include "tune/plan.h"

#define TUNE_EXPORT_FORMATS "cmdline, tuned, systemd, openshift or script"

#define AUTO_TUNE_EXPORT __attribute__((cleanup(tune_export_free)))
/* `out` starts zeroed, and belongs to the caller even after a failure. */
int tune_export_make(struct tune_export *out, const char *name, const struct host *host,
		     const struct tune_request *request, const struct tune_journal *journal,
		     struct error *err);
void tune_export_free(struct tune_export *export);
/* Writes the files below `folder`, which is made if need be. */
int tune_export_save(const struct tune_export *export, const char *folder, struct error *err);
