/* Runs osnoise hist, osnoise top and hwnoise: checks their limits, and prints their tables. */

#include <unistd.h>

#include "base/log.h"
#include "base/output.h"
#include "base/signals.h"
#include "cli/osnoise_flags.h"
#include "result/file.h"

#define TERMINAL_RESET "\033c"
/* A frame waits this long for the period that ends with its second. */
#define FRAME_LAG_NS (100 * NS_PER_MS)

/* A limit that was hit, and whose actions have not run yet. */
struct limit_hit {
	bool is_pending, is_frozen;
	uint64_t end_ns; /* the sample's end, from the start of the run; 0 for a period */
	char description[320];
};

struct osnoise {
	struct osnoise_options options;
	struct rtla_stats stats;
	int stats_error; /* a sample or a period could not be counted, so there is no table */
	struct result result;
	struct run *run;
	int out_fd; /* standard output, unless the JSON has that */
	bool has_announced;
	uint64_t frame_due_ns, skipped_frames;
	struct limit_hit limit_hit;
	uint64_t resumed_ns; /* earlier samples do not trigger the actions again */
	int first_rc;	     /* the first failure of an action or an output */
	struct error first_error;
};

static bool continues_after_hit(const struct osnoise *osnoise)
{
	return actions_have(&osnoise->options.on_threshold, ACTION_CONTINUE) &&
	       osnoise->first_rc == 0;
}

static void describe_sample(struct osnoise *osnoise, int cpu, const struct noise_gap *gap)
{
	const struct noise_link *top = noise_gap_leader(gap);
	bool is_named = osnoise->options.request.options.depth == NOISE_CAUSES && top &&
			top->id.kind != CAUSE_UNKNOWN;

	osnoise->limit_hit =
		(struct limit_hit){ .is_pending = true, .end_ns = gap->at_ns + gap->duration_ns };
	STR_FORMAT(osnoise->limit_hit.description,
		   "CPU %d had a sample of %ju us, %.6f s into the run%s%s", cpu,
		   (uintmax_t)(gap->duration_ns / NS_PER_US), (double)gap->at_ns / (double)NS_PER_S,
		   is_named ? ", led by " : "", is_named ? label_cause(&top->id).text : "");
}

static bool on_gap(void *context, int cpu, const struct noise_gap *gap)
{
	struct osnoise *osnoise = context;
	bool is_over = osnoise->options.stop_ns && gap->duration_ns > osnoise->options.stop_ns;

	if (!osnoise->stats_error)
		osnoise->stats_error =
			rtla_stats_add_sample(&osnoise->stats, cpu, gap->duration_ns);
	if (is_over && !osnoise->limit_hit.is_pending && gap->at_ns >= osnoise->resumed_ns)
		describe_sample(osnoise, cpu, gap);
	return is_over && !continues_after_hit(osnoise);
}

static bool on_period(void *context, int cpu, const struct noise_period *period)
{
	struct osnoise *osnoise = context;
	bool is_over =
		osnoise->options.stop_total_ns && period->noise_ns > osnoise->options.stop_total_ns;

	if (!osnoise->stats_error)
		osnoise->stats_error = rtla_stats_add_period(&osnoise->stats, cpu, period);
	if (is_over && !osnoise->limit_hit.is_pending) {
		osnoise->limit_hit = (struct limit_hit){ .is_pending = true };
		STR_FORMAT(osnoise->limit_hit.description,
			   "CPU %d had %ju us of noise in one period", cpu,
			   (uintmax_t)(period->noise_ns / NS_PER_US));
	}
	return is_over && !continues_after_hit(osnoise);
}

/* The trace runs on for a moment after the sample, so its last line says where to look. */
static void freeze_trace(struct osnoise *osnoise)
{
	struct trace_snapshot *trace_snapshot = run_trace_snapshot(osnoise->run);
	uint64_t now_ns = run_elapsed_ns(osnoise->run);
	AUTO_BUF struct buf note = { 0 };

	if (!trace_snapshot || osnoise->limit_hit.is_frozen)
		return;
	buf_puts(&note, "stop tracing hit: ");
	text_add_printable(&note, osnoise->limit_hit.description);
	if (osnoise->limit_hit.end_ns)
		buf_printf(
			&note, "; it ended %ju us before this line",
			(uintmax_t)((now_ns - MIN(now_ns, osnoise->limit_hit.end_ns)) / NS_PER_US));
	trace_snapshot_freeze(trace_snapshot,
			      osnoise->limit_hit.is_pending ? buf_str(&note) : NULL);
	osnoise->limit_hit.is_frozen = true;
}

/* The command returns the first failure. Later ones are only logged. */
static void keep_first_error(struct osnoise *osnoise, int rc, const struct error *err)
{
	log_keep_first(&osnoise->first_rc, &osnoise->first_error, rc, err);
}

static void run_actions(struct osnoise *osnoise, const struct actions *actions, uint64_t until_ns)
{
	struct error err;

	keep_first_error(osnoise,
			 actions_run(actions, run_trace_snapshot(osnoise->run), osnoise->out_fd,
				     until_ns, &err),
			 &err);
}

static void handle_hit(struct osnoise *osnoise, uint64_t until_ns)
{
	log_line("limit hit: %s", osnoise->limit_hit.description);
	run_actions(osnoise, &osnoise->options.on_threshold, until_ns);
}

static void announce(struct osnoise *osnoise, const struct noise_result *noise)
{
	const struct run_request *request = &osnoise->options.request;

	if (osnoise->has_announced)
		return;
	osnoise->has_announced = true;

	struct cpuset cpus = noise_result_cpus(noise);
	log_line("measuring %s with the %s engine, threshold %s", cpuset_label(&cpus).text,
		 noise->engine, duration_label_exact(request->options.threshold_ns).text);
	if (osnoise->options.debug)
		log_line("debug: period %ju us, runtime %ju us, stop %ju us, stop-total %ju us, "
			 "clock %s, trace %s, cgroup %s",
			 (uintmax_t)(request->options.loop.period_ns / NS_PER_US),
			 (uintmax_t)(request->options.loop.runtime_ns / NS_PER_US),
			 (uintmax_t)(osnoise->options.stop_ns / NS_PER_US),
			 (uintmax_t)(osnoise->options.stop_total_ns / NS_PER_US), noise->clock,
			 request->trace_snapshot ? "on" : "off",
			 request->options.loop.cgroup ? request->options.loop.cgroup : "unchanged");
}

static int show_table(const struct osnoise *osnoise, uint64_t elapsed_ns, struct error *err)
{
	const struct osnoise_options *options = &osnoise->options;
	AUTO_PAGE struct page page = page_new();

	if (osnoise->stats_error)
		return error_no_memory(err);
	if (osnoise->out_fd != STDOUT_FILENO)
		return 0;
	if (options->mode == OSNOISE_HIST)
		return page_explain(rtla_write_hist(STDOUT_FILENO, &osnoise->stats, &options->style,
						    elapsed_ns),
				    err);
	if (!options->quiet && !options->debug)
		buf_puts(&page.text, TERMINAL_RESET);
	rtla_write_top(&page, &osnoise->stats, options->mode == OSNOISE_HWNOISE, elapsed_ns);
	return page_show(&page, err);
}

/* Each frame has the sums since the start, so the next one makes up for any that is skipped. */
static void show_frame(struct osnoise *osnoise, uint64_t elapsed_ns)
{
	struct error ignored;

	if (output_is_full(output_standard(STDOUT_FILENO)))
		osnoise->skipped_frames++;
	else
		show_table(osnoise, elapsed_ns, &ignored);
}

/* Runs the actions of a limit that does not end the run, and arms the limit again. */
static void handle_hit_and_continue(struct osnoise *osnoise, uint64_t elapsed_ns)
{
	struct trace_snapshot *trace_snapshot = run_trace_snapshot(osnoise->run);
	uint64_t duration_ns = osnoise->options.request.duration_ns, until_ns = UINT64_MAX;

	if (duration_ns)
		until_ns = clock_ns(CLOCK_MONOTONIC) + duration_ns - elapsed_ns;
	handle_hit(osnoise, until_ns);
	osnoise->limit_hit = (struct limit_hit){ 0 };
	if (trace_snapshot)
		trace_snapshot_resume(trace_snapshot);
	osnoise->resumed_ns = run_elapsed_ns(osnoise->run);
}

static bool on_progress(void *context, const struct run_progress *progress)
{
	struct osnoise *osnoise = context;

	if (osnoise->limit_hit.is_pending)
		freeze_trace(osnoise);
	announce(osnoise, progress->so_far);
	if (osnoise->limit_hit.is_pending && continues_after_hit(osnoise))
		handle_hit_and_continue(osnoise, progress->elapsed_ns);
	if (osnoise->options.mode != OSNOISE_HIST && !osnoise->options.quiet &&
	    progress->elapsed_ns >= osnoise->frame_due_ns) {
		show_frame(osnoise, progress->elapsed_ns);
		osnoise->frame_due_ns =
			(progress->elapsed_ns / NS_PER_S + 1) * NS_PER_S + FRAME_LAG_NS;
	}
	return osnoise->first_rc < 0;
}

/*
 * Logs what rtla's layouts have no place for, so that a CPU that was not measured is not taken for
 * a quiet one. Returns how many CPUs were measured.
 */
static size_t log_omissions(const struct osnoise *osnoise)
{
	const struct noise_result *noise = &osnoise->result.noise;
	struct cpuset silent = { 0 }, lossy = { 0 };
	size_t measured = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		measured += noise_cpu_measured(cpu);
		if (!noise_cpu_measured(cpu))
			log_line("CPU %d was not measured: %s", cpu->cpu, cpu->not_measured);
		else if (!cpu->count && osnoise->options.mode == OSNOISE_HIST)
			cpuset_add(&silent, cpu->cpu);
		if (cpu->caveat[0])
			log_line("CPU %d was not measured throughout: %s", cpu->cpu, cpu->caveat);
		if (cpu->lost_gaps)
			log_line(
				"CPU %d: %ju samples were lost, because they came faster than they "
				"could be read; raise -T, or leave a CPU out of -c",
				cpu->cpu, (uintmax_t)cpu->lost_gaps);
		if (cpu->lost_events)
			cpuset_add(&lossy, cpu->cpu);
	}
	if (!cpuset_is_empty(&silent))
		log_line(
			"%s: measured, with no sample above the threshold; the table has no column "
			"for such a CPU",
			cpuset_label(&silent).text);
	if (!cpuset_is_empty(&lossy))
		log_line("%s: trace events were lost, so counts and some causes are unknown",
			 cpuset_label(&lossy).text);
	if (noise->not_traced[0] && osnoise->options.request.options.depth != NOISE_GAPS)
		log_line("counts and causes are unknown: %s", noise->not_traced);
	if (osnoise->skipped_frames)
		log_line("%ju frames were skipped, because standard output was not being read",
			 (uintmax_t)osnoise->skipped_frames);
	FOR_EACH(note, osnoise->result.notes, osnoise->result.note_count)
		log_line("%s", note->text);
	return measured;
}

static int save_histogram(void *context, const struct trace_snapshot_event *event, const char *path,
			  struct error *err)
{
	struct osnoise *osnoise = context;

	actions_print(osnoise->out_fd, "  Saving event %s:%s hist to %s\n", event->system,
		      event->name, path);
	return trace_snapshot_save_histogram(run_trace_snapshot(osnoise->run), event, path, err);
}

static void stop_tracing(void *run)
{
	run_stop_tracing(run);
}

static int exit_status(const struct osnoise *osnoise, size_t measured, bool has_stopped,
		       struct error *err)
{
	const struct noise_result *noise = &osnoise->result.noise;

	if (osnoise->first_rc < 0) {
		*err = osnoise->first_error;
		return osnoise->first_rc;
	}
	if (!measured && !noise->was_interrupted)
		return error_set(err, ENODATA, "no CPU was measured");
	if (has_stopped)
		return STATUS_LIMIT;
	if (noise->abort_reason[0])
		return error_set(err, EBUSY, "%s", noise->abort_reason);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpu->lost_gaps && (osnoise->options.stop_ns || osnoise->options.stop_total_ns))
			return error_set(err, EOVERFLOW,
					 "a lost sample may have been over the stop limit");
	return STATUS_DONE;
}

/* Every step is tried even if another has failed, so that no part of the run is lost. */
static int finish(struct osnoise *osnoise, struct error *err)
{
	const struct osnoise_options *options = &osnoise->options;
	bool has_stopped = osnoise->limit_hit.is_pending && !continues_after_hit(osnoise);

	freeze_trace(osnoise);
	/* A huge table or a shell action may block on standard output, and tracing must not go on.
	 */
	output_before_long_wait(stop_tracing, osnoise->run);
	announce(osnoise, &osnoise->result.noise);
	rtla_stats_keep_measured(&osnoise->stats, &osnoise->result.noise);
	keep_first_error(osnoise, show_table(osnoise, osnoise->result.noise.duration_ns, err), err);

	size_t measured = log_omissions(osnoise);
	if (options->json) {
		int rc = result_save(&osnoise->result, options->json, err);
		keep_first_error(osnoise, rc == -EPIPE ? 0 : rc, err);
	}
	if (has_stopped)
		actions_print(osnoise->out_fd, "%sosnoise hit stop tracing\n",
			      options->mode == OSNOISE_HIST ? "rtla " : "");
	if (osnoise->limit_hit.is_pending)
		handle_hit(osnoise, 0);
	keep_first_error(osnoise, osnoise_for_each_histogram(options, save_histogram, osnoise, err),
			 err);
	run_actions(osnoise, &options->on_end, 0);
	return exit_status(osnoise, measured, has_stopped, err);
}

static void osnoise_free(struct osnoise *osnoise)
{
	output_before_long_wait(NULL, NULL);
	run_close(osnoise->run);
	result_free(&osnoise->result);
	rtla_stats_free(&osnoise->stats);
	osnoise_options_free(&osnoise->options);
}

static enum osnoise_mode mode_of(const struct command *command)
{
	if (command == &osnoise_hist_command)
		return OSNOISE_HIST;
	return command == &hwnoise_command ? OSNOISE_HWNOISE : OSNOISE_TOP;
}

static int run_mode(const struct command *command, int argc, char **argv, struct error *err)
{
	__attribute__((cleanup(osnoise_free))) struct osnoise osnoise = {
		.options = { .bucket_us = 1, .entries = 256 },
		.frame_due_ns = NS_PER_S + FRAME_LAG_NS,
	};
	struct osnoise_options *options = &osnoise.options;
	struct cli_arguments arguments;

	options->mode = mode_of(command);
	options->request.hooks.observer = (struct noise_observer){ on_gap, on_period, &osnoise };
	options->request.hooks.on_progress = on_progress;

	int rc = command_parse(command, argc, argv, options, &arguments, err);
	if (rc < 0 || arguments.showed_help)
		return rc;
	signals_hold();
	options->request.root = arguments.root;
	rc = osnoise_options_complete(options, err);
	if (rc < 0)
		return rc;
	osnoise.out_fd =
		options->json && str_equal(options->json, "-") ? STDERR_FILENO : STDOUT_FILENO;
	osnoise.stats.bucket_us = options->bucket_us;
	osnoise.stats.entries = options->mode == OSNOISE_HIST ? options->entries : 0;
	rc = run_measure(&options->request, &osnoise.run, &osnoise.result, err);
	if (rc < 0)
		return rc;
	rc = run_finish(osnoise.run, NULL, err);
	if (rc < 0)
		return rc;
	return finish(&osnoise, err);
}

#define HOW_IT_MEASURES                                                                       \
	"A busy loop runs on each measured CPU, even one that is in use, and each time that " \
	"the loop is interrupted is one noise sample. Values marked US are in microseconds."

const struct command osnoise_top_command = {
	.name = "osnoise top",
	.summary = "show a live summary of OS noise, as rtla osnoise top does",
	.description = "Shows each CPU's total and longest noise, and how many interrupts and "
		       "threads ran there, with the flags and layout of rtla osnoise top. A count "
		       "that cannot be measured is shown as -. " HOW_IT_MEASURES
		       " quietcore osnoise alone does the same; for a histogram, use osnoise hist.",
	.flags = { osnoise_flags, osnoise_probe_flags, osnoise_top_flags },
	.examples = "  quietcore osnoise top -c 2-5 -d 1m -q      one table, after a minute\n"
		    "  quietcore osnoise top -c 3 -P f:1 -a 50    save a trace of a sample over 50 "
		    "us\n",
	.help_to_stderr = true,
	.run = run_mode,
};

const struct command osnoise_hist_command = {
	.name = "osnoise hist",
	.summary = "print a histogram of OS noise, as rtla osnoise hist does",
	.description = "Prints a histogram of each CPU's noise samples at the end of the run, with "
		       "the flags and layout of rtla osnoise hist. " HOW_IT_MEASURES,
	.flags = { osnoise_flags, osnoise_probe_flags, osnoise_hist_flags },
	.examples = "  quietcore osnoise hist -c 2-5 -d 1m -b 10 -E 25\n"
		    "  quietcore osnoise hist -c 3 -s 100 -t spike.txt -e sched:sched_wakeup\n",
	.help_to_stderr = true,
	.run = run_mode,
};

const struct command hwnoise_command = {
	.name = "hwnoise",
	.summary = "measure hardware and firmware noise, as rtla hwnoise does",
	.description = "Measures the noise that comes from hardware and firmware alone, with the "
		       "flags and layout of rtla hwnoise. The measured CPUs run a busy loop with "
		       "interrupts off for most of each period, so other work on them is held up. "
		       "It needs a kernel with the osnoise tracer. Values marked US are in "
		       "microseconds.",
	.flags = { osnoise_flags, osnoise_top_flags },
	.examples = "  quietcore hwnoise -c 2-5 -d 10m -q\n",
	.help_to_stderr = true,
	.run = run_mode,
};
