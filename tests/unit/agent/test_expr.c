/* The expression language: its values, precedence and errors. */

#include <math.h>

#include "agent/metric/expr.h"
#include "unit.h"

static struct value look_up(__attribute__((unused)) const void *map, const char *key)
{
	return value_of_text(str_equal(key, "id") ? "3" : NULL);
}

static struct value get(__attribute__((unused)) struct expr_run *run,
			const struct expr_binding *self,
			__attribute__((unused)) const struct value *arguments,
			__attribute__((unused)) size_t count)
{
	if (str_equal(self->name, "tags"))
		return (struct value){ TYPE_MAP, .lookup = look_up };
	return str_equal(self->name, "name") ? value_of_text("temp_core_12")
					     : FLOAT((double)strlen(self->name));
}

/* A number's value is the length of its name. */
static bool bind_name(__attribute__((unused)) void *context, const char *name, bool is_call,
		      struct expr_binding *out)
{
	out->get = get;
	return !is_call && str_has_word("a bb cpu-clock fp.all name tags", name);
}

static const struct expr_names names = { bind_name };

static const char *calculate(const char *text, double *out)
{
	AUTO(expr_free) struct expr *expr = NULL;
	struct error err;

	if (expr_compile(text, &names, &expr, &err) < 0)
		fail_msg("%s: %s", text, err.text);
	return expr_number(expr, NULL, out);
}

TEST(values_follow_the_rules)
{
	static const struct {
		const char *text;
		double value;
	} cases[] = {
		{ "1 + 2 * 3", 7 },
		{ "7 / 2", 3.5 },
		{ "7 % 4", 3 },
		{ "2 ** 3 ** 2", 512 },
		{ "-2 ** 2", -4 },
		{ "2 ^ -1", 0.5 },
		{ "10 - 3 - 2", 5 },
		{ "1E-3 * 0x10", 0.016 },
		{ "010", 10 },
		{ "cpu-clock-a", 8 },
		{ "bb-a", 1 },
		{ "fp.all", 6 },
		{ "9223372036854775807 + 1", 0x1p63 },
		{ "a > 0 ? a:bb", 1 },
		{ "false ? 1 : true ? 2 : 3", 2 },
		{ "bb > 0 || 1 / 0 > 1", 1 },
		{ "int(-2.7) + float('1.5') + abs(-1)", 0.5 },
		{ "len('h\u00e9') + len([1, a])", 4 },
		{ "sum([1, 2, a]) + min(4, bb) + max(a, 5)", 11 },
		{ "avg([1, 2])", 1.5 },
		{ "median([9, 1, 3])", 3 },
		{ "median([4, 1, 3, 2])", 2.5 },
		{ "[1, 2][-1]", 2 },
		{ "tags.id == 3 and tags['id'] == '3'", 1 },
		{ "tags.no == ''", 0 },
		{ "tags.no != 'x'", 1 },
		{ "tags.no ?? 4", 4 },
		{ "'id' in tags", 1 },
		{ "'no' not in tags", 1 },
		{ "name in ['x', name]", 1 },
		{ "'core' in name", 1 },
		{ "not (a == 1)", 0 },
		{ "name matches 'core_\\d+$'", 1 },
		{ "match('temp_core_%d+', name)", 1 },
		{ "'5%' matches '5%'", 1 },
		{ "name startsWith 'temp' && name endsWith '12' && !(name contains 'x')", 1 },
		{ "'a' + \"b\" == 'ab'", 1 },
		{ "'10' < '9'", 1 },
		{ "'10' < 9", 0 },
		{ "2 <= 2 && 2 >= 2 && !(2 < 2) && !(1 >= 2)", 1 },
	};

	FOR_EACH(one, cases, ARRAY_SIZE(cases)) {
		double value = NAN;
		const char *fault = calculate(one->text, &value);

		if (fault || fabs(value - one->value) > 1e-12)
			fail_msg("%s gave %g (%s)", one->text, value, fault ?: "no fault");
	}
}

TEST(a_fault_gives_no_number)
{
	static const char *const texts[] = {
		"a / 0",
		"0 / 0 * 0",
		"5 % 0",
		"1.5 % 2",
		"1e308 * 10",
		"name + 1",
		"tags.no > 1",
		"a && true",
		"[1][1]",
		"name",
		"min([])",
		"(-1) ** 0.5",
		"'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!' matches '^(a+)+$'"
	};

	FOR_EACH(text, texts, ARRAY_SIZE(texts)) {
		double value = 42;

		if (!calculate(*text, &value) || value != 42)
			fail_msg("%s gave %g", *text, value);
	}
}

static void assert_refused(const char *text, const char *words)
{
	struct expr *expr = NULL;
	struct error err = { "" };

	assert_true(expr_compile(text, &names, &expr, &err) < 0);
	assert_contains(err.text, words);
}

TEST(errors_name_the_column)
{
	assert_refused("a + cycles", "column 5: 'cycles' is not known");
	assert_refused("(a + 1", "column 7: ) was expected");
	assert_refused("a = 1", "column 3: write ==");
	assert_refused("a +", "column 4: a value");
	assert_refused("name == 'x", "column 9: this text lacks");
	assert_refused("name matches '('", "column 14: a bad regular expression");
	assert_refused("name matches name", "must be a text in quotes");
	assert_refused("int(1, 2)", "column 1: this function takes");
	assert_refused("1k", "not a number");
}

TEST(size_and_depth_have_limits)
{
	static const struct {
		const char *piece, *words;
		int count;
	} cases[] = { { "(", "nested", 30000 },
		      { "-", "nested", 30000 },
		      { "1+", "in a row", 30000 },
		      { "true?1:", "nested", 5000 },
		      { "1+", "64 KiB", 5000000 } };

	FOR_EACH(one, cases, ARRAY_SIZE(cases)) {
		AUTO_BUF struct buf text = { 0 };

		for (int i = 0; i < one->count; i++)
			buf_puts(&text, one->piece);
		buf_puts(&text, "1");
		assert_refused(text.data, one->words);
	}
}

/* Writes a sum of products with no more brackets than it needs, and returns its value. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static double generate(uint64_t *seed, int depth, struct buf *out)
{
	double sum = 0;

	for (int term = 0, terms = (int)random_between(seed, 1, 3); term < terms; term++) {
		bool subtracts = term && random_between(seed, 0, 1);
		double product = 1;

		buf_puts(out, !term ? "" : subtracts ? " - " : "+");
		for (int i = 0, factors = (int)random_between(seed, 1, 3); i < factors; i++) {
			bool divides = i && random_between(seed, 0, 1);
			double factor = (double)random_between(seed, 1, 9);

			buf_puts(out, !i ? "" : divides ? "/" : " * ");
			if (depth && !divides && random_between(seed, 0, 1)) {
				buf_puts(out, "(");
				factor = generate(seed, depth - 1, out);
				buf_puts(out, ")");
			} else {
				buf_printf(out, "%.1f", factor);
			}
			product = divides ? product / factor : product * factor;
		}
		sum = subtracts ? sum - product : sum + product;
	}
	return sum;
}

TEST(generated_arithmetic_equals_cs)
{
	for (uint64_t number = 0; number < 500; number++) {
		AUTO_BUF struct buf text = { 0 };
		uint64_t seed = number;
		double expected = generate(&seed, 3, &text), value = NAN;

		if (calculate(text.data, &value) ||
		    !(fabs(value - expected) <= 1e-9 * (1 + fabs(expected))))
			fail_msg("seed %d: %s gave %g", (int)number, text.data, value);
	}
}

TEST(any_run_of_words_compiles_or_names_a_column)
{
	static const char *const words[] = { "a",   "name", "tags", ".id",   "(",
					     ")",   "[",    "]",    ",",     "?",
					     ":",   "??",   " in ", " not ", " matches ",
					     "'x'", "1",    "-",    "+",     "%",
					     "==",  "&&",   "min",  "match", "nil" };
	int compiled = 0;

	for (uint64_t seed = 1, round = 0; round < 20000; round++) {
		AUTO_BUF struct buf text = { 0 };
		AUTO(expr_free) struct expr *expr = NULL;
		struct error err;
		double value = 0;

		for (uint64_t count = random_between(&seed, 1, 7); count; count--)
			buf_puts(&text, words[random_between(&seed, 0, ARRAY_SIZE(words) - 1)]);
		if (expr_compile(text.data, &names, &expr, &err) < 0) {
			assert_contains(err.text, "column ");
			continue;
		}
		expr_number(expr, NULL, &value);
		assert_true(isfinite(value));
		compiled++;
	}
	assert_true(compiled > 500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(values_follow_the_rules),
		RUN(a_fault_gives_no_number),
		RUN(errors_name_the_column),
		RUN(size_and_depth_have_limits),
		RUN(generated_arithmetic_equals_cs),
		RUN(any_run_of_words_compiles_or_names_a_column),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
