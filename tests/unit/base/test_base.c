#include "unit.h"

#include "base/text.h"

TEST(cpu_lists_read_back_as_written)
{
	uint64_t seed = 1;

	for (int round = 0; round < 200; round++) {
		AUTO_BUF struct buf list = { 0 };
		AUTO_BUF struct buf mask = { 0 };
		struct cpuset set = { 0 }, from_mask;

		for (int run = 0; run < round % 20; run++) {
			int first = (int)random_between(&seed, 0, round % 2 ? 70 : 8191);

			for (int n = (int)random_between(&seed, 1, 70); n--;)
				cpuset_add(&set, first + n);
		}
		cpuset_format(&set, &list);
		cpuset_format_mask(&set, &mask);

		struct cpuset from_list = cpus(buf_str(&list));
		assert_true(cpuset_parse_mask(buf_str(&mask), &from_mask));
		assert_true(cpuset_equal(&set, &from_list));
		assert_true(cpuset_equal(&set, &from_mask));
		assert_true(strlen(cpuset_label(&set).text) < 70);
	}
}

TEST(a_mask_has_the_kernels_groups)
{
	AUTO_BUF struct buf mask = { 0 };
	struct cpuset set = cpus("0,64-65");

	cpuset_format_mask(&set, &mask);
	assert_string_equal(buf_str(&mask), "3,00000000,00000001");
}

static void assert_label(const char *list, const char *expected)
{
	struct cpuset set = cpus(list);

	assert_string_equal(cpuset_label(&set).text, expected);
}

TEST(a_long_cpu_list_is_cut_after_a_whole_item)
{
	assert_label("", "no CPU");
	assert_label("7", "CPU 7");
	assert_label("0-2,5", "CPUs 0-2,5");
	assert_label("1000-1001,2000-2001,3000-3001,4000-4001,5000,700",
		     "CPUs 700,1000-1001,2000-2001,3000-3001,4000-4001,5000");
	assert_label("1000-1001,2000-2001,3000-3001,4000-4001,5000-5001,6000-6001,7000-7001,8000",
		     "15 CPUs (1000-1001,2000-2001,3000-3001,4000-4001,...)");
}

TEST(times_are_exact)
{
	static const struct {
		const char *text;
		uint64_t ns;
	} cases[] = { { "500ms", 500 * NS_PER_MS },
		      { "1.5m", 90 * NS_PER_S },
		      { "1m30s", 90 * NS_PER_S },
		      { "2D", 172800 * NS_PER_S },
		      { "7", 7 * NS_PER_S },
		      { "0.1", 100 * NS_PER_MS },
		      { ".3us", 300 },
		      { "1h0.000000001s", 3600 * NS_PER_S + 1 } };
	static const char *const bad[] = { "",	   "-1", "1e3",	 "1m30", "1s1m",
					   "1s1s", "ms", "1..2", "5 s",	 "99999999999999999999d" };
	struct error err;
	uint64_t ns;

	FOR_EACH(one, cases, ARRAY_SIZE(cases)) {
		assert_int_equal(duration_parse(one->text, NS_PER_S, &ns, &err), 0);
		assert_int_equal(ns, one->ns);
	}
	FOR_EACH(text, bad, ARRAY_SIZE(bad))
		assert_true(duration_parse(*text, NS_PER_S, &ns, &err) < 0);
}

TEST(time_labels_round_into_the_next_unit)
{
	assert_string_equal(duration_label(999).text, "999 ns");
	assert_string_equal(duration_label(9996).text, "10.0 us");
	assert_string_equal(duration_label(999600).text, "1.00 ms");
	assert_string_equal(duration_label_exact(1234500).text, "1.2345 ms");
}

TEST(names_stay_text)
{
	AUTO_BUF struct buf out = { 0 };

	text_add_printable(&out, "a\033[2J\n\xff\xc0\x80\xed\xa0\x80\xc2\x9b\xc3\xa9");
	assert_string_equal(buf_str(&out),
			    "a\\x1b[2J\\x0a\\xff\\xc0\\x80\\xed\\xa0\\x80\\xc2\\x9b\xc3\xa9");
	buf_clear(&out);
	text_add_shell_word(&out, "it's $(x)");
	assert_string_equal(buf_str(&out), "'it'\\''s $(x)'");
}

TEST(wrapping_keeps_the_width_and_every_letter)
{
	uint64_t seed = 2;

	for (int round = 0; round < 500; round++) {
		AUTO_BUF struct buf out = { 0 };
		char text[200] = "";
		size_t letters = 0;

		for (size_t i = 0; i < (size_t)round % sizeof(text); i++) {
			text[i] = random_between(&seed, 0, round % 40) ? 'x' : ' ';
			letters += text[i] == 'x';
		}
		text_add_wrapped(&out, "  1. ", text, 30);
		for (const char *line = buf_str(&out); *line; line = strchr(line, '\n') + 1)
			assert_true(strcspn(line, "\n") <= 30);
		for (const char *at = buf_str(&out); *at; at++)
			letters -= *at == 'x';
		assert_int_equal(letters, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(cpu_lists_read_back_as_written),
		RUN(a_mask_has_the_kernels_groups),
		RUN(a_long_cpu_list_is_cut_after_a_whole_item),
		RUN(times_are_exact),
		RUN(time_labels_round_into_the_next_unit),
		RUN(names_stay_text),
		RUN(wrapping_keeps_the_width_and_every_letter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
