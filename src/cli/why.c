#include <signal.h>

#include "base/log.h"
#include "base/outfile.h"
#include "base/output.h"
#include "base/signals.h"
#include "cli/exports.h"
#include "cli/launch.h"
#include "cli/values.h"
#include "result/file.h"
#include "result/verdict.h"
#include "run/recorder/recorder.h"
#include "view/report.h"

#define DEFAULT_DURATION_NS (5 * NS_PER_S)
/* If the recorder's last files take longer, tracing is closed before we wait for them. */
#define FLUSH_PATIENCE_NS (2 * NS_PER_S)
#define PROGRESS_STEP_NS (200 * NS_PER_MS)

struct why {
	struct exports exports;
	struct run_request request;
	bool is_passive;
	uint64_t max_gap_ns, above_ns;
	const char *json, *out;

	int printed; /* files that take the report's place on standard output */
	struct launch launch;
	struct recorder *recorder;
	struct error disk_warning;
	struct gap_log gap_log;
	uint64_t progress_due_ns;
};

#define AT(member) offsetof(struct why, member)

static const struct cli_flag flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, AT(request.cpus.measured),
	  "measure these, like 1,3-5 (default: the isolated CPUs, or else all but one core)" },
	{ 'd', "duration", "TIME", parse_duration, AT(request.duration_ns),
	  "like 500ms, 30, 1m30s or 2d (default: 5s; a command or a recording has no end)" },
	{ 'T', "threshold", "US", parse_gap, AT(request.options.threshold_ns),
	  "the shortest gap that counts (default: 1)" },
	{ 'P', "priority", "PRIORITY", parse_priority, AT(request),
	  "measure at o:NICE, f:N (FIFO), r:N (round robin) or d:RUNTIME:PERIOD" },
	{ 'H', "house-keeping", "CPUS", parse_cpus, AT(request.cpus.housekeeping),
	  "run quietcore's own reader on these" },
	{ 0, "warm-up", "TIME", parse_time, AT(request.warm_up_ns),
	  "run the loop this long before anything counts" },
	{ 0, "engine", "ENGINE", parse_engine, AT(request.engine),
	  "probe (the default), or the kernel's osnoise tracer" },
	{ 0, "force", NULL, parse_switch, AT(request.options.loop.is_forced),
	  "probe occupied CPUs too, and those with a pinned thread at a real-time priority; this "
	  "takes time from their work" },
	{ 0, "passive", NULL, parse_switch, AT(is_passive),
	  "run no loop; watch what each CPU's main user suffers" },
	{ 'p', "pid", "PID", parse_pid, AT(request.options.passive.pid),
	  "run no loop; watch this process, its threads and its children" },
	{ 0, "max-gap", "US", parse_gap, AT(max_gap_ns),
	  "give a verdict: status 0 if no gap is longer, 2 if one is, 1 if the run cannot tell" },
	{ 0, "record-above", "US", parse_gap, AT(above_ns),
	  "save a result file for each longer gap, and one on SIGUSR1; the 100 longest are kept" },
	{ 0, "out", "DIR", parse_path, AT(out), "the folder for those files" },
	{ 0, "json", "FILE", parse_path, AT(json),
	  "save the result too; - prints it in place of the report" },
	{ 0 },
};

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
		log_progress("Measuring: %.1f s%s%s, %ju gap%s, longest %s (Ctrl-C reports now)",
			     (double)progress->elapsed_ns / (double)NS_PER_S,
			     duration_ns ? " of " : "",
			     duration_ns ? duration_label_exact(duration_ns).text : "",
			     (uintmax_t)gaps, plural(gaps), duration_label(max_ns).text);
}

static bool on_progress(void *context, const struct run_progress *progress)
{
	struct why *why = context;

	/* Until every CPU has been seen, there is nothing to save, and the signal waits. */
	if (why->recorder)
		recorder_poll(why->recorder, progress->measurement,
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

static bool on_gap(void *context, int cpu, const struct noise_gap *gap)
{
	struct why *why = context;

	if (why->recorder)
		recorder_take_gap(why->recorder, cpu, gap);
	if (why->exports.timeline)
		gap_log_add(&why->gap_log, cpu, gap);
	return false;
}

static void on_event(void *context, int cpu, const struct noise_event *event)
{
	recorder_take_event(((struct why *)context)->recorder, cpu, event);
}

static int check_limit(const struct why *why, const char *flag, uint64_t limit_ns,
		       struct error *err)
{
	if (limit_ns && limit_ns < why->request.options.threshold_ns)
		return error_set(err, EINVAL,
				 "%s is below the threshold of %s, so a gap that breaks it could "
				 "go unseen; lower -T",
				 flag,
				 duration_label_exact(why->request.options.threshold_ns).text);
	return 0;
}

static int check_flags(struct why *why, char **program, struct error *err)
{
	struct run_request *request = &why->request;
	const char *of_loop = request->options.loop.has_priority ? "-P"
			      : request->options.loop.is_forced	 ? "--force"
			      : noise_engine_has(request->engine, NOISE_TRAIT_KERNEL_TRACER)
				      ? "--engine"
				      : NULL;

	why->is_passive |= request->options.passive.pid || program;
	why->printed = why->json && str_equal(why->json, "-");
	if (request->options.passive.pid && program)
		return error_set(err, EINVAL, "give either -p or a command, not both");
	if (why->is_passive && of_loop)
		return error_set(err, EINVAL, "%s is for a loop, and %s runs none", of_loop,
				 program			? "watching a command"
				 : request->options.passive.pid ? "-p"
								: "--passive");
	if (!why->above_ns != !why->out)
		return error_set(err, EINVAL, "--record-above and --out go together");

	int rc = check_limit(why, "--max-gap", why->max_gap_ns, err) ?: check_limit(why, "--record-above", why->above_ns, err) ?: exports_check(&why->exports, &why->printed, err);
	if (rc == 0 && program && why->printed)
		return error_set(err, EINVAL,
				 "standard output is the command's; name a file in place of -");
	return rc == 0 && why->json ? outfile_check(why->json, err) : rc;
}

static int prepare(struct why *why, char **program, const struct result *result, struct error *err)
{
	struct run_request *request = &why->request;
	int rc = check_flags(why, program, err);

	request->options.passive.limit_ns =
		MIN(why->max_gap_ns ?: why->above_ns, why->above_ns ?: why->max_gap_ns);
	if (why->is_passive)
		request->engine = noise_engine_with(NOISE_TRAIT_PASSIVE);
	if (!request->duration_ns && !program && !why->out)
		request->duration_ns = DEFAULT_DURATION_NS;
	if (rc == 0 && program) {
		rc = launch_prepare(&why->launch, program, &request->cpus.measured, err);
		request->options.passive.pid = why->launch.pid;
	}
	if (rc == 0 && request->options.passive.pid)
		rc = find_process(request->root, &request->options.passive.pid, err);
	if (rc == 0 && why->out) {
		signals_block(SIGUSR1);
		request->hooks.observer.on_event = on_event;
		rc = recorder_open(&why->recorder, why->above_ns, why->out, request, result, err);
	}
	return rc;
}

/* The report is shown even if a file cannot be saved, so that the run is not lost. */
static int deliver(struct why *why, struct result *result, struct error *err)
{
	AUTO_PAGE struct page page = page_new();
	struct error step;
	int rc = why->recorder ? recorder_finish(why->recorder, &result->recording, err) : 0;

	if (why->disk_warning.text[0])
		result_add_note(result, "%s.", why->disk_warning.text);
	if (why->recorder && recorder_longest(why->recorder))
		result_add_note(result, "The longest gap's file is %s.",
				recorder_longest(why->recorder));
	if (why->max_gap_ns)
		verdict_judge(result, why->max_gap_ns,
			     why->request.duration_ns && !why->launch.words);
	if (why->gap_log.floor_ns &&
	    result_add_note(result,
			    "The timeline has only the gaps over %s, as it holds at most %d.",
			    duration_label(why->gap_log.floor_ns).text, GAP_LOG_LIMIT) < 0)
		log_keep_first(&rc, err, error_no_memory(&step), &step);
	log_keep_first(&rc, err, exports_save(&why->exports, result, NULL, &step), &step);
	/* Those were the timeline's, and would swell the result file. */
	FOR_EACH(cpu, result->noise.cpus, result->noise.cpu_count) {
		noise_gaps_free(MOVE(cpu->gaps), cpu->gap_count);
		cpu->gap_count = 0;
	}

	if (why->json)
		log_keep_first(&rc, err, result_save(result, why->json, &step), &step);
	if (!why->printed)
		report_write(&page, result);
	log_keep_first(&rc, err, page_show(&page, &step), &step);
	return rc;
}

static int status_of(const struct result *result, struct error *err)
{
	if (result->noise.abort_reason[0] && result->verdict != VERDICT_FAIL)
		return error_set(err, EBUSY, "%s", result->noise.abort_reason);
	return result->verdict == VERDICT_FAIL		 ? STATUS_LIMIT
	       : result->verdict == VERDICT_INCONCLUSIVE ? STATUS_ERROR
							 : STATUS_DONE;
}

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	struct why why = { .request = { .options.threshold_ns = NS_PER_US,
					.reads_contention = true,
					.hooks.observer = { on_gap, .context = &why },
					.hooks.on_progress = on_progress,
					.hooks.on_start = on_start },
			   .launch = LAUNCH_NONE };
	AUTO_RESULT struct result result = { 0 };
	struct run *measurement = NULL;
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &why, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	signals_hold();
	why.request.root = arguments.root;
	rc = prepare(&why, arguments.program, &result, err)
		     ?: run_measure(&why.request, &measurement, &result, err);
	if (rc == 0)
		rc = run_finish(measurement, &why.gap_log, err);
	log_progress_clear();
	launch_pass_signal(&why.launch);
	launch_has_ended(&why.launch);
	if (rc == 0 && why.recorder && !recorder_flush(why.recorder, FLUSH_PATIENCE_NS))
		run_stop_tracing(measurement);
	if (rc == 0 && !why.launch.failure)
		rc = deliver(&why, &result, err) ?: status_of(&result, err);
	run_close(measurement);
	if (why.recorder)
		recorder_free(why.recorder);
	gap_log_move(&why.gap_log, &result.noise);

	int failure = launch_finish(&why.launch);
	if (failure && rc < 0)
		log_line("%s", err->text);
	/* Only now, when nothing is being measured any more, may a reader keep us waiting. */
	if (!output_finish() && rc >= 0)
		rc = STATUS_ERROR;
	return failure ?: rc;
}

const struct command why_command = {
	.name = "why",
	.summary = "measure the CPUs, and name what takes their time",
	.description = "Runs a loop on each free CPU, or watches a real workload, records every "
		       "gap, and names the thread, "
		       "interrupt or firmware behind each, with what to do about it. Naming the "
		       "causes needs root.",
	.operands = "[-- COMMAND...]",
	.takes_program = true,
	.flags = { flags, export_flags },
	.examples =
		"  quietcore why                           five seconds on the default CPUs\n"
		"  quietcore why -c 2-5 -d 1m --json a.json\n"
		"  quietcore why -c 3 -P f:80              what a real-time thread would suffer\n"
		"  quietcore why -d 10m --max-gap 20       fail if any gap is over 20 us\n"
		"  quietcore why -p 4711 --html run.html   what a running process suffers\n"
		"  quietcore why -c 3 -- ./trader --fast   run a command on CPU 3, and watch it\n"
		"  quietcore why -p 4711 --record-above 50 --out spikes\n",
	.run = run,
};
