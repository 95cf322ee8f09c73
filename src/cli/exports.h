/* The flags that draw a result, for the commands that have one. */
#pragma once

#include "cli/command.h"
#include "result/run.h"

/* The first member of those commands' options. */
struct pictures {
	const char *html, *timeline;
};

extern const struct flag picture_flags[];

/* Tries the files, and counts those that are standard output. */
int pictures_check(const struct pictures *pictures, int *printed, struct error *err);
/* `before` may be NULL. One that fails does not stop the other. */
int pictures_save(const struct pictures *pictures, const struct result *result,
		  const struct result *before, struct error *err);
