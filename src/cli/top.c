/* The top command: a passive run whose hooks drive the live screen. */

#include "base/log.h"
#include "base/signals.h"
#include "cli/screen.h"
#include "cli/values.h"

struct live {
	struct run_request request;
	const char *process;
	struct result result;
	struct top_model model;
	struct top top;
	int start_rc; /* of on_start, which cannot return it; the run then ends at its first wait */
	struct error *err;
};

static const struct cli_flag flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, offsetof(struct live, request.cpus.measured),
	  "the CPUs to watch, such as 1,3-5 (default: all)" },
	{ 'p', "pid", "PID|NAME", parse_process, offsetof(struct live, process),
	  "watch this process, its threads and its children, and show their stalls (default: the "
	  "busiest thread on each CPU)" },
	THREAD_FLAG(offsetof(struct live, request.options.passive.picked)),
	{ 'H', "house-keeping", "CPUS", parse_cpus,
	  offsetof(struct live, request.cpus.housekeeping), "run quietcore itself on these CPUs" },
	PERIOD_FLAG(offsetof(struct live, request.options.sleep.period_ns)),
	SOURCE_FLAG(offsetof(struct live, request.options.source)),
	{ 0 },
};

static void on_start(void *context)
{
	struct live *live = context;

	live->start_rc = top_model_open(&live->model, &live->result.noise, live->request.root,
					&live->request.cpus.measured, live->err);
	if (live->start_rc < 0)
		return;
	live->start_rc = screen_open(live->err);
	if (live->start_rc < 0)
		return;
	screen_draw(&live->top);
}

static bool on_gap(void *context, int cpu, const struct noise_gap *gap)
{
	top_model_take_gap(&((struct live *)context)->model, cpu, gap);
	return false;
}

static bool on_progress(void *context, const struct run_progress *progress)
{
	struct live *live = context;

	if (top_model_update(&live->model, progress))
		screen_draw(&live->top);
	return false;
}

static bool wait_for_key(void *context, uint64_t ns)
{
	struct live *live = context;

	return live->start_rc < 0 || !screen_wait(&live->top, ns) || signals_wait(0);
}

static int watch(struct live *live, struct error *err)
{
	struct run *run = NULL;
	int rc = run_measure(&live->request, &run, &live->result, err);

	if (rc == 0)
		rc = live->start_rc;
	/* Closing takes a second, so the terminal is restored first, unless the run has failed. */
	screen_close();
	if (rc == 0 && live->result.noise.workload.has_ended)
		log_line("process %d has ended", live->request.options.passive.pid);
	top_model_free(&live->model);
	run_close(run);
	result_free(&live->result);
	return rc;
}

static int run_top(const struct command *command, int argc, char **argv, struct error *err)
{
	struct live live = { .request = { .cpus.defaults_to_all = true,
					  .options.threshold_ns = NS_PER_US,
					  .engine = noise_engine_with(NOISE_TRAIT_PASSIVE),
					  .options.passive.skips_faults = true,
					  .hooks.observer = { on_gap, .context = &live },
					  .hooks.on_progress = on_progress,
					  .hooks.on_start = on_start,
					  .hooks.wait = wait_for_key },
			     .top = { &live.model, &live.result },
			     .err = err };
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &live, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	signals_hold();
	live.request.root = arguments.root;
	top_take_key(&live.top, 'n'); /* sorts by noise */
	if (live.request.options.passive.picked.count && !live.process)
		return error_set(err, EINVAL,
				 "--thread picks among a process's threads; give -p too");
	if (live.request.options.sleep.period_ns && live.process)
		return error_set(err, EINVAL, "give either --period or -p, not both");
	choose_sleeping_engine(&live.request);
	live.top.period_ns = live.request.options.sleep.period_ns;
	if (live.process) {
		live.request.options.passive.follows_stalls = true;
		live.request.options.passive.skips_faults = false;
		rc = find_process(arguments.root, live.process, &live.request.options.passive.pid,
				  err);
		if (rc < 0)
			return rc;
	}
	rc = screen_check(err);
	if (rc < 0)
		return rc;
	return watch(&live, err);
}

const struct command top_command = {
	.name = "top",
	.summary = "show each CPU's noise and its causes, live",
	.description =
		"Shows, once a second, how much time the work on each CPU loses to interrupts and "
		"other threads, and which of them take it. It only traces the kernel and runs no "
		"busy loop, so it can run beside a production workload. Press Enter for a CPU's "
		"causes and latest spikes, ? for help, and q to quit. With --period, it shows how "
		"late "
		"a sleeping thread is woken on each CPU. It needs root.",
	.flags = { flags },
	.examples = "  quietcore top            every CPU, noisiest first\n"
		    "  quietcore top -c 2-5     only CPUs 2 to 5\n"
		    "  quietcore top -p 4711    what process 4711 loses, wherever it runs\n",
	.run = run_top,
};
