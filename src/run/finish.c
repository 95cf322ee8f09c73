/* From what the engines have measured to a whole result. */

#include "base/duration.h"
#include "diagnose/audit/audit.h"
#include "diagnose/findings.h"
#include "result/fields.h"
#include "result/kernel_functions.h"
#include "result/process_tree.h"
#include "run/internal.h"

/* A measuring thread that gets less of its CPU than this has seen nothing of it. */
#define STARVED_SHARE 0.01

static bool is_starved(const struct noise_cpu *cpu, const struct run *run)
{
	uint64_t duration_ns = run->result->noise.duration_ns;
	double duty = run->setup.options.loop.period_ns
			      ? (double)run->setup.options.loop.runtime_ns /
					(double)run->setup.options.loop.period_ns
			      : 1;
	/* The tracer counts no runtime while its thread waits to begin a period. */
	double wanted_ns = noise_method_of(cpu->engine)->skips_between_periods && !cpu->lost_gaps
				   ? duty * (double)duration_ns
				   : 0;

	/* A loop that is slower than the threshold is all gaps too, but very many short ones. */
	if (cpu->count > cpu->runtime_ns / NS_PER_MS + 1)
		return false;
	return (double)(cpu->runtime_ns - cpu->noise_ns) <
	       STARVED_SHARE * MAX(wanted_ns, (double)cpu->runtime_ns);
}

/* A CPU that its measuring thread never really had is not a noisy CPU but an unmeasured one. */
static void drop_if_unseen(struct noise_cpu *cpu, const struct run *run, bool was_stopped)
{
	bool skips_waits = noise_method_of(cpu->engine)->skips_between_periods;
	const struct cause *top = cpu->causes.count ? cpu->causes.causes : NULL;
	bool is_thread = top && top->id.kind == CAUSE_THREAD;
	struct noise_cpu empty = { .cpu = cpu->cpu };

	STR_COPY(empty.engine, cpu->engine);
	STR_COPY(empty.passive.occupied, cpu->passive.occupied);
	STR_COPY(empty.not_measured, cpu->not_measured);
	if (noise_cpu_measured(cpu) && !cpu->runtime_ns &&
	    (cpu->caveat[0] || !skips_waits || run->result->noise.duration_ns < 100 * NS_PER_MS))
		STR_COPY(empty.not_measured,
			 cpu->caveat[0] ? cpu->caveat : "the run ended before measuring began");
	else if (noise_cpu_measured(cpu) && !noise_cpu_is_passive(cpu) && is_starved(cpu, run) &&
		 !was_stopped)
		STR_FORMAT(empty.not_measured,
			   "the %s was starved: %s%s%s left it under 1%% of the CPU; give it a "
			   "higher priority with -P, or stop that work",
			   cpu->engine, is_thread ? "thread \"" : "other work",
			   is_thread ? top->id.name : "", is_thread ? "\"" : "");
	if (!noise_cpu_measured(&empty)) {
		noise_cpu_free(cpu);
		*cpu = empty;
	}
}

/* A process is followed on every CPU, and the result is of those that it used. */
static void drop_unused(struct noise_result *noise)
{
	struct cpuset used = { 0 };
	size_t kept = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpu->passive.busy_ns || cpu->caveat[0])
			cpuset_add(&used, cpu->cpu);
	FOR_EACH(thread, noise->workload.threads,
		 cpuset_is_empty(&used) ? noise->workload.thread_count : 0)
		if (noise_result_cpu(noise, thread->cpu))
			cpuset_add(&used, thread->cpu);
	if (cpuset_is_empty(&used))
		return;
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpuset_has(&used, cpu->cpu))
			noise->cpus[kept++] = *cpu;
		else
			noise_cpu_free(cpu);
	noise->cpu_count = kept;
}

static int add_notes(const struct run *run, bool functions_unnamed)
{
	struct result *result = run->result;
	struct cpuset shared =
		cpuset_common(&run->setup.housekeeping, &run->active.queues.targets.cpus);
	int rc = 0;

	if (!cpuset_is_empty(&shared))
		rc = result_add_note(result, "quietcore's own reader shared %s with the loop.",
				     cpuset_label(&shared).text);
	if (rc == 0 && run->passive.is_open)
		rc = result_add_note(
			result,
			"Passive watching cannot see firmware or a hypervisor, nor the "
			"cost of entering and leaving an interrupt. A probe on a free CPU can.");
	if (rc == 0 && result->noise.trace_limit[0])
		rc = result_add_note(result, "%s", result->noise.trace_limit);
	if (rc == 0 && functions_unnamed)
		rc = result_add_note(result, "Kernel functions are not named: /proc/kallsyms "
					     "shows addresses only with CAP_SYSLOG, and with "
					     "kernel.kptr_restrict below 2.");
	if (rc == 0 && run->tasks.in_pid_namespace &&
	    (run->active.is_open || run->passive.is_open) && !result->noise.not_traced[0])
		rc = result_add_note(result, "This ran in a PID namespace. Threads outside it "
					     "have no number here, and show the host's.");
	for (enum contention_source source = 0;
	     rc == 0 && run->contention && source < CONTENTION_SOURCES; source++) {
		const char *why = contention_missing(run->contention, source);

		if (why)
			rc = result_add_missing(result, contention_source_names[source], why);
	}
	return rc;
}

static int diagnose(struct run *run)
{
	enum cpu_choice choice = CPU_CHOICE_PICKED;

	if (cpuset_is_empty(&run->request->cpus.measured))
		choice = run->has_default_cpus ? CPU_CHOICE_DEFAULT_MANY : CPU_CHOICE_DEFAULT;
	if (run->request->reads_contention && !run->has_default_cpus)
		return audit_rank(run->result, &run->host, &run->tasks, choice);
	return diagnose_run(run->result, &run->host, &run->tasks, choice);
}

static int complete_result(struct run *run, struct gap_log *gap_log)
{
	bool was_stopped = run_was_stopped(run);
	struct result *result = run->result;
	struct noise_result *noise = &result->noise;
	bool unnamed;

	result->host = run->host.identity;
	STR_COPY(result->version, QUIETCORE_VERSION);
	if (gap_log && gap_log_move(gap_log, noise) < 0)
		return -ENOMEM;
	if (noise->workload.pid && cpuset_is_empty(&run->request->cpus.measured)) {
		drop_unused(noise);
		run->has_default_cpus = noise->cpu_count > 1;
	}
	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		drop_if_unseen(cpu, run, was_stopped);
		if (!noise_cpu_measured(cpu) && result_mark_not_measured(cpu) < 0)
			return -ENOMEM;
	}
	noise_result_name_engine(noise);
	process_tree_find_parents(noise, &run->tasks);
	if (kernel_functions_name(noise, run->host.root, &unnamed) < 0 ||
	    add_notes(run, unnamed) < 0)
		return -ENOMEM;
	if (run->setup.options.depth != NOISE_CAUSES)
		return 0;
	return diagnose(run);
}

int run_finish(struct run *run, struct gap_log *gap_log, struct error *err)
{
	return complete_result(run, gap_log) < 0 ? error_no_memory(err) : 0;
}
