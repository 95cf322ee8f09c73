/* Parsing units, and converting between their prefixes. */

#include <math.h>

#include "agent/metric/units.h"
#include "unit.h"

static const char *normal(const char *text)
{
	static char out[UNIT_SIZE];
	struct unit unit;

	if (!unit_parse(text, &unit))
		return "unknown";
	unit_format(&unit, out);
	return out;
}

TEST(units_are_matched_as_whole_words)
{
	static const char *const cases[][2] = { { "kB", "KB" },
						{ "bytes/sec", "B/s" },
						{ "GBytes", "GB" },
						{ "Percent", "%" },
						{ "percent", "%" },
						{ "Watt", "W" },
						{ "mb", "MB" },
						{ "mW", "mW" },
						{ "ms", "ms" },
						{ "MiB", "MiB" },
						{ "packets/sec", "packets/s" },
						{ "events", "events" },
						{ "MFLOP/s", "MFlops/s" },
						{ "degC", "degC" },
						{ "seconds", "s" },
						{ "bit", "unknown" },
						{ "foo", "unknown" },
						{ "4K_pages/s", "unknown" },
						{ "B/bar", "unknown" },
						{ "k%", "unknown" },
						{ "us", "unknown" },
						{ "", "unknown" },
						{ "K", "unknown" },
						{ "Ki", "unknown" },
						{ "/", "unknown" } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(normal(cases[i][0]), cases[i][1]);
}

TEST(an_integer_is_scaled_exactly_or_not_at_all)
{
	uint64_t value = 1999999;

	assert_true(prefix_convert(1500000, prefix_parse("k"), prefix_parse("G")) == 1.5);
	assert_true(prefix_convert_whole(&value, prefix_parse("K"), prefix_parse("G"), INT64_MAX) &&
		    value == 1);
	value = 9007199254740993;
	assert_true(prefix_convert_whole(&value, prefix_parse("K"), prefix_parse(""), INT64_MAX) &&
		    value == 9007199254740993000);
	assert_false(
		prefix_convert_whole(&value, prefix_parse("Y"), prefix_parse("n"), UINT64_MAX));
	assert_null(prefix_parse("GB"));
}

TEST(generated_units_keep_their_quantity_and_their_normal_form)
{
	static const struct {
		const char *name;
		double factor;
	} prefixes[] = { { "", 1 },	   { "k", 1e3 },     { "M", 1e6 },     { "g", 1e9 },
			 { "P", 1e15 },	   { "E", 1e18 },    { "Y", 1e24 },    { "Ki", 0x1p10 },
			 { "Mi", 0x1p20 }, { "Ti", 0x1p40 }, { "Yi", 0x1p80 }, { "m", 1e-3 },
			 { "n", 1e-9 } };
	static const char *const measures[] = { "B",	  "bytes",  "Flops",   "hertz",	 "Watt",
						"joules", "cycles", "packets", "events", "sec" };

	for (uint64_t seed = 1, round = 0; round < 5000; round++) {
		size_t from = random_between(&seed, 0, ARRAY_SIZE(prefixes) - 3),
		       to = random_between(&seed, 0, ARRAY_SIZE(prefixes) - 1);
		uint64_t whole = random_between(&seed, 0, 1000000000);
		double expected = (double)whole * prefixes[from].factor / prefixes[to].factor;
		const struct unit_prefix *target = prefix_parse(prefixes[to].name);
		char text[UNIT_SIZE], once[UNIT_SIZE];
		struct unit unit;

		STR_FORMAT(text, "%s%s%s", prefixes[from].name,
			   measures[round % ARRAY_SIZE(measures)], round % 3 ? "" : "/second");
		assert_true(unit_parse(text, &unit));
		STR_COPY(once, normal(text));
		assert_string_equal(normal(once), once);
		assert_true(fabs(prefix_convert((double)whole, unit.prefix, target) - expected) <=
			    expected * 1e-14);
		if (prefix_convert_whole(&whole, unit.prefix, target, INT64_MAX))
			assert_true(fabs((double)whole - expected) <= 1 + expected * 1e-14);
		else
			assert_true(expected > 9e18);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(units_are_matched_as_whole_words),
		RUN(an_integer_is_scaled_exactly_or_not_at_all),
		RUN(generated_units_keep_their_quantity_and_their_normal_form)
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
