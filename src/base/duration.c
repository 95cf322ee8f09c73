/* Parses and formats durations, and wraps the clocks. */
#include "base/duration.h"

#include <string.h>

static const struct unit {
	const char *name;
	uint64_t ns;
} units[] = {
	{ "ns", 1 },
	{ "us", NS_PER_US },
	{ "ms", NS_PER_MS },
	{ "s", NS_PER_S },
	{ "m", 60 * NS_PER_S },
	{ "h", 3600 * NS_PER_S },
	{ "d", 86400 * NS_PER_S },
	/* Go's durations accept both the micro sign and the Greek letter mu. */
	{ "\u00b5s", NS_PER_US },
	{ "\u03bcs", NS_PER_US },
};

static uint64_t scan_unit(const char **cursor)
{
	size_t length = strcspn(*cursor, "0123456789.");

	FOR_EACH(unit, units, ARRAY_SIZE(units))
		if (strlen(unit->name) == length && strncasecmp(*cursor, unit->name, length) == 0) {
			*cursor += length;
			return unit->ns;
		}
	return 0;
}

/* Reads digits with at most one point. A long double holds any count of nanoseconds exactly. */
static bool scan_number(const char **cursor, long double *out)
{
	long double digits = 0, scale = 1;
	bool any = false, point = false;

	for (;; (*cursor)++) {
		char c = **cursor;

		if (c == '.' && !point) {
			point = true;
		} else if (c >= '0' && c <= '9') {
			digits = digits * 10 + (c - '0');
			scale *= point ? 10 : 1;
			any = true;
		} else {
			*out = digits / scale;
			return any;
		}
	}
}

int duration_parse(const char *text, uint64_t bare_unit_ns, uint64_t *out_ns, struct error *err)
{
	uint64_t previous_unit = UINT64_MAX;
	const char *at = text;
	long double total = 0;

	do {
		bool first = at == text;
		long double number;
		uint64_t unit = 0;

		if (scan_number(&at, &number))
			unit = !*at && first ? bare_unit_ns : scan_unit(&at);
		if (!unit || unit >= previous_unit)
			return error_set(err, EINVAL,
					 "'%.40s' is not a time (write it like 20us, 500ms, 1.5m, "
					 "1m30s or 2d)",
					 text);
		total += number * unit;
		previous_unit = unit;
	} while (*at);
	if (!(total <= DURATION_MAX))
		return error_set(err, ERANGE, "'%.40s' is longer than 100 years", text);
	*out_ns = (uint64_t)(total + 0.5L);
	return 0;
}

struct duration_label duration_label(uint64_t ns)
{
	const struct unit *unit = units;
	struct duration_label label;

	while (unit->ns < NS_PER_S && (double)ns / (double)unit->ns >= 999.5)
		unit++;

	double value = (double)ns / (double)unit->ns;
	int decimals = unit == units || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
	STR_FORMAT(label.text, "%.*f %s", decimals, value, unit->name);
	return label;
}

struct duration_label duration_label_exact(uint64_t ns)
{
	const struct unit *unit = units;
	struct duration_label label;

	while (unit->ns < NS_PER_S && ns >= unit[1].ns)
		unit++;
	STR_FORMAT(label.text, "%.12g %s", (double)ns / (double)unit->ns, unit->name);
	return label;
}

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

void sleep_ns(uint64_t ns)
{
	struct timespec left = timespec_of(ns);

	while (nanosleep(&left, &left) < 0 && errno == EINTR)
		continue;
}
