/* Writing numbers and lines. */

#include <math.h>

#include "agent/metric/encode.h"
#include "agent/metric/number.h"
#include "unit.h"

static void number_add_float(struct buf *out, double value)
{
	buf_end_at(out, number_put_float(buf_reserve(out, NUMBER_SIZE), value));
}

static int count_digits(const char *text)
{
	int count = 0, zeros = 0;

	for (text += strspn(text, "-0."); *text && *text != 'e'; text++)
		if (*text != '.')
			count++, zeros = *text == '0' ? zeros + 1 : 0;
	return count - zeros;
}

TEST(floats_are_laid_out_as_by_go)
{
	static const struct {
		double value;
		const char *text;
	} cases[] = { { 5, "5" },
		      { 0, "0" },
		      { -0.5, "-0.5" },
		      { 1788688, "1.788688e+06" },
		      { 1.2e-7, "1.2e-07" },
		      { 100000, "100000" },
		      { 999999.5, "999999.5" },
		      { 1e6, "1e+06" },
		      { 0.0001, "0.0001" },
		      { 0.00001, "1e-05" },
		      { 0.1 + 0.2, "0.30000000000000004" },
		      { 1e100, "1e+100" },
		      { 5e-324, "5e-324" },
		      { 1.7976931348623157e308, "1.7976931348623157e+308" } };

	FOR_EACH(one, cases, ARRAY_SIZE(cases)) {
		AUTO_BUF struct buf text = { 0 };

		number_add_float(&text, one->value);
		assert_string_equal(text.data, one->text);
	}
}

TEST(generated_floats_read_back)
{
	for (uint64_t seed = 1, round = 0; round < 20000; round++) {
		AUTO_BUF struct buf text = { 0 };
		uint64_t bits = random_between(&seed, 0, UINT64_MAX - 1);
		double value = (double)(bits >> bits % 64) / pow(10, (double)(round % 12));

		if (round % 2)
			memcpy(&value, &bits, sizeof(value));
		if (!isfinite(value))
			continue;
		number_add_float(&text, value);
		if (strtod(text.data, NULL) != value)
			fail_msg("%.17g became %s", value, text.data);

		char shorter[40];
		STR_FORMAT(shorter, "%.*e", MAX(count_digits(text.data) - 2, 0), value);
		if (count_digits(text.data) > 1 && strtod(shorter, NULL) == value)
			fail_msg("%s would do for %s", shorter, text.data);
	}
}

TEST(a_line_is_sorted_typed_and_escaped)
{
	AUTO_BUF struct buf line = { 0 };
	struct message message;

	message_start(&message, "a b,c=", 1999999999);
	message_set_tag(&message, "z", "old");
	message_set_tag(&message, "k =", "x,y\n\xff");
	message_set_tag(&message, "z", "C:\\");
	message_set_tag(&message, "empty", "");
	message_set_meta(&message, "unsent", "1");
	message_set_field(&message, VALUE_UINT(UINT64_MAX));
	message_set_field(&message, (struct message_field){ "i", FIELD_INT, .integer = INT64_MIN });
	message_set_field(&message, (struct message_field){ "s", FIELD_STRING, .text = "\"\\" });
	message_set_field(&message, (struct message_field){ "b", FIELD_BOOL, .truth = true });
	assert_null(line_encode(&line, &message, &(struct metric_line_format){ NS_PER_S }));
	assert_string_equal(
		line.data, "a\\ b\\,c=,k\\ \\==x\\,y\\x0a\\xff,z=C: b=true,i=-9223372036854775808i,"
			   "s=\"\\\"\\\\\",value=18446744073709551615u 1\n");
}

TEST(what_cannot_be_read_back_is_not_written)
{
	static char keys[PAIR_LIMIT + 1][8];
	const struct metric_line_format format = { 1 };
	AUTO_BUF struct buf line = { 0 };
	struct message message;

	message_start(&message, "a", 1);
	assert_contains(line_encode(&line, &message, &format), "no field");
	message_set_field(&message, VALUE_FLOAT(NAN));
	assert_contains(line_encode(&line, &message, &format), "finite");
	message_set_field(&message, VALUE_FLOAT(1));
	message.name = "#a";
	assert_contains(line_encode(&line, &message, &format), "name");
	message.name = "a";
	for (int i = 0; i <= PAIR_LIMIT; i++) {
		STR_FORMAT(keys[i], "%d", i);
		message_set_tag(&message, keys[i], "x");
	}
	assert_contains(line_encode(&line, &message, &format), "more than 256");
	assert_int_equal(line.length, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { RUN(floats_are_laid_out_as_by_go),
					    RUN(generated_floats_read_back),
					    RUN(a_line_is_sorted_typed_and_escaped),
					    RUN(what_cannot_be_read_back_is_not_written) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
