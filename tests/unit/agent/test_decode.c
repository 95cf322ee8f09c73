/* Reading line protocol, alone and in a round trip with the writer. */

#include <math.h>

#include "agent/metric/decode.h"
#include "unit.h"

static struct message message, again;

/* Decodes `text`, and encodes what is good. */
static const char *echo(const char *text, int64_t precision_ns, struct metric_decoder *decoder)
{
	static char out[1024];
	AUTO_BUF struct buf in = { 0 }, lines = { 0 };

	buf_puts(&in, text);
	*decoder = (struct metric_decoder){ in.data, in.data + in.length, precision_ns, 42, 100 };
	while (line_decode(decoder, &message))
		line_encode(&lines, &message, &(struct metric_line_format){ 1 });
	STR_COPY(out, buf_str(&lines));
	return out;
}

TEST(a_bad_line_costs_only_itself)
{
	static const char too_long[] =
		"b v=\"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
		"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\"";
	static const char *const bad[] = { "b value=",
					   "b",
					   "b,t value=1",
					   "b,t= v=1",
					   "b v=1x",
					   "b v=\"open 1",
					   "b v=1 1.5",
					   "b v=1 2 3",
					   "b v=9223372036854775808i",
					   "b v=-1u",
					   "b v=1e999",
					   "b v=NaN",
					   "b\xff v=1",
					   "b\x01 v=1",
					   "b v=1,",
					   "b v=truth",
					   "b v=1 99999999999999999999",
					   ",t=1 v=1",
					   too_long };
	struct metric_decoder decoder;
	char text[256];

	FOR_EACH(line, bad, ARRAY_SIZE(bad)) {
		STR_FORMAT(text, "a s=\"two\nlines\" 1\r\n\n# note\n%s\r\nc s=\"x\"", *line);
		assert_string_equal(echo(text, 1, &decoder),
				    "a s=\"two\nlines\" 1\nc s=\"x\" 42\n");
		assert_int_equal(decoder.bad_count, 1);
		assert_int_equal(decoder.first_bad_line, 5);
	}
}

TEST(a_times_precision_is_given_or_inferred)
{
	struct metric_decoder decoder;

	assert_string_equal(echo("a v=1 1700000000\na v=1 1700000000001\na v=1 1700000000000002\na "
				 "v=1 1700000000000000003",
				 0, &decoder),
			    "a v=1 1700000000000000000\na v=1 1700000000001000000\na v=1 "
			    "1700000000000002000\na v=1 1700000000000000003\n");
	assert_string_equal(echo("a v=1 5\na v=1 1700000000000", NS_PER_S, &decoder),
			    "a v=1 5000000000\n");
}

TEST(generated_decimals_are_read_as_by_strtod)
{
	for (uint64_t seed = 1, round = 0; round < 200000; round++) {
		char line[64] = "a v=", *at = line + 4;
		uint64_t count = random_between(&seed, 1, 21),
			 point = random_between(&seed, 0, count);

		for (uint64_t i = 0; i < count; i++) {
			*at = '.';
			at += i == point;
			*at++ = (char)('0' + random_between(&seed, 0, 9));
		}

		double expected = strtod(line + 4, NULL);
		assert_true(line_decode(&(struct metric_decoder){ line, at, 1 }, &message));
		if (message.fields->real != expected)
			fail_msg("%s was read as %.17g", line + 4, message.fields->real);
	}
}

static const char *random_text(uint64_t *seed, bool is_string)
{
	static const char *const pieces[] = { "a",   "Z9",  " ",     ",", "=", "\"", "\\x", "\\ ",
					      "\\,", "\\=", "\\\\n", "é", "#", "\n", "\t",  "\\" };
	char text[64] = "k", *end = text + !is_string;

	for (uint64_t count = random_between(seed, 0, 6); count; count--)
		end = stpcpy(
			end,
			pieces[random_between(seed, 0, ARRAY_SIZE(pieces) - (is_string ? 1 : 4))]);
	*end = '\0';
	return message_keep(&message, text);
}

static void make_message(uint64_t *seed)
{
	message_start(&message, "", (int64_t)random_between(seed, 0, UINT64_MAX - 1));
	message.name = random_text(seed, false);
	for (uint64_t count = random_between(seed, 0, 5); count; count--) {
		const char *key = random_text(seed, false);

		message_set_tag(&message, key, random_text(seed, false));
	}
	for (uint64_t count = random_between(seed, 1, 5); count; count--) {
		struct message_field field = { random_text(seed, false) };

		field.type = random_between(seed, FIELD_FLOAT, FIELD_STRING);
		field.natural = random_between(seed, 0, UINT64_MAX - 1);
		if (field.type == FIELD_FLOAT && (!isfinite(field.real) || field.natural % 2))
			field.real = (double)(field.integer >> field.natural % 64) / 1000;
		if (field.type == FIELD_BOOL)
			field.natural %= 2;
		if (field.type == FIELD_STRING)
			field.text = random_text(seed, true);
		message_set_field(&message, field);
	}
}

TEST(encoding_and_then_decoding_changes_nothing)
{
	for (uint64_t seed = 1, round = 0; round < 20000; round++) {
		AUTO_BUF struct buf line = { 0 };

		make_message(&seed);
		assert_null(line_encode(&line, &message, &(struct metric_line_format){ 1 }));
		assert_ptr_equal(line_skip(line.data, line.data + line.length + 1),
				 line.data + line.length);

		struct metric_decoder decoder = { line.data, line.data + line.length, 1 };
		assert_true(line_decode(&decoder, &again));
		assert_string_equal(again.name, message.name);
		assert_int_equal(again.time_ns, message.time_ns);
		assert_int_equal(again.tags.count, message.tags.count);
		assert_int_equal(again.field_count, message.field_count);
		FOR_EACH(tag, message.tags.items, message.tags.count)
			assert_string_equal(pairs_get(&again.tags, tag->key) ?: "", tag->value);
		for (size_t i = 0; i < message.field_count; i++) {
			assert_string_equal(again.fields[i].key, message.fields[i].key);
			assert_int_equal(again.fields[i].type, message.fields[i].type);
			assert_string_equal(field_text(&again, &again.fields[i]),
					    field_text(&message, &message.fields[i]));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { RUN(a_bad_line_costs_only_itself),
					    RUN(a_times_precision_is_given_or_inferred),
					    RUN(generated_decimals_are_read_as_by_strtod),
					    RUN(encoding_and_then_decoding_changes_nothing) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
