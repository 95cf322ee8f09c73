/* The output of the command `tune`, as text and as JSON. */
#pragma once

#include "tune/export/export.h"
#include "tune/plan.h"
#include "view/page.h"

void tune_write_plan(struct page *page, const struct tune_plan *plan,
		     const struct tune_request *request);
/* For a plan that tune_apply has carried out. */
void tune_write_applied(struct page *page, const struct tune_plan *plan,
			const struct tune_journal *journal);
/* For a journal that tune_status_read has judged. */
void tune_write_status(struct page *page, const struct tune_journal *journal);
void tune_write_undone(struct page *page, const struct tune_changes *changes);
/* The changes that have drifted or failed, each with its reason. */
void tune_write_exceptions(struct page *page, const struct tune_changes *changes);

/* Appends the export's files. If there are several, a comment gives the path of each. */
void tune_write_export_files(struct buf *out, const struct tune_export *export);
/* How to install and remove them. `folder` is where they have been saved, or NULL. */
void tune_write_export_guide(struct page *page, const struct tune_export *export,
			     const char *folder);

/* Whether a change is worth showing: a thread that was only watched over is not. */
bool tune_is_shown(const struct tune_change *change);
/* Appends "quietcore tune VERB" with the flags of the request. */
void tune_add_command(struct buf *out, const char *verb, const struct tune_request *request);
