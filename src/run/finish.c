/* Completes a result from what the engines measured: notes, function names and findings. */

#include "base/duration.h"
#include "diagnose/audit/audit.h"
#include "diagnose/findings.h"
#include "noise/stream/workload.h"
#include "result/cause_table.h"
#include "result/fields.h"
#include "result/kernel_functions.h"
#include "result/process_tree.h"
#include "run/internal.h"
#include "run/stacks.h"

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

	/* A loop that is slower than the threshold also has only gaps, but very many short ones. */
	if (cpu->count > cpu->runtime_ns / NS_PER_MS + 1)
		return false;
	return (double)(cpu->runtime_ns - cpu->noise_ns) <
	       STARVED_SHARE * MAX(wanted_ns, (double)cpu->runtime_ns);
}

/* Writes why a CPU's numbers mean nothing, if that is so. */
static void explain_if_unseen(struct noise_cpu *cpu, const struct run *run, bool was_stopped)
{
	bool skips_waits = noise_method_of(cpu->engine)->skips_between_periods;
	bool was_short = run->result->noise.duration_ns < 100 * NS_PER_MS;
	const struct cause *top = cpu->causes.count ? cpu->causes.causes : NULL;
	char taker[CAUSE_NAME_SIZE + 16] = "other work";

	if (!cpu->runtime_ns && (cpu->caveat[0] || !skips_waits || was_short)) {
		STR_COPY(cpu->not_measured,
			 cpu->caveat[0] ? cpu->caveat : "the run ended before measuring began");
		return;
	}
	if (noise_cpu_times_wakeups(cpu) && !cpu->count)
		STR_COPY(cpu->not_measured,
			 cpu->caveat[0] ? cpu->caveat : "the run ended before the first wake-up");
	if (noise_cpu_is_passive(cpu) || noise_cpu_times_wakeups(cpu) || was_stopped ||
	    !is_starved(cpu, run))
		return;
	if (top && top->id.kind == CAUSE_THREAD)
		STR_FORMAT(taker, "thread \"%s\"", top->id.name);
	STR_FORMAT(cpu->not_measured,
		   "the %s was starved: %s left it under 1%% of the CPU; give it a "
		   "higher priority with -P, or stop that work",
		   cpu->engine, taker);
}

/* A CPU that its measuring thread hardly ever had is reported as not measured, not as noisy. */
static int drop_if_unseen(struct noise_cpu *cpu, const struct run *run, bool was_stopped)
{
	struct noise_cpu empty = { .cpu = cpu->cpu };

	if (noise_cpu_measured(cpu))
		explain_if_unseen(cpu, run, was_stopped);
	if (noise_cpu_measured(cpu))
		return 0;
	STR_COPY(empty.engine, cpu->engine);
	STR_COPY(empty.passive.occupied, cpu->passive.occupied);
	STR_COPY(empty.not_measured, cpu->not_measured);
	noise_cpu_free(cpu);
	*cpu = empty;
	return result_mark_not_measured(cpu);
}

/* A process is watched on every CPU, and the result keeps only the CPUs that it used. */
static void drop_unused(struct noise_result *noise)
{
	struct cpuset used = { 0 };
	size_t kept = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpu->passive.busy_ns || cpu->caveat[0])
			cpuset_add(&used, cpu->cpu);
	/* If it never ran, keep the CPUs where its threads last were. */
	if (cpuset_is_empty(&used))
		FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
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
	bool was_traced =
		(run->active.is_open || run->passive.is_open) && !result->noise.not_traced[0];
	const struct {
		bool applies;
		const char *text;
	} notes[] = {
		{ run->passive.is_open,
		  "Passive mode cannot see firmware or a hypervisor, nor the cost of entering and "
		  "leaving an interrupt. To see those, measure a free CPU." },
		{ result->noise.trace_limit[0], result->noise.trace_limit },
		{ functions_unnamed, "Kernel functions are not named: /proc/kallsyms "
				     "shows addresses only with CAP_SYSLOG, and with "
				     "kernel.kptr_restrict below 2." },
		{ run->tasks.in_pid_namespace && was_traced,
		  "This ran in a PID namespace. Threads outside it are shown with their numbers on "
		  "the host." },
	};

	if (!cpuset_is_empty(&shared) &&
	    result_add_note(result, "quietcore itself shared %s with the measuring thread.",
			    cpuset_label(&shared).text) < 0)
		return -ENOMEM;
	if (result->noise.fallback_reason[0] &&
	    result_add_note(result, "The events came from perf rings, as %s.",
			    result->noise.fallback_reason) < 0)
		return -ENOMEM;
	FOR_EACH(note, notes, ARRAY_SIZE(notes))
		if (note->applies && result_add_note(result, "%s", note->text) < 0)
			return -ENOMEM;
	return 0;
}

static bool has_thread(const struct noise_workload *workload, const char *word)
{
	FOR_EACH(thread, workload->threads, workload->thread_count)
		if (workload_word_picks(word, &thread->ids, thread->name))
			return true;
	return workload->threads_left_out;
}

static int note_unpicked(const struct run *run)
{
	const struct noise_picked_threads *picked = &run->setup.options.passive.picked;
	struct noise_workload *workload = &run->result->noise.workload;

	FOR_EACH(word, picked->words, picked->count) {
		if (has_thread(workload, *word))
			continue;
		STR_COPY(workload->not_found, *word);
		if (result_add_note(run->result,
				    "No thread of the workload had the name or id \"%s\", which "
				    "--thread gave. ps -L lists a process's threads.",
				    *word) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_missing_stalls(struct result *result)
{
	const struct noise_stall_sight *sight = &result->noise.workload.sight;
	static const char needs_bpf[] = "they need the BPF source, on Linux 5.15 or later";

	if (!sight->are_followed)
		return 0;
	if (!sight->has_sleeps && result_add_missing(result, "lock waits", needs_bpf) < 0)
		return -ENOMEM;
	if (sight->calls[0])
		return 0;
	return result_add_missing(result, "long system calls",
				  sight->has_sleeps
					  ? "ticks show them only with randomize_kstack_offset=on, "
					    "in a kernel from mid-2024 or later; use --syscalls"
					  : needs_bpf);
}

static int add_missing_contention(const struct run *run)
{
	if (!run->contention)
		return 0;
	for (enum contention_source source = 0; source < CONTENTION_SOURCES; source++) {
		const char *why = contention_missing(run->contention, source);

		if (why &&
		    result_add_missing(run->result, contention_source_names[source], why) < 0)
			return -ENOMEM;
	}
	return 0;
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
	if (noise_workload_is_named(&noise->workload) &&
	    cpuset_is_empty(&run->request->cpus.measured)) {
		drop_unused(noise);
		run->has_default_cpus = noise->cpu_count > 1;
	}
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (drop_if_unseen(cpu, run, was_stopped) < 0)
			return -ENOMEM;
	noise_result_name_engine(noise);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		cause_table_name_owners(&cpu->causes, noise->owner_table);
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		cause_table_name_owners(&thread->latency.causes, noise->owner_table);
	process_tree_find_parents(noise, &run->tasks);
	if (run_stacks_finish(run->setup.stacks, result) < 0 ||
	    kernel_functions_name(noise, run->host.root, &unnamed) < 0)
		return -ENOMEM;
	if (add_notes(run, unnamed) < 0 || note_unpicked(run) < 0 ||
	    add_missing_stalls(result) < 0 || add_missing_contention(run) < 0)
		return -ENOMEM;
	if (run->setup.options.depth != NOISE_CAUSES)
		return 0;
	return diagnose(run);
}

int run_finish(struct run *run, struct gap_log *gap_log, struct error *err)
{
	return complete_result(run, gap_log) < 0 ? error_no_memory(err) : 0;
}
