/* Runs a command of rtla: prints its tables, and acts on its limits. */

#include "cli/rtla_run.h"

#include <unistd.h>

#include "base/log.h"
#include "base/output.h"
#include "result/file.h"

#define TERMINAL_RESET "\033c"
/* A frame waits this long for the period that ends with its second. */
#define FRAME_LAG_NS (100 * NS_PER_MS)

static bool continues_after_hit(const struct rtla_run *run)
{
	return actions_have(&run->options->on_threshold, ACTION_CONTINUE) && run->first_rc == 0;
}

bool rtla_run_hit_by_sample(struct rtla_run *run, int cpu, const struct noise_gap *gap,
			    const char *what)
{
	const struct noise_link *top = noise_gap_leader(gap);
	bool is_named = run->options->request.options.depth == NOISE_CAUSES && top &&
			top->id.kind != CAUSE_UNKNOWN;

	if (!run->hit.is_pending && gap->at_ns >= run->resumed_ns) {
		run->hit = (struct rtla_hit){ .is_pending = true,
					      .end_ns = gap->at_ns + gap->duration_ns };
		STR_FORMAT(run->hit.description, "CPU %d had %s, %.6f s into the run%s%s", cpu,
			   what, (double)gap->at_ns / (double)NS_PER_S, is_named ? ", led by " : "",
			   is_named ? label_cause(&top->id).text : "");
	}
	return !continues_after_hit(run);
}

bool rtla_run_hit_by_period(struct rtla_run *run, int cpu, uint64_t noise_ns)
{
	if (!run->hit.is_pending) {
		run->hit = (struct rtla_hit){ .is_pending = true };
		STR_FORMAT(run->hit.description, "CPU %d had %ju us of noise in one period", cpu,
			   (uintmax_t)(noise_ns / NS_PER_US));
	}
	return !continues_after_hit(run);
}

/* The trace runs on for a moment after the sample, so its last line says where to look. */
static void freeze_trace(struct rtla_run *run)
{
	struct trace_snapshot *trace_snapshot = run_trace_snapshot(run->run);
	uint64_t now_ns = run_elapsed_ns(run->run);
	AUTO_BUF struct buf note = { 0 };

	if (!trace_snapshot || run->hit.is_frozen)
		return;
	buf_puts(&note, "stop tracing hit: ");
	text_add_printable(&note, run->hit.description);
	if (run->hit.end_ns)
		buf_printf(&note, "; it ended %ju us before this line",
			   (uintmax_t)((now_ns - MIN(now_ns, run->hit.end_ns)) / NS_PER_US));
	trace_snapshot_freeze(trace_snapshot, run->hit.is_pending ? buf_str(&note) : NULL);
	run->hit.is_frozen = true;
}

/* The command returns the first failure. Later ones are only logged. */
static void keep_first_error(struct rtla_run *run, int rc, const struct error *err)
{
	log_keep_first(&run->first_rc, &run->first_error, rc, err);
}

static void run_actions(struct rtla_run *run, const struct actions *actions, uint64_t until_ns)
{
	struct error err;

	keep_first_error(
		run,
		actions_run(actions, run_trace_snapshot(run->run), run->out_fd, until_ns, &err),
		&err);
}

static void handle_hit(struct rtla_run *run, uint64_t until_ns)
{
	log_line("limit hit: %s", run->hit.description);
	run_actions(run, &run->options->on_threshold, until_ns);
}

static void announce(struct rtla_run *run, const struct noise_result *noise)
{
	if (!run->has_announced)
		run->tool->announce(run, noise);
	run->has_announced = true;
}

static int show_table(struct rtla_run *run, uint64_t elapsed_ns, struct error *err)
{
	const struct rtla_options *options = run->options;
	AUTO_PAGE struct page page = page_new();

	if (run->stats_error)
		return error_no_memory(err);
	if (run->out_fd != STDOUT_FILENO || run->hides_table)
		return 0;
	if (options->is_hist)
		return page_explain(
			rtla_write_hist(STDOUT_FILENO, &run->stats, &options->style, elapsed_ns),
			err);
	if (!options->quiet && !options->debug)
		buf_puts(&page.text, TERMINAL_RESET);
	run->tool->write_top(run, &page, elapsed_ns);
	return page_show(&page, err);
}

/* Each frame has the sums since the start, so the next one makes up for any that is skipped. */
static void show_frame(struct rtla_run *run, uint64_t elapsed_ns)
{
	struct error ignored;

	if (output_is_full(output_standard(STDOUT_FILENO)))
		run->skipped_frames++;
	else
		show_table(run, elapsed_ns, &ignored);
}

/* Runs the actions of a limit that does not end the run, and arms the limit again. */
static void handle_hit_and_continue(struct rtla_run *run, uint64_t elapsed_ns)
{
	struct trace_snapshot *trace_snapshot = run_trace_snapshot(run->run);
	uint64_t duration_ns = run->options->request.duration_ns, until_ns = UINT64_MAX;

	if (duration_ns)
		until_ns = clock_ns(CLOCK_MONOTONIC) + duration_ns - elapsed_ns;
	handle_hit(run, until_ns);
	run->hit = (struct rtla_hit){ 0 };
	if (trace_snapshot)
		trace_snapshot_resume(trace_snapshot);
	run->resumed_ns = run_elapsed_ns(run->run);
}

static bool on_progress(void *context, const struct run_progress *progress)
{
	struct rtla_run *run = context;

	if (run->hit.is_pending)
		freeze_trace(run);
	announce(run, progress->so_far);
	if (run->hit.is_pending && continues_after_hit(run))
		handle_hit_and_continue(run, progress->elapsed_ns);
	if (!run->options->is_hist && !run->options->quiet &&
	    progress->elapsed_ns >= run->frame_due_ns) {
		show_frame(run, progress->elapsed_ns);
		run->frame_due_ns = (progress->elapsed_ns / NS_PER_S + 1) * NS_PER_S + FRAME_LAG_NS;
	}
	return run->first_rc < 0;
}

/*
 * Logs what rtla's layouts have no place for, so that a CPU that was not measured is not taken for
 * a quiet one. Returns how many CPUs were measured.
 */
static size_t log_omissions(struct rtla_run *run)
{
	const struct noise_result *noise = &run->result.noise;
	struct cpuset lossy = { 0 };
	size_t measured = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		measured += noise_cpu_measured(cpu);
		if (!noise_cpu_measured(cpu))
			log_line("CPU %d was not measured: %s", cpu->cpu, cpu->not_measured);
		if (cpu->caveat[0])
			log_line("CPU %d was not measured throughout: %s", cpu->cpu, cpu->caveat);
		if (cpu->lost_gaps)
			log_line(
				"CPU %d: %ju samples were lost, because they came faster than they "
				"could be read; %s, or leave a CPU out of -c",
				cpu->cpu, (uintmax_t)cpu->lost_gaps,
				run->tool->lost_samples_advice);
		if (cpu->lost_events)
			cpuset_add(&lossy, cpu->cpu);
	}
	if (!cpuset_is_empty(&lossy))
		log_line("%s: trace events were lost, so counts and some causes are unknown",
			 cpuset_label(&lossy).text);
	run->tool->log_omissions(run);
	if (run->skipped_frames)
		log_line("%ju frames were skipped, because standard output was not being read",
			 (uintmax_t)run->skipped_frames);
	FOR_EACH(note, run->result.notes, run->result.note_count)
		log_line("%s", note->text);
	return measured;
}

static int save_histogram(void *context, const struct trace_snapshot_event *event, const char *path,
			  struct error *err)
{
	struct rtla_run *run = context;

	actions_print(run->out_fd, "  Saving event %s:%s hist to %s\n", event->system, event->name,
		      path);
	return trace_snapshot_save_histogram(run_trace_snapshot(run->run), event, path, err);
}

static int exit_status(const struct rtla_run *run, size_t measured, bool has_stopped,
		       struct error *err)
{
	const struct noise_result *noise = &run->result.noise;

	if (run->first_rc < 0) {
		*err = run->first_error;
		return run->first_rc;
	}
	if (!measured && !noise->was_interrupted)
		return error_set(err, ENODATA, "no CPU was measured");
	if (has_stopped)
		return STATUS_LIMIT;
	if (run->doubt)
		return error_set(err, ENODATA, "%s", run->doubt);
	if (noise->abort_reason[0])
		return error_set(err, EBUSY, "%s", noise->abort_reason);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpu->lost_gaps && run->options->has_limit)
			return error_set(err, EOVERFLOW,
					 "a lost sample may have been over the stop limit");
	return STATUS_DONE;
}

/* Every step is tried even if another has failed, so that no part of the run is lost. */
static int finish(struct rtla_run *run, struct error *err)
{
	const struct rtla_options *options = run->options;
	bool has_stopped = run->hit.is_pending && !continues_after_hit(run);

	freeze_trace(run);
	/* A huge table or a shell action may block on standard output, and tracing must not go on.
	 */
	run_stop_tracing_before_long_wait(run->run);
	announce(run, &run->result.noise);
	rtla_stats_keep_measured(&run->stats, &run->result.noise);
	keep_first_error(run, show_table(run, run->result.noise.duration_ns, err), err);

	size_t measured = log_omissions(run);
	run->tool->conclude(run, has_stopped);
	noise_result_drop_gaps(&run->result.noise);
	if (options->json) {
		int rc = result_save(&run->result, options->json, err);
		keep_first_error(run, rc == -EPIPE ? 0 : rc, err);
	}
	if (run->hit.is_pending)
		handle_hit(run, 0);
	keep_first_error(run, rtla_for_each_histogram(options, save_histogram, run, err), err);
	run_actions(run, &options->on_end, 0);
	return exit_status(run, measured, has_stopped, err);
}

int rtla_run(struct rtla_run *run, struct error *err)
{
	struct rtla_options *options = run->options;

	options->request.hooks.observer.context = run;
	options->request.hooks.on_progress = on_progress;
	options->request.hooks.gap_log = &run->gap_log;
	run->frame_due_ns = NS_PER_S + FRAME_LAG_NS;
	run->out_fd =
		options->json && str_equal(options->json, "-") ? STDERR_FILENO : STDOUT_FILENO;
	run->stats.bucket_size = options->bucket_size;
	run->stats.entries = options->is_hist ? options->entries : 0;

	int rc = run_measure(&options->request, &run->run, &run->result, err);
	if (rc < 0)
		return rc;
	rc = run_finish(run->run, &run->gap_log, err);
	if (rc < 0)
		return rc;
	return finish(run, err);
}

void rtla_run_free(struct rtla_run *run)
{
	output_before_long_wait(NULL, NULL);
	run_close(run->run);
	gap_log_move(&run->gap_log, &run->result.noise);
	result_free(&run->result);
	rtla_stats_free(&run->stats);
	rtla_options_free(run->options);
}
