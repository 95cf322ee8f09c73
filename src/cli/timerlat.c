/* The commands timerlat hist and timerlat top: their limits, and the analysis of a stop. */

#include <string.h>

#include "base/log.h"
#include "base/signals.h"
#include "cli/rtla_run.h"
#include "cli/timerlat_flags.h"
#include "run/observers/task_log.h"

struct timerlat {
	struct rtla_run run;
	struct timerlat_options options;
	struct timerlat_stop stop; /* it has no chain until a wake-up has stopped the run */
	struct task_log tasks;
	uint64_t idle_max_ns; /* the longest IRQ latency of an idle CPU */
	int idle_max_cpu;
};

static void keep_stop(struct timerlat *timerlat, int cpu, const struct noise_gap *gap,
		      enum rtla_latency which)
{
	struct noise_link *chain = calloc(gap->chain_count + 1, sizeof(*chain));

	if (!chain) {
		timerlat->run.stats_error = -ENOMEM;
		return;
	}
	memcpy(chain, gap->chain, gap->chain_count * sizeof(*chain));
	timerlat->stop = (struct timerlat_stop){ cpu, which, *gap,
						 .stack_format = timerlat->options.stack_format };
	timerlat->stop.wakeup.chain = chain;
	gap_log_add(&timerlat->run.gap_log, cpu, gap);
	task_log_choose_moment(&timerlat->tasks, gap->at_ns + gap->duration_ns);
}

static bool check_limits(struct timerlat *timerlat, int cpu, const struct noise_gap *gap,
			 const uint64_t *latencies_ns)
{
	static const char *const names[RTLA_LATENCIES] = { "an IRQ", "a thread", "a user" };
	const struct timerlat_options *options = &timerlat->options;
	char what[64];

	for (enum rtla_latency which = 0; which < RTLA_LATENCIES; which++) {
		uint64_t limit_ns =
			which == RTLA_IRQ ? options->irq_limit_ns : options->thread_limit_ns;

		if (!limit_ns || latencies_ns[which] < limit_ns)
			continue;
		STR_FORMAT(what, "%s latency of %ju us", names[which],
			   (uintmax_t)(latencies_ns[which] / NS_PER_US));
		if (!rtla_run_hit_by_sample(&timerlat->run, cpu, gap, what))
			return false;
		if (!timerlat->stop.wakeup.chain)
			keep_stop(timerlat, cpu, gap, which);
		return true;
	}
	return false;
}

static bool on_gap(void *context, int cpu, const struct noise_gap *gap)
{
	struct timerlat *timerlat = context;
	struct rtla_run *run = &timerlat->run;
	/* If the switch was not seen, the whole wake-up is the nearest figure, and never too low.
	 */
	const uint64_t latencies_ns[RTLA_LATENCIES] = {
		[RTLA_IRQ] = gap->wakeup.irq_ns,
		[RTLA_THREAD] = gap->wakeup.thread_ns ?: gap->duration_ns,
		[RTLA_USER] = run->stats.shows[RTLA_USER] ? gap->duration_ns : 0,
	};

	if (!run->stats_error)
		run->stats_error = rtla_stats_add_wakeup(&run->stats, cpu, latencies_ns);
	if (gap->wakeup.is_from_idle && gap->wakeup.irq_ns > timerlat->idle_max_ns) {
		timerlat->idle_max_ns = gap->wakeup.irq_ns;
		timerlat->idle_max_cpu = cpu;
	}
	if (timerlat->options.irq_limit_ns && !gap->wakeup.irq_ns && !gap->wakeup.is_overrun &&
	    gap->duration_ns >= timerlat->options.irq_limit_ns)
		run->doubt = "a wake-up may have reached the limit of -i, but its interrupt was "
			     "not traced";
	return check_limits(timerlat, cpu, gap, latencies_ns);
}

static void on_event(void *context, int cpu, const struct trace_event *event)
{
	task_log_take(&((struct timerlat *)context)->tasks, cpu, event);
}

static bool has_tracer(const struct noise_result *noise)
{
	return noise_engine_has(noise_engine_named(noise->engine), NOISE_TRAIT_KERNEL_TRACER);
}

static void announce(struct rtla_run *run, const struct noise_result *noise)
{
	const struct timerlat_options *options = &((struct timerlat *)run)->options;
	const struct run_request *request = &run->options->request;
	struct cpuset cpus = noise_result_cpus(noise);

	/* Readers find a CPU by its position, so one without samples must keep its columns. */
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		run->stats_error = run->stats_error ?: rtla_stats_choose_cpu(&run->stats, cpu->cpu);
	log_line("measuring %s with the %s engine, period %s", cpuset_label(&cpus).text,
		 noise->engine, duration_label_exact(request->options.sleep.period_ns).text);
	if (run->options->debug)
		log_line("debug: priority %s, irq %ju us, thread %ju us, stack %ju us, source %s, "
			 "trace %s, cgroup %s",
			 noise->loop.priority, (uintmax_t)(options->irq_limit_ns / NS_PER_US),
			 (uintmax_t)(options->thread_limit_ns / NS_PER_US),
			 (uintmax_t)(options->stack_limit_ns / NS_PER_US),
			 noise->source[0] ? noise->source : "none",
			 request->trace_snapshot ? "on" : "off",
			 request->options.loop.cgroup ?: "unchanged");
}

static void write_top(struct rtla_run *run, struct page *page, uint64_t elapsed_ns)
{
	timerlat_write_top(page, &run->stats, elapsed_ns);
}

static void log_omissions(struct rtla_run *run)
{
	const struct noise_result *noise = &run->result.noise;
	const struct trace_snapshot_request *trace = run->options->request.trace_snapshot;
	uint64_t missed = 0;

	if (noise->not_traced[0] && !has_tracer(noise))
		log_line(
			"IRQ latencies are unknown, and the thread latencies include the return to "
			"user space: %s",
			noise->not_traced);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		missed += cpu->latency.missed;
	if (missed)
		log_line("%ju period%s missed while a wake-up was late", (uintmax_t)missed,
			 missed == 1 ? " was" : "s were");
	FOR_EACH(step, trace ? trace->steps : NULL, trace->step_count)
		if (step->type == TRACE_SNAPSHOT_EVENT && str_after(step->text, "osnoise") &&
		    !has_tracer(noise))
			log_line("warning: -e %s recorded nothing, as only the kernel's tracer "
				 "makes "
				 "such events",
				 step->text);
}

/* The stack is where the blocking thread was seen, or else where the late interrupt came in. */
static const struct frames *find_stack(const struct timerlat *timerlat)
{
	const struct noise_result *noise = &timerlat->run.result.noise;
	const struct noise_cpu *cpu = noise_result_cpu(noise, timerlat->stop.cpu);
	uint64_t limit_ns = timerlat->options.stack_limit_ns, position = 0;

	if (!limit_ns || timerlat->stop.wakeup.duration_ns < limit_ns || !cpu->gap_count)
		return NULL;
	FOR_EACH(link, cpu->gaps->chain, cpu->gaps->chain_count) {
		pid_t tid = task_shown_tid(&link->id.task);

		if (latency_step_is(LATENCY_STEP_LATE_IRQ, &link->id))
			position = link->origin_stack;
		else if (link->id.kind == CAUSE_THREAD && link->stack && !link->is_at_sleep &&
			 tid == timerlat->stop.wakeup.wakeup.interrupted_tid &&
			 (!position || timerlat->stop.which != RTLA_IRQ))
			position = link->stack;
	}
	return noise_result_gap_stack(noise, position);
}

static void add_analysis(struct timerlat *timerlat, struct buf *out)
{
	const struct noise_result *noise = &timerlat->run.result.noise;

	timerlat->stop.stack = find_stack(timerlat);
	timerlat_write_analysis(out, &timerlat->stop);
	if (timerlat->idle_max_ns)
		buf_printf(out, "\nMax timerlat IRQ latency from idle: %.2f us in cpu %d\n",
			   (double)timerlat->idle_max_ns / (double)NS_PER_US,
			   timerlat->idle_max_cpu);
	if (!timerlat->options.dumps_tasks)
		return;
	buf_puts(out, "\nPrinting CPU tasks:\n");
	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		const struct task_log_entry *task = task_log_find(&timerlat->tasks, cpu->cpu);

		timerlat_write_task(out, cpu->cpu, task ? task->name : NULL, task ? task->tid : 0);
	}
}

static void conclude(struct rtla_run *run, bool has_stopped)
{
	struct timerlat *timerlat = (struct timerlat *)run;
	AUTO_BUF struct buf text = { 0 };

	idle_flags_undo(&timerlat->options.idle);
	if (has_stopped)
		buf_puts(&text, "rtla timerlat hit stop tracing\n");
	else if (timerlat->options.is_analysis_only)
		buf_printf(&text, "  Max latency was %ju\n",
			   (uintmax_t)(MAX(rtla_stats_of_all(&run->stats, RTLA_THREAD).max_ns,
					   rtla_stats_of_all(&run->stats, RTLA_USER).max_ns) /
				       NS_PER_US));
	if (timerlat->stop.wakeup.chain && !timerlat->options.skips_analysis)
		add_analysis(timerlat, &text);
	actions_print(run->out_fd, "%s", buf_str(&text));
}

static int limit_idle_states(struct timerlat_options *options, struct error *err)
{
	const struct run_request *request = &options->rtla.request;
	const struct cpuset *chosen = &request->cpus.measured;
	struct host host;
	int rc = host_read(request->root, &host, err) ?: host_check_online(&host, chosen, err);

	if (rc < 0)
		return rc;
	rc = idle_flags_request(&options->idle, request->root, err);
	if (rc < 0)
		return error_wrap(err, rc, "--dma-latency");
	return idle_flags_limit(&options->idle, request->root,
				cpuset_is_empty(chosen) ? &host.online : chosen, err);
}

static void timerlat_free(struct timerlat *timerlat)
{
	idle_flags_undo(&timerlat->options.idle);
	rtla_run_free(&timerlat->run);
	task_log_free(&timerlat->tasks);
	free(timerlat->stop.wakeup.chain);
}

static int run_mode(const struct command *command, int argc, char **argv, struct error *err)
{
	static const struct rtla_tool tool = { announce, write_top, log_omissions, conclude,
					       "raise -p" };
	__attribute__((cleanup(timerlat_free))) struct timerlat timerlat = {
		.run = { &tool, &timerlat.options.rtla },
		.options.rtla = { RTLA_DEFAULT_OPTIONS, .request.hooks.observer.on_gap = on_gap,
				  .default_trace_file = TIMERLAT_TRACE_FILE,
				  .limit_flags = "-i, -T or -a",
				  .is_hist = command == &timerlat_hist_command },
	};
	struct timerlat_options *options = &timerlat.options;
	struct run_request *request = &options->rtla.request;
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, options, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	signals_hold();
	request->root = arguments.root;
	rc = timerlat_options_complete(options, err) ?: limit_idle_states(options, err);
	if (rc < 0)
		return rc;
	if (options->dumps_tasks)
		request->hooks.observer.on_event = on_event;
	timerlat.run.hides_table = options->is_analysis_only;
	timerlat.run.stats = (struct rtla_stats){
		.is_in_ns = options->is_in_ns,
		.shows = { !options->hides_irq, !options->hides_thread,
			   request->options.sleep.has_user_threads },
	};
	return rtla_run(&timerlat.run, err);
}

#define HOW_IT_MEASURES                                                                         \
	"A real-time thread on each measured CPU, even one that is in use, sleeps on a timer. " \
	"Each latency counts from the deadline: until the timer's interrupt, and until the "    \
	"thread runs. Values marked US are in microseconds."

const struct command timerlat_top_command = {
	.name = "timerlat top",
	.summary = "show a live summary of timer latency, as rtla timerlat top does",
	.description =
		"Shows each CPU's latest, least, average and longest latency, with the flags "
		"and layout of rtla timerlat top, on any kernel. " HOW_IT_MEASURES
		" quietcore timerlat alone does the same; for a histogram, use timerlat hist.",
	.flags = { timerlat_flags, timerlat_top_flags, rtla_flags, rtla_top_flags },
	.examples =
		"  quietcore timerlat top -c 2-5 -d 1m -q    one table, after a minute\n"
		"  quietcore timerlat top -c 3 -a 50         explain a latency of 50 us or more\n",
	.help_to_stderr = true,
	.run = run_mode,
};

const struct command timerlat_hist_command = {
	.name = "timerlat hist",
	.summary = "print a histogram of timer latency, as rtla timerlat hist does",
	.description = "Prints a histogram of each CPU's latencies at the end of the run, with the "
		       "flags and layout of rtla timerlat hist, on any kernel. " HOW_IT_MEASURES,
	.flags = { timerlat_flags, timerlat_hist_flags, rtla_flags, rtla_hist_flags },
	.examples = "  quietcore timerlat hist -c 2-5 -d 1m --dma-latency 0\n"
		    "  quietcore timerlat hist -c 3 -u -p 100 -E 1000 --json latency.json\n",
	.help_to_stderr = true,
	.run = run_mode,
};
