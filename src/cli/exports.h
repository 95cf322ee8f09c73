/* The flags that say how a result is shown and which files are drawn from it. */
#pragma once

#include "cli/command.h"
#include "result/compare.h"

/* This must be the first member of the options of a command that takes `export_flags`. */
struct exports {
	const char *html, *timeline, *folded; /* paths, or NULL */
	bool shows_all;
};

extern const struct cli_flag export_flags[];

/* How many of the files are "-", which takes the report's place on standard output. */
int exports_count_printed(const struct exports *exports);
/*
 * Checks that the files can be written, before any work is done. `others_printed` counts the
 * command's other files that are "-".
 */
int exports_check(const struct exports *exports, int others_printed, struct error *err);
/* It is no error if the reader of a pipe has gone away. */
int exports_save_file(const char *path, const struct buf *content, struct error *err);
/* `compare` may be NULL. If one file cannot be saved, the others are still tried. */
int exports_save(const struct exports *exports, const struct result *result,
		 const struct compare *compare, struct error *err);
