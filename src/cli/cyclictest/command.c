/* The command cyclictest: one run, from its flags to its results and its exit status. */

#include <signal.h>
#include <unistd.h>

#include "base/kfile.h"
#include "base/log.h"
#include "base/outfile.h"
#include "base/output.h"
#include "base/signals.h"
#include "cli/cyclictest/live.h"
#include "cli/cyclictest/threads.h"
#include "cli/values.h"
#include "run/run.h"
#include "view/report.h"

/* cyclictest's status for a --json that cannot be written. */
#define STATUS_NO_JSON 2
#define PART_BYTES 65536
#define CLOCK_READS 10000

struct cyclictest {
	struct cyclictest_options options;
	struct host host;
	struct cyclictest_team team;
	struct cyclictest_live live;
	struct buf command_line;
	struct cyclictest_facts facts;

	/* With --explain. */
	struct run_request request;
	struct run *run;
	struct result result;
};

static void print(const struct buf *text)
{
	output_write(output_standard(STDOUT_FILENO), text);
}

static void log_resolution(clockid_t clock)
{
	uint64_t step_ns = UINT64_MAX, before_ns = clock_ns(clock);
	struct timespec reported = { 0 };

	for (int i = 0; i < CLOCK_READS || step_ns == UINT64_MAX; i++) {
		uint64_t now_ns = clock_ns(clock);

		if (now_ns > before_ns)
			step_ns = MIN(step_ns, now_ns - before_ns);
		before_ns = now_ns;
	}
	clock_getres(clock, &reported);
	log_line("reported clock resolution: %ld nsec", reported.tv_nsec);
	log_line("measured clock resolution approximately: %ju nsec", (uintmax_t)step_ns);
}

/* Returns 0, a status with STATUS_WITH_ERROR, or a negated errno. */
static int check_files(const struct cyclictest_options *options, struct error *err)
{
	int rc = options->json ? outfile_check(options->json, err) : 0;

	if (rc < 0) {
		error_prefix(err, "--json");
		return STATUS_NO_JSON | STATUS_WITH_ERROR;
	}
	rc = options->histogram_file ? outfile_check(options->histogram_file, err) : 0;
	return rc < 0 ? error_wrap(err, rc, "--histfile") : 0;
}

/* Like cyclictest, it goes on without the request, which needs root. */
static int limit_idle_states(struct cyclictest *test, struct error *err)
{
	struct cyclictest_options *options = &test->options;
	const struct cpuset *cpus =
		cpuset_is_empty(&options->cpus) ? &test->host.online : &options->cpus;

	if (idle_flags_request(&options->idle, test->host.root, err) < 0)
		log_line("warning: deep idle states may add to the latency: %s", err->text);
	return idle_flags_limit(&options->idle, test->host.root, cpus, err);
}

static void print_heading(const struct cyclictest *test)
{
	const struct cyclictest_options *options = &test->options;
	AUTO_BUF struct buf text = { 0 };

	if (options->is_verbose)
		buf_printf(&text, "Max CPUs = %d\nOnline CPUs = %d\n",
			   cpuset_count(&test->host.present), cpuset_count(&test->host.online));
	if (options->idle.is_requested)
		buf_printf(&text, "# " IDLE_REQUEST_FILE " set to %dus\n",
			   options->idle.request_us);
	for (size_t i = 0; options->is_verbose && i < test->team.threads.count; i++)
		buf_printf(&text, "Thread %zu Interval: %ju\n", i,
			   (uintmax_t)(test->team.threads.list[i].tally->settings.interval_ns /
				       NS_PER_US));
	print(&text);
}

static int prepare(struct cyclictest *test, struct error *err)
{
	struct cyclictest_options *options = &test->options;
	int rc = cyclictest_live_open(&test->live, err);

	if (rc == 0)
		rc = limit_idle_states(test, err);
	/* A thread that is not pinned inherits our CPUs, so we move only after this. */
	if (rc == 0)
		rc = cyclictest_team_start(&test->team, options, &test->host, err);
	if (rc < 0)
		return rc;
	if (!cpuset_is_empty(&options->main_cpus))
		rc = cpuset_set_affinity(0, &options->main_cpus);
	if (rc < 0)
		return error_system(err, -rc, "cannot move to %s",
				    cpuset_label(&options->main_cpus).text);
	output_follow_caller();
	if (options->checks_resolution)
		log_resolution(test->team.clock);
	print_heading(test);
	return 0;
}

static void on_start(void *context)
{
	struct cyclictest *test = context;

	test->facts.start = time(NULL);
	cyclictest_team_release(&test->team, &test->options);
}

static void measure_untraced(struct cyclictest *test)
{
	uint64_t left_ns;

	on_start(test);
	while ((left_ns = cyclictest_team_time_left_ns(&test->team))) {
		cyclictest_live_update(&test->live);
		if (signals_wait(
			    MIN(cyclictest_live_interval_ns(&test->live), left_ns + NS_PER_MS)))
			break;
	}
}

static bool on_progress(void *context, UNUSED const struct run_progress *progress)
{
	struct cyclictest *test = context;

	cyclictest_live_update(&test->live);
	if (cyclictest_team_time_left_ns(&test->team))
		return false;
	sleeper_set_stop(&test->team.set);
	return true;
}

static bool wait_for_signal(void *context, uint64_t ns)
{
	struct cyclictest *test = context;

	if (!signals_wait(ns))
		return false;
	sleeper_set_stop(&test->team.set);
	return true;
}

static int measure_traced(struct cyclictest *test, struct error *err)
{
	const struct cyclictest_options *options = &test->options;

	test->request = (struct run_request){
		.root = test->host.root,
		.cpus = { options->cpus, .housekeeping = options->main_cpus },
		.engine = noise_engine_with(NOISE_TRAIT_SLEEPS),
		.options = { .threshold_ns = NS_PER_US,
			     .gap_limit_ns = options->max_latency_ns,
			     .stacks_above_ns = DEFAULT_STACKS_ABOVE_US * NS_PER_US,
			     .loop = { .has_priority = true,
				       .priority = test->team.first_priority,
				       .is_forced = true },
			     .sleep = { options->interval_ns, .lent = &test->team.set } },
		.hooks = { .observer.context = test,
			   .on_start = on_start,
			   .on_progress = on_progress,
			   .wait = wait_for_signal },
	};
	return run_measure(&test->request, &test->run, &test->result, err);
}

static int explain(struct cyclictest *test, struct error *err)
{
	AUTO_PAGE struct page page = { 0 };
	int rc = report_write(&page, &test->result, err);

	if (rc == 0)
		output_write(output_standard(STDERR_FILENO), &page.text);
	return rc;
}

static int write_histogram(const struct cyclictest *test, struct error *err)
{
	const struct cyclictest_options *options = &test->options;
	AUTO_BUF struct buf text = { 0 };

	for (uint64_t bucket = 0; bucket < options->buckets; bucket++) {
		cyclictest_write_bucket(&text, &test->team.threads, bucket, options->has_sum);
		if (options->histogram_file || text.length < PART_BYTES)
			continue;
		output_write_part(output_standard(STDOUT_FILENO), &text);
		buf_clear(&text);
	}
	cyclictest_write_histogram_end(&text, &test->team.threads, options->has_sum);

	int rc = options->histogram_file ? outfile_save(options->histogram_file, &text, err) : 0;
	/* A file that has become unwritable must not cost the run. */
	if (!options->histogram_file || rc < 0)
		print(&text);
	return rc;
}

static int write_results(struct cyclictest *test, struct error *err)
{
	const struct cyclictest_options *options = &test->options;
	AUTO_BUF struct buf text = { 0 };

	cyclictest_write_spikes(&text, &test->team.threads);
	print(&text);
	buf_clear(&text);

	int rc = options->buckets ? write_histogram(test, err) : 0;
	if (options->break_above)
		cyclictest_write_break(&text, &test->team.threads, test->team.set.common);
	print(&text);
	return rc;
}

static int save_json(struct cyclictest *test, int status, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	int64_t is_realtime = 0;

	kfile_number(test->host.root, &is_realtime, "/sys/kernel/realtime");
	test->facts.command_line = buf_str(&test->command_line);
	test->facts.status = status;
	test->facts.is_realtime_kernel = is_realtime;
	cyclictest_write_json(&text, &test->team.threads, &test->facts);
	return outfile_save(test->options.json, &text, err);
}

/* Logs what the layouts have no place for. Returns the status that --max-latency gives. */
static int judge(const struct cyclictest *test)
{
	const struct cyclictest_threads *threads = &test->team.threads;
	const struct cyclictest_thread *worst = threads->list;
	uint64_t unit_ns = worst->tally->settings.unit_ns, limit_ns = test->options.max_latency_ns;
	const char *unit = unit_ns == 1 ? "ns" : "us";
	bool has_silent = false;
	uint64_t missed = 0;

	FOR_EACH(thread, threads->list, threads->count) {
		worst = thread->tally->max_ns > worst->tally->max_ns ? thread : worst;
		missed += thread->tally->missed;
		has_silent |= !thread->tally->count;
	}
	if (worst->tally->count && !test->options.explains)
		log_line("thread %d had the longest latency: p50 %ju, p99 %ju, p99.9 %ju, max %ju "
			 "%s; %ju "
			 "period%s missed in all",
			 (int)(worst - threads->list),
			 (uintmax_t)sleeper_percentile(worst->tally, 500),
			 (uintmax_t)sleeper_percentile(worst->tally, 990),
			 (uintmax_t)sleeper_percentile(worst->tally, 999),
			 (uintmax_t)worst->tally->max, unit, (uintmax_t)missed, plural(missed));
	if (has_silent)
		log_line("a thread had no wake-up before the run ended, so its zeros mean nothing");
	if (!limit_ns)
		return STATUS_DONE;
	if (worst->tally->max_ns > limit_ns) {
		log_line("limit hit: a latency of %s is above --max-latency",
			 duration_label(worst->tally->max_ns).text);
		return STATUS_LIMIT;
	}
	return has_silent ? STATUS_ERROR : STATUS_DONE;
}

/* Every step is tried even if another has failed, so that no part of the run is lost. */
static int finish(struct cyclictest *test, int rc, struct error *err)
{
	struct error step;

	log_keep_first(&rc, err, cyclictest_team_end(&test->team, &step), &step);
	test->facts.end = time(NULL);
	/* The findings go by the idle states as they were during the run. */
	int finish_rc = test->run ? run_finish(test->run, NULL, &step) : 0;
	log_keep_first(&rc, err, finish_rc, &step);
	idle_flags_undo(&test->options.idle);
	run_stop_tracing_before_long_wait(test->run);
	log_keep_first(&rc, err, cyclictest_live_finish(&test->live, &step), &step);
	log_keep_first(&rc, err, write_results(test, &step), &step);
	if (test->run && finish_rc == 0)
		log_keep_first(&rc, err, explain(test, &step), &step);

	int status = judge(test);
	if (rc < 0 && status != STATUS_LIMIT)
		status = STATUS_ERROR;
	if (test->options.json && save_json(test, status, &step) < 0) {
		log_keep_first(&rc, err, -EIO, &step);
		status = STATUS_NO_JSON;
	}
	return rc < 0 ? status | STATUS_WITH_ERROR : status;
}

static void cyclictest_free(struct cyclictest *test)
{
	output_before_long_wait(NULL, NULL);
	run_close(test->run);
	result_free(&test->result);
	cyclictest_team_free(&test->team);
	cyclictest_live_free(&test->live);
	idle_flags_undo(&test->options.idle);
	buf_free(&test->command_line);
}

static int run_cyclictest(const struct command *command, int argc, char **argv, struct error *err)
{
	__attribute__((cleanup(cyclictest_free))) struct cyclictest test = {
		.options = CYCLICTEST_DEFAULTS, .live = { &test.options, &test.team.threads }
	};
	struct cli_arguments arguments;

	FOR_EACH(word, argv, argc)
		buf_printf(&test.command_line, "%s%s", word == argv ? "" : " ", *word);

	int rc = command_parse(command, argc, argv, &test.options, &arguments, err);
	if (rc < 0 || arguments.showed_help)
		return rc;
	signals_hold();
	signals_block(SIGUSR1);
	test.live.root = arguments.root;
	rc = host_read(arguments.root, &test.host, err);
	rc = rc ?: cyclictest_options_complete(&test.options, &test.host, err);
	rc = rc ?: check_files(&test.options, err);
	rc = rc ?: prepare(&test, err);
	if (rc)
		return rc;
	if (test.options.explains)
		rc = measure_traced(&test, err);
	else
		measure_untraced(&test);
	return test.facts.start ? finish(&test, rc, err) : rc;
}

const struct command cyclictest_command = {
	.name = "cyclictest",
	.summary = "measure wake-up latency, as cyclictest does, and explain it",
	.description = "Measures how late threads wake from their timers, with the flags, layouts "
		       "and exit statuses of cyclictest. It traces nothing unless --explain is "
		       "given. Values marked US are in microseconds. -h is the histogram; for this "
		       "help, give --help.",
	.flags = { cyclictest_flags },
	.examples = "  quietcore cyclictest -m -S -p90 -i200 -h400 -q -D 10m\n"
		    "  quietcore cyclictest -a 3 -p95 -q -D 1m --explain --max-latency 50\n",
	.skips_empty_words = true,
	.run = run_cyclictest,
};
