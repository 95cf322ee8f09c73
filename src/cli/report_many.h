/* `report` on a set of results: the nodes of a fleet, or the spikes of one host. */
#pragma once

#include "cli/exports.h"

struct report_options {
	struct exports exports;
	const char *before, *json;
};

/* Each path is a file or a folder. */
int report_many(const struct report_options *options, const char *const *paths, size_t count,
		struct error *err);
