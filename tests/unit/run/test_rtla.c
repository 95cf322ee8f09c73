/* rtla's layouts and the tracer's CPU list, at sizes that no test machine reaches. */

#include <sys/mman.h>
#include <unistd.h>

#include "unit.h"

#include "base/kfile.h"
#include "noise/engines/osnoise/settings.h"
#include "view/timerlat.h"

static void assert_hist(const struct rtla_stats *stats, struct rtla_hist_style style,
			const char *expected)
{
	AUTO_CLOSE int fd = memfd_create("hist", 0);
	AUTO_BUF struct buf text = { 0 };

	assert_int_equal(rtla_write_hist(fd, stats, &style, 3 * NS_PER_S), 0);
	lseek(fd, 0, SEEK_SET);
	assert_int_equal(buf_read_fd(&text, fd, 1 << 20), 0);
	assert_string_equal(buf_str(&text), expected);
}

TEST(the_summary_comes_from_nanoseconds_and_weighs_every_sample)
{
	struct rtla_stats stats = { .bucket_size = 100, .entries = 10 };

	for (int i = 0; i < 3; i++)
		rtla_stats_add_sample(&stats, 1, 5900);
	rtla_stats_add_sample(&stats, 1, 999999);
	rtla_stats_add_sample(&stats, 1, 100000);
	rtla_stats_add_sample(&stats, 1024, 1000000);
	assert_hist(&stats, (struct rtla_hist_style){ 0 },
		    "# RTLA osnoise histogram\n"
		    "# Time unit is microseconds (us)\n"
		    "# Duration:   0 00:00:03\n"
		    "Index   CPU-001   CPU-1024\n"
		    "0             3         0 \n"
		    "100           1         0 \n"
		    "900           1         0 \n"
		    "over:         0         1 \n"
		    "count:        5         1 \n"
		    "min:          5      1000 \n"
		    "avg:        223      1000 \n"
		    "max:        999      1000 \n");
	rtla_stats_free(&stats);
}

TEST(the_largest_histograms_hold_only_what_was_hit)
{
	struct rtla_stats stats = { .bucket_size = 999999, .entries = 9999999 };
	size_t buckets = 0;

	for (int cpu = 0; cpu < 4096; cpu++)
		rtla_stats_add_sample(&stats, cpu, 9999998ULL * 999999 * NS_PER_US);
	FOR_EACH(cpu, stats.cpus, stats.cpu_limit)
		buckets += cpu->samples.bucket_count;
	assert_int_equal(buckets, 4096);
	stats.cpu_limit = 1;
	rtla_stats_add_sample(&stats, 0, 9999999ULL * 999999 * NS_PER_US);
	FOR_EACH(bucket, stats.cpus->samples.buckets, stats.cpus->samples.bucket_count)
		bucket->count = 5000000000;
	assert_hist(&stats, (struct rtla_hist_style){ .no_header = true, .no_summary = true },
		    "99999880000025000000000 \nover: 5000000000 \n");
	stats.cpu_limit = 4096;
	rtla_stats_free(&stats);
}

TEST(top_survives_years)
{
	const uint64_t day_ns = 86400 * NS_PER_S;
	struct noise_period day = { day_ns, day_ns / 3, 7999, .irqs = 86400000,
				    .has_counts = true };
	struct rtla_stats stats = { 0 };
	AUTO_PAGE struct page page = { 0 };

	for (int i = 0; i < 1000; i++)
		rtla_stats_add_period(&stats, 2, &day);
	day.has_counts = false;
	rtla_stats_add_period(&stats, 3, &day);
	rtla_write_top(&page, &stats, false, 1000 * day_ns + 3661 * NS_PER_S);
	assert_contains(page.text.data, "\nduration: 1000 01:01:01 | time is in us\n");
	assert_contains(
		page.text.data,
		"\n  2 #1000   86400000000000 28800000000000    66.66666 28800000000        "
		"    7           0            0  86400000000            0            0\n");
	assert_contains(page.text.data,
			"7           -            -            -            -            -\n");
	rtla_stats_free(&stats);
}

TEST(a_cpu_list_is_written_as_ranges_and_a_long_one_is_explained)
{
	AUTO_TREE struct tree tree = tree_new();
	AUTO_BUF struct buf text = { 0 };
	struct tracefs tracefs = TRACEFS_CLOSED;
	struct osnoise_settings settings = { .tracefs = &tracefs };
	struct cpuset set = cpus("0,1,2,3,5,6-999");
	struct error err;
	char path[128];

	STR_COPY(tracefs.dir, tree.root);
	tree_put(&tree, "/osnoise/cpus", "");
	assert_int_equal(osnoise_settings_set_cpus(&settings, &set, &err), 0);
	kfile_read(tree.root, &text, "/osnoise/cpus");
	assert_string_equal(buf_str(&text), "0-3,5-999");

	/* This file answers a CPU list with EINVAL, as an older tracer does a long one. */
	STR_FORMAT(path, "%s/osnoise/cpus", tree.root);
	unlink(path);
	assert_int_equal(symlink("/proc/self/oom_score_adj", path), 0);
	for (int cpu = 1; cpu < 1000; cpu += 2)
		cpuset_remove(&set, cpu);
	assert_int_equal(osnoise_settings_set_cpus(&settings, &set, &err), -EINVAL);
	assert_contains(err.text, "tracer takes under 256");
}

TEST(the_exit_from_idle_is_not_the_time_of_a_thread_that_came_next)
{
	AUTO_BUF struct buf text = { 0 };
	struct noise_link chain[] = {
		{ latency_step_cause(LATENCY_STEP_IDLE_EXIT), 11000 },
		{ { .kind = CAUSE_THREAD, .name = "backup", .task = { 77, 77, 77 } }, 500000 },
	};
	const struct timerlat_stop stop = {
		.cpu = 1,
		.which = RTLA_THREAD,
		.wakeup = { .duration_ns = 511000,
			    .chain = chain,
			    .chain_count = ARRAY_SIZE(chain),
			    .wakeup = { .part_ns = { [LATENCY_IDLE_EXIT] = 11000,
						     [LATENCY_BLOCKING_THREAD] = 500000 },
					.thread_ns = 511000,
					.interrupted_tid = 77,
					.interrupted_name = "backup" } },
	};

	timerlat_write_analysis(&text, &stop);

	const char *backup = strstr(text.data, "backup:77"),
		   *idle = strstr(text.data, "swapper/1:0");
	assert_true(backup && strtod(strchrnul(backup, ' '), NULL) == 500);
	assert_true(idle && strtod(strchrnul(idle, ' '), NULL) == 11);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(the_summary_comes_from_nanoseconds_and_weighs_every_sample),
		RUN(the_largest_histograms_hold_only_what_was_hit),
		RUN(top_survives_years),
		RUN(the_exit_from_idle_is_not_the_time_of_a_thread_that_came_next),
		RUN(a_cpu_list_is_written_as_ranges_and_a_long_one_is_explained),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
