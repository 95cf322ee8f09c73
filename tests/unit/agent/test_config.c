/* The configuration's parser and option tables. */

#include "agent/config/document.h"
#include "agent/config/options.h"
#include "agent/schedule.h"
#include "base/notices.h"
#include "unit.h"

struct values {
	uint64_t hex, time_ns, count;
	bool flag;
	struct cpuset cpus;
};

static const struct option_row options[] = {
	{ "hex", option_hex, offsetof(struct values, hex) },
	{ "time", option_duration, offsetof(struct values, time_ns), true },
	{ "count", option_count, offsetof(struct values, count) },
	{ "flag", option_switch, offsetof(struct values, flag) },
	{ "cpus", option_cpus, offsetof(struct values, cpus) },
	{ 0 },
};

static int read_text(const char *text, size_t length, struct values *out, struct error *err)
{
	AUTO(node_free) struct config_node *root = NULL;

	int rc = document_parse("f.json", text, length, &root, err);

	if (rc < 0)
		return rc;
	return options_read(root, options, out, err);
}

static void assert_reads(const char *text, size_t length)
{
	struct values values = { 0 };
	struct error err;

	if (read_text(text, length, &values, &err) < 0)
		fail_msg("%s", err.text);
	assert_int_equal(values.hex, 0x3c);
	assert_int_equal(values.time_ns, 90 * NS_PER_S);
	assert_int_equal(values.count, 1000);
	assert_true(values.flag);
	assert_cpus(&values.cpus, "0-2");
}

TEST(files_as_people_save_them_read_the_same)
{
	static const char *const texts[] = {
		"{\"hex\":\"3c\",\"time\":\"1m30s\",\"count\":1000,\"flag\":true,\"cpus\":\"0-2\"}",
		"\xef\xbb\xbf// a\r\n{\"HEX\":0x3c, /* b */\"Time\":90,\r\n# "
		"c\r\n\"count\":\"1e3\",\"flag\":\"True\",\"cpus\":[0,\"1-2\",],}",
		"{\"hex\":\"0\",\"hex\":\" 0X3C "
		"\",\"time\":\"90000000\\u00b5s\",\"count\":1000.0,\"flag\":1,\"cpus\":\"0,1,2\","
		"\"x\":null}",
	};
	char wide[256] = "\xff\xfe";

	FOR_EACH(text, texts, ARRAY_SIZE(texts))
		assert_reads(*text, strlen(*text));
	for (size_t i = 0; texts[0][i]; i++)
		wide[2 + 2 * i] = texts[0][i];
	assert_reads(wide, 2 + 2 * strlen(texts[0]));
}

TEST(errors_name_file_line_key_and_cause_and_no_secret)
{
	static const char *const cases[][2] = {
		{ "", "f.json:1: the file is empty" },
		{ "{\n\"time\": \"soon\"}", "f.json:2: time: 'soon' is not a time" },
		{ "{}", "f.json:1: the key time is missing" },
		{ "[]", "must be an object {...}, not a list" },
		{ "{\"time\":1,\r\n\r\n\"hex\":60}",
		  "f.json:3: hex: 60 may be decimal or hexadecimal" },
		{ "{\"time\":1,\"hex\":\"10000000000000000\"}", "up to 64 bits" },
		{ "{\"time\":1,\"count\":-1}", "count: must be a whole number" },
		{ "{\"time\":1,\"flag\":2}", "flag: must be true or false" },
		{ "{\"time\":1,\"cpus\":[0,{}]}", "cpus[1]: must be a text" },
		{ "{\"a\":1\n\"b\":2}", "f.json:2: a comma or } was expected" },
		{ "{\"a\":secret}", "a text in double quotes" },
		{ "{\"a\":\"secret}", "lacks its closing quote" },
		{ "{\"a\":\"secret\\q\"}", "bad escape" },
		{ "{\"a\":\"secret\xe4\"}", "not UTF-8" },
		{ "{'a':1}", "only double quotes" },
		{ "```json\n{}\n```", "Markdown fence" },
		{ "{} /*", "comment has no end" },
		{ "{}}", "more after the end" },
		{ "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested more than 32" },
	};

	FOR_EACH(one, cases, ARRAY_SIZE(cases)) {
		struct values values;
		struct error err = { "" };

		assert_true(read_text((*one)[0], strlen((*one)[0]), &values, &err) < 0);
		assert_contains(err.text, (*one)[1]);
		assert_null(strstr(err.text, "secret"));
	}
}

TEST(a_late_tick_runs_and_a_very_late_one_is_left_out)
{
	assert_int_equal(schedule_next_tick(0, 0, 100), 1);
	assert_int_equal(schedule_next_tick(7, 749, 100), 8);
	assert_int_equal(schedule_next_tick(7, 849, 100), 8);
	assert_int_equal(schedule_next_tick(7, 851, 100), 9);
	assert_int_equal(schedule_next_tick(7, 100020, 100), 1000);
}

static void record(void *context, const char *text, bool has_cleared)
{
	buf_printf(context, "%s%s;", has_cleared ? "cleared " : "", text);
}

TEST(a_fault_is_reported_when_it_starts_and_when_it_has_cleared)
{
	AUTO_BUF struct buf reported = { 0 };
	struct notices notices = { record, &reported };

	for (int round = 0; round < 40; round++) {
		notices_report_once(&notices, "fact");
		if ((round < 20 && round % 3 == 0) || round == 39)
			notices_report(&notices, "fault\tin %d", round);
		notices_end_round(&notices);
	}
	notices_free(&notices);
	assert_string_equal(reported.data, "fact;fault in 0;cleared fault;fault in 39;");
}

TEST(a_type_is_found_misspelt_or_left_out_of_the_build)
{
	static const struct option_type_row types[] = { { "absent", NULL, "extra" },
							{ "present", "a type" } };
	struct config_spelling typo = { "presnet" };
	struct error err;

	assert_int_equal(options_match_type(types, 2, &(struct config_spelling){ "Present" }, &err),
			 1);
	assert_int_equal(options_match_type(types, 2, &typo, &err), -ENOENT);
	assert_contains(typo.hint, "did you mean present?");
	assert_int_equal(options_match_type(types, 2, &(struct config_spelling){ "absent" }, &err),
			 -ENOSYS);
	assert_contains(err.text, "-Dextra=enabled");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(a_type_is_found_misspelt_or_left_out_of_the_build),
		RUN(files_as_people_save_them_read_the_same),
		RUN(errors_name_file_line_key_and_cause_and_no_secret),
		RUN(a_late_tick_runs_and_a_very_late_one_is_left_out),
		RUN(a_fault_is_reported_when_it_starts_and_when_it_has_cleared)
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
