/* Parses units, and converts values between their prefixes. */

#include "agent/metric/units.h"

#include <math.h>
#include <string.h>

/* A value can be converted to the last two, but they are not recognised in a unit. */
static const struct unit_prefix prefixes[] = {
	{ "", 1000, 0 },   { "K", 1000, 1 },  { "M", 1000, 2 },	 { "G", 1000, 3 },
	{ "T", 1000, 4 },  { "P", 1000, 5 },  { "E", 1000, 6 },	 { "Z", 1000, 7 },
	{ "Y", 1000, 8 },  { "Ki", 1024, 1 }, { "Mi", 1024, 2 }, { "Gi", 1024, 3 },
	{ "Ti", 1024, 4 }, { "Pi", 1024, 5 }, { "Ei", 1024, 6 }, { "Zi", 1024, 7 },
	{ "Yi", 1024, 8 }, { "m", 1000, -1 }, { "u", 1000, -2 }, { "n", 1000, -3 },
};
#define MEGA (&prefixes[2])

static const struct measure {
	const char *spellings[5]; /* the normal one first; in any letter case */
	enum {
		DIVISIBLE,
		COUNTABLE,
		BARE
	} kind;
} measures[] = {
	{ { "B", "byte", "bytes" }, COUNTABLE },
	{ { "%", "percent" }, BARE },
	{ { "s", "sec", "secs", "second", "seconds" } },
	{ { "Hz", "hertz" } },
	{ { "W", "watt", "watts" } },
	{ { "J", "joule", "joules" } },
	{ { "Flops", "flop", "F" }, COUNTABLE },
	{ { "degC", "°C" }, BARE },
	{ { "degF", "°F" }, BARE },
	{ { "RPM" } },
	{ { "cyc", "cycle", "cycles" }, COUNTABLE },
	{ { "requests", "request", "req" }, COUNTABLE },
	{ { "packets", "packet", "pkts" }, COUNTABLE },
	{ { "events", "event" }, COUNTABLE },
};

static bool starts_with_prefix(const char *text, const struct unit_prefix *prefix)
{
	const char *name = prefix->name;

	if (prefix->power <= 0 || (prefix == MEGA && *text == 'm'))
		return !*name || (*text == *name);
	return (*text & ~' ') == *name && (!name[1] || text[1] == 'i');
}

const struct unit_prefix *prefix_parse(const char *text)
{
	FOR_EACH(prefix, prefixes, ARRAY_SIZE(prefixes))
		if (strlen(text) == strlen(prefix->name) && starts_with_prefix(text, prefix))
			return prefix;
	return NULL;
}

/* The factor is `up` over `down`; both are whole, so that 1500000 kB is exactly 1.5 GB. */
static void find_factor(const struct unit_prefix *from, const struct unit_prefix *to, double *up,
			double *down)
{
	int common = from->base == to->base ? to->power : 0;
	const int steps[][2] = { { from->base, from->power - common },
				 { to->base, common - to->power } };

	*up = *down = 1;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		for (int count = abs(steps[i][1]); count; count--)
			*(steps[i][1] > 0 ? up : down) *= steps[i][0];
}

double prefix_convert(double value, const struct unit_prefix *from, const struct unit_prefix *to)
{
	double up, down;

	find_factor(from, to, &up, &down);
	return value * up / down;
}

bool prefix_convert_whole(uint64_t *value, const struct unit_prefix *from,
			  const struct unit_prefix *to, uint64_t limit)
{
	double up, down;

	find_factor(from, to, &up, &down);

	double rough = (double)*value * up / down;
	unsigned __int128 result =
		up < 0x1p64 && down < 0x1p64
			? (unsigned __int128)*value * (uint64_t)up / (uint64_t)down
			: (unsigned __int128)fmin(rough, 0x1p65);
	*value = (uint64_t)result;
	return result <= limit;
}

static const struct measure *find_measure(const char *text, size_t length)
{
	if (!length)
		return NULL;
	FOR_EACH(measure, measures, ARRAY_SIZE(measures))
		for (size_t i = 0; i < ARRAY_SIZE(measure->spellings) && measure->spellings[i];
		     i++) {
			const char *word = measure->spellings[i];

			if ((*word | ' ') == (*text | ' ') &&
			    strncasecmp(word, text, length) == 0 && !word[length])
				return measure;
		}
	return NULL;
}

bool unit_parse(const char *text, struct unit *out)
{
	const char *slash = strchrnul(text, '/');

	out->per = *slash ? find_measure(slash + 1, strlen(slash + 1)) : NULL;
	if (*slash && !out->per)
		return false;
	FOR_EACH(prefix, prefixes, ARRAY_SIZE(prefixes) - 2) {
		if (!starts_with_prefix(text, prefix))
			continue;

		const char *rest = text + strlen(prefix->name);
		out->measure = find_measure(rest, slash - rest);
		if (!out->measure || (out->measure->kind == BARE && rest > text))
			continue;
		out->prefix = prefix->power < 0 && out->measure->kind == COUNTABLE ? MEGA : prefix;
		return true;
	}
	return false;
}

bool unit_takes_prefix(const struct unit *unit)
{
	return unit->measure->kind != BARE;
}

void unit_format(const struct unit *unit, char out[UNIT_SIZE])
{
	out = stpcpy(stpcpy(out, unit->prefix->name), unit->measure->spellings[0]);
	if (unit->per)
		stpcpy(stpcpy(out, "/"), unit->per->spellings[0]);
}
