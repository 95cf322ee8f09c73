/* Units as cc-metric-collector writes them: a prefix, a measure, and perhaps "/" and another. */
#pragma once

#include "base/util.h"

#define UNIT_SIZE 32

struct unit_prefix {
	const char *name;
	int base, power;
};

struct unit {
	const struct unit_prefix *prefix;
	const struct measure *measure, *per; /* the second may be NULL */
};

/* Parses a prefix to convert to, like "G", "Ki", "u", or "" for none. NULL if it is unknown. */
const struct unit_prefix *prefix_parse(const char *text);
/* The same quantity under another prefix. */
double prefix_convert(double value, const struct unit_prefix *from, const struct unit_prefix *to);
/* Exact, but for dropping the fraction. Returns false if the result is over `limit`. */
bool prefix_convert_whole(uint64_t *value, const struct unit_prefix *from,
			  const struct unit_prefix *to, uint64_t limit);

/* Returns false for an unknown unit. */
bool unit_parse(const char *text, struct unit *out);
/* Percent and degrees take no prefix. */
bool unit_takes_prefix(const struct unit *unit);
void unit_format(const struct unit *unit, char out[UNIT_SIZE]);
