#include "base/log.h"
#include "base/signals.h"
#include "cli/screen.h"
#include "cli/values.h"

struct live {
	struct run_request request;
	struct result result;
	struct top_model model;
	struct top top;
	int failure;
	struct error *err;
};

static const struct cli_flag flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, offsetof(struct live, request.cpus.measured),
	  "watch these, like 1,3-5 (default: all)" },
	{ 'p', "pid", "PID", parse_pid, offsetof(struct live, request.options.passive.pid),
	  "watch this process, its threads and its children (default: each CPU's main user)" },
	{ 'H', "house-keeping", "CPUS", parse_cpus,
	  offsetof(struct live, request.cpus.housekeeping), "run quietcore itself on these" },
	{ 0 },
};

static void on_start(void *context)
{
	struct live *live = context;

	live->failure = top_model_open(&live->model, &live->result.noise, live->request.root,
				       &live->request.cpus.measured, live->err)
				?: screen_open(live->err);
	if (!live->failure)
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

	return live->failure || !screen_wait(&live->top, ns) || signals_wait(0);
}

static int run(const struct command *command, int argc, char **argv, struct error *err)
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
	struct run *measurement = NULL;
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &live, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	signals_hold();
	live.request.root = arguments.root;
	top_take_key(&live.top, 'n');
	rc = live.request.options.passive.pid
		     ? find_process(arguments.root, &live.request.options.passive.pid, err)
		     : 0;
	rc = rc ?: screen_check(err) ?: run_measure(&live.request, &measurement, &live.result, err) ?: live.failure;
	screen_close();
	if (rc == 0 && live.result.noise.workload.has_ended)
		log_line("process %d has ended", live.request.options.passive.pid);
	top_model_free(&live.model);
	run_close(measurement);
	result_free(&live.result);
	return rc;
}

const struct command top_command = {
	.name = "top",
	.summary = "show each CPU's noise and its causes, live",
	.description =
		"Watches the CPUs passively, and shows what their workloads lose, and to whom. "
		"Enter shows one CPU's causes and latest spikes, and ? the other keys. It needs "
		"root.",
	.flags = { flags },
	.examples = "  quietcore top\n  quietcore top -c 2-5\n  quietcore top -p 4711\n",
	.run = run,
};
