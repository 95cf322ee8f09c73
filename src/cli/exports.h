/* The flags that draw a result, for the commands that have one. */
#pragma once

#include "cli/command.h"
#include "result/run.h"

/* The first member of those commands' options. */
struct exports {
	const char *html, *timeline;
};

extern const struct cli_flag export_flags[];

/* Tries the files, and counts those that are standard output. */
int exports_check(const struct exports *exports, int *printed, struct error *err);
/* `before` may be NULL. One that fails does not stop the other. */
int exports_save(const struct exports *exports, const struct result *result,
		 const struct result *before, struct error *err);
