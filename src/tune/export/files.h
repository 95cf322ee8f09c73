/* What an export consists of. */
#pragma once

#include "base/buf.h"

#define TUNE_EXPORT_FILE_LIMIT 8

struct tune_export {
	struct tune_export_file {
		const char *path; /* relative; for an installed file, to the root folder */
		bool is_program;
		struct buf text;
	} files[TUNE_EXPORT_FILE_LIMIT];
	size_t file_count;
	/* Sentences. A line that starts with a blank is a command. */
	struct buf install, remove, notes;
};
