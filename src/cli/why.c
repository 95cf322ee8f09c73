/* The command `why`: one measurement, from its flags to its report and its exit status. */
#include <signal.h>

#include "base/log.h"
#include "base/output.h"
#include "base/signals.h"
#include "cli/values.h"
#include "cli/why_flags.h"
#include "result/file.h"
#include "result/verdict.h"
#include "view/report.h"

#define DEFAULT_DURATION_NS (5 * NS_PER_S)
/* If the recorder's last files take longer than this, tracing is stopped in the meantime. */
#define FLUSH_TIMEOUT_NS (2 * NS_PER_S)
#define PROGRESS_STEP_NS (200 * NS_PER_MS)

static const char *gap_noun(const struct why *why)
{
	return why->request.options.sleep.period_ns ? "wake-up" : "gap";
}

static void show_progress(struct why *why, const struct run_progress *progress)
{
	uint64_t gaps = 0, max_ns = 0, now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t duration_ns = why->request.duration_ns;

	if (now_ns < why->progress_due_ns)
		return;
	why->progress_due_ns = now_ns + PROGRESS_STEP_NS;
	FOR_EACH(cpu, progress->so_far->cpus, progress->so_far->cpu_count) {
		gaps += cpu->count;
		max_ns = MAX(max_ns, cpu->max_ns);
	}
	if (progress->is_warming_up)
		log_progress("Warming up");
	else
		log_progress(
			"Measuring: %.1f s%s%s, %ju %s%s, longest %s (Ctrl-C reports now)",
			(double)progress->elapsed_ns / (double)NS_PER_S, duration_ns ? " of " : "",
			duration_ns ? duration_label_exact(duration_ns).text : "", (uintmax_t)gaps,
			gap_noun(why), plural(gaps), duration_label(max_ns).text);
}

static bool on_progress(void *context, const struct run_progress *progress)
{
	struct why *why = context;

	/* Until every CPU has reported once there is nothing to save, so SIGUSR1 stays pending. */
	if (why->recorder)
		recorder_poll(why->recorder, progress->run,
			      progress->elapsed_ns > PROGRESS_STEP_NS && signals_poll(SIGUSR1));
	if (why->launch.words)
		return launch_has_ended(&why->launch);
	show_progress(why, progress);
	return false;
}

static void on_start(void *context)
{
	struct why *why = context;

	if (why->recorder && recorder_warn_of_disk(why->recorder, &why->disk_warning))
		log_line("%s", why->disk_warning.text);
	if (why->launch.words)
		launch_release(&why->launch);
}

static void on_stall(void *context, const struct noise_thread *thread, const struct stall *stall)
{
	struct why *why = context;

	if (why->recorder)
		recorder_take_stall(why->recorder, thread, stall);
	spike_command_take_stall(&why->on_spike, thread, stall);
}

static bool on_gap(void *context, int cpu, const struct noise_gap *gap)
{
	struct why *why = context;

	if (why->recorder)
		recorder_take_gap(why->recorder, cpu, gap);
	if (why_gap_spike_ns(why) && gap->duration_ns > why_gap_spike_ns(why))
		spike_command_take_gap(&why->on_spike, cpu, gap);
	if (why->exports.timeline)
		gap_log_add(&why->gap_log, cpu, gap);
	return false;
}

static void on_event(void *context, int cpu, const struct trace_event *event)
{
	recorder_take_event(((struct why *)context)->recorder, cpu, event);
}

static int find_workload(struct why *why, struct error *err)
{
	struct noise_passive_options *passive = &why->request.options.passive;
	const char *root = why->request.root;
	int rc = 0;

	if (why->process)
		return find_process(root, why->process, &passive->pid, err);
	if (why->cgroup)
		rc = find_cgroup(root, why->cgroup, &why->cgroup_folder, err);
	else if (why->job)
		rc = find_job(root, why->job, &why->cgroup_folder, err);
	passive->cgroup = why->cgroup_folder.data;
	return rc;
}

static int prepare(struct why *why, char **program, const struct result *result, struct error *err)
{
	struct run_request *request = &why->request;

	choose_sleeping_engine(request);

	int rc = why_check_flags(why, program, err);
	if (rc < 0)
		return rc;
	why_set_limits(why);
	if (!request->options.stacks_above_ns && !why->takes_no_stacks)
		request->options.stacks_above_ns = DEFAULT_STACKS_ABOVE_US * NS_PER_US;
	if (why_passive_flag(why, program))
		request->engine = noise_engine_with(NOISE_TRAIT_PASSIVE);
	if (!request->duration_ns && !program && !why->out)
		request->duration_ns =
			MAX(DEFAULT_DURATION_NS, 3 * request->options.sleep.period_ns);
	if (program) {
		rc = launch_prepare(&why->launch, program, &request->cpus.measured, err);
		if (rc < 0)
			return rc;
		request->options.passive.pid = why->launch.pid;
	}
	rc = find_workload(why, err);
	if (rc < 0 || !why->out)
		return rc;
	signals_block(SIGUSR1);
	request->hooks.observer.on_event = on_event;
	return recorder_open(&why->recorder, why->above_ns, why->out, request, result, err);
}

/* If only the last step fails, `*measurement` is a run that the caller has to close. */
static int measure(struct why *why, char **program, struct run **run, struct result *result,
		   struct error *err)
{
	int rc = prepare(why, program, result, err);

	if (rc < 0)
		return rc;
	rc = run_measure(&why->request, run, result, err);
	if (rc < 0)
		return rc;
	return run_finish(*run, &why->gap_log, err);
}

static int add_notes(struct why *why, struct result *result, struct error *err)
{
	const char *longest_file = why->recorder ? recorder_longest(why->recorder) : NULL;

	if (why->disk_warning.text[0] && result_add_note(result, "%s.", why->disk_warning.text) < 0)
		return error_no_memory(err);
	if (longest_file &&
	    result_add_note(result, "The longest %s's file is %s.",
			    result->recording.takes_stalls ? "stall" : gap_noun(why),
			    longest_file) < 0)
		return error_no_memory(err);
	if (spike_command_finish(&why->on_spike, result) < 0)
		return error_no_memory(err);
	if (why->gap_log.floor_ns &&
	    result_add_note(result,
			    "The timeline has only the gaps over %s, as it holds at most %d.",
			    duration_label(why->gap_log.floor_ns).text, GAP_LOG_LIMIT) < 0)
		return error_no_memory(err);
	return 0;
}

static int show_report(const struct why *why, const struct result *result, struct error *err)
{
	AUTO_PAGE struct page page = page_new();

	page.shows_all = why->exports.shows_all;

	int rc = report_write(&page, result, err);
	if (rc < 0)
		return rc;
	return page_show(&page, err);
}

/* Every step is tried even if an earlier one fails, so that a long run is not lost. */
static int save_and_show(struct why *why, struct result *result, struct error *err)
{
	bool must_workload_last = why->request.duration_ns && !why->launch.words;
	struct verdict_limits limits = { why->max_gap_ns, why->max_stall_ns, why->max_latency_ns };
	struct error step;
	int rc = 0;

	if (why->recorder)
		rc = recorder_finish(why->recorder, &result->recording, err);
	if (limits.max_gap_ns || limits.max_stall_ns || limits.max_latency_ns)
		verdict_judge(result, limits, must_workload_last);
	log_keep_first(&rc, err, add_notes(why, result, &step), &step);
	log_keep_first(&rc, err, exports_save(&why->exports, result, NULL, &step), &step);
	/* The lists of all gaps are for the timeline, and would make the file very large. */
	noise_result_drop_gaps(&result->noise);
	if (why->json)
		log_keep_first(&rc, err, result_save(result, why->json, &step), &step);
	if (!why_prints_a_file(why))
		log_keep_first(&rc, err, show_report(why, result, &step), &step);
	return rc;
}

/* Returns the exit status, or a negated errno. */
static int conclude(struct why *why, struct run *run, struct result *result, struct error *err)
{
	if (why->recorder && !recorder_flush(why->recorder, FLUSH_TIMEOUT_NS))
		run_stop_tracing(run);
	/* The command could not be started, so there is nothing to report. */
	if (why->launch.failure)
		return STATUS_DONE;

	int rc = save_and_show(why, result, err);
	if (rc < 0)
		return rc;
	if (result->verdict == VERDICT_FAIL)
		return STATUS_LIMIT;
	if (result->noise.abort_reason[0])
		return error_set(err, EBUSY, "%s", result->noise.abort_reason);
	return result->verdict == VERDICT_INCONCLUSIVE ? STATUS_ERROR : STATUS_DONE;
}

static int run_why(const struct command *command, int argc, char **argv, struct error *err)
{
	struct why why = { .request = { .options.threshold_ns = NS_PER_US,
					.reads_contention = true,
					.hooks.observer = { on_gap, .context = &why,
							    .on_stall = on_stall },
					.options.passive.follows_stalls = true,
					.hooks.gap_log = &why.gap_log,
					.hooks.on_progress = on_progress,
					.hooks.on_start = on_start },
			   .launch = LAUNCH_NONE };
	AUTO_RESULT struct result result = { 0 };
	struct run *run = NULL;
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &why, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	signals_hold();
	why.request.root = arguments.root;
	rc = measure(&why, arguments.program, &run, &result, err);
	log_progress_clear();
	launch_pass_signal(&why.launch);
	launch_has_ended(&why.launch);
	if (rc == 0)
		rc = conclude(&why, run, &result, err);
	run_close(run);
	if (why.recorder)
		recorder_free(why.recorder);
	gap_log_move(&why.gap_log, &result.noise);
	buf_free(&why.cgroup_folder);

	int command_status = launch_finish(&why.launch);
	/* Nothing is being measured any more, so a slow reader of the output can do no harm. */
	if (!log_finish() && rc >= 0)
		rc = STATUS_ERROR;
	if (!command_status)
		return rc;
	/* The status of a command that failed becomes ours, even if we have an error to report. */
	return rc < 0 ? command_status | STATUS_WITH_ERROR : command_status;
}

const struct command why_command = {
	.name = "why",
	.summary = "measure the latency that CPUs suffer, and name its causes",
	.description =
		"Finds what causes latency spikes and jitter on CPUs. A gap is a stretch of time "
		"in "
		"which something else, such as another thread, an interrupt or firmware, took the "
		"CPU. quietcore times every gap, names its causes, and says what to do about them. "
		"It runs a busy loop on each free CPU, and only traces a CPU that is in use, a "
		"running process (-p), a cgroup, a Slurm job or a COMMAND. For a traced thread, it "
		"also explains each stall: a lock, page faults, I/O or a long system call. "
		"With --period, it measures and explains how late a sleeping thread is woken. "
		"Naming the causes needs root.",
	.operands = "[-- COMMAND...]",
	.takes_program = true,
	.flags = { why_flags, export_flags },
	.examples =
		"  quietcore why                           measure the default CPUs for 5 seconds\n"
		"  quietcore why -c 2-5 -d 1m --json a.json\n"
		"  quietcore why -c 3 -P f:80              the gaps that a FIFO thread would see\n"
		"  quietcore why -d 10m --max-gap 20       fail if any gap is over 20 us\n"
		"  quietcore why --period 1000 --max-latency 100   wake-up latency\n"
		"  quietcore why -p 4711 --html run.html   trace a running process\n"
		"  quietcore why -p trader --thread poller --max-stall 200\n"
		"  quietcore why --job 211 -d 1m           trace all threads of a Slurm job\n"
		"  quietcore why -c 3 -- ./trader --fast   run a command on CPU 3, and trace it\n"
		"  quietcore why -p 4711 --record-above 50 --out spikes\n",
	.run = run_why,
};
