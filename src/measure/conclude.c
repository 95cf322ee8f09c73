#include "measure/conclude.h"

#include "base/duration.h"
#include "diagnose/findings.h"
#include "diagnose/result_fields.h"
#include "noise/functions.h"

/* A measuring thread that gets less of its CPU than this has seen nothing of it. */
#define STARVED_SHARE 0.01

static bool is_starved(const struct noise_cpu *cpu, const struct conclusion *run,
		       uint64_t duration_ns)
{
	double duty = run->setup->period_ns
			      ? (double)run->setup->runtime_ns / (double)run->setup->period_ns
			      : 1;
	/* The tracer counts no runtime while its thread waits to begin a period. */
	double wanted_ns =
		run->engine == &tracer_engine && !cpu->lost_gaps ? duty * (double)duration_ns : 0;

	/* A loop that is slower than the threshold is all gaps too, but very many short ones. */
	if (cpu->count > cpu->runtime_ns / NS_PER_MS + 1)
		return false;
	return (double)(cpu->runtime_ns - cpu->noise_ns) <
	       STARVED_SHARE * MAX(wanted_ns, (double)cpu->runtime_ns);
}

/* A CPU that its measuring thread never really had is not a noisy CPU but an unmeasured one. */
static void drop_if_unseen(struct noise_cpu *cpu, const struct conclusion *run,
			   uint64_t duration_ns)
{
	const struct cause *top = cpu->causes.count ? cpu->causes.causes : NULL;
	bool is_thread = top && top->id.kind == CAUSE_THREAD;
	struct noise_cpu empty = { .cpu = cpu->cpu };

	STR_COPY(empty.not_measured, cpu->not_measured);
	if (noise_cpu_measured(cpu) && !cpu->runtime_ns &&
	    (cpu->caveat[0] || run->engine != &tracer_engine || duration_ns < 100 * NS_PER_MS))
		STR_COPY(empty.not_measured,
			 cpu->caveat[0] ? cpu->caveat : "the run ended before measuring began");
	else if (noise_cpu_measured(cpu) && is_starved(cpu, run, duration_ns) && !run->was_stopped)
		STR_FORMAT(empty.not_measured,
			   "the %s was starved: %s%s%s left it under 1%% of the CPU; give it a "
			   "higher priority with -P, or stop that work",
			   run->engine->name, is_thread ? "thread \"" : "other work",
			   is_thread ? top->id.name : "", is_thread ? "\"" : "");
	if (!noise_cpu_measured(&empty)) {
		noise_cpu_free(cpu);
		*cpu = empty;
	}
}

static int add_notes(struct result *result, const struct conclusion *run, bool functions_unnamed)
{
	struct cpuset shared = cpuset_common(&run->setup->housekeeping, run->probed);
	int rc = 0;

	if (!cpuset_is_empty(&shared))
		rc = result_add_note(result, "quietcore's own reader shared %s with the loop.",
				     cpuset_label(&shared).text);
	if (rc == 0 && functions_unnamed)
		rc = result_add_note(result, "Kernel functions are not named: /proc/kallsyms "
					     "shows addresses only with CAP_SYSLOG, and with "
					     "kernel.kptr_restrict below 2.");
	if (rc == 0 && run->setup->tasks->in_pid_namespace && !cpuset_is_empty(run->probed) &&
	    !result->noise.not_traced[0])
		rc = result_add_note(result, "This ran in a PID namespace. Threads outside it "
					     "have no number here, and show the host's.");
	return rc;
}

int conclude(struct result *result, const struct conclusion *run)
{
	AUTO_BUF struct buf priority = { 0 };
	bool unnamed;

	result->host = run->setup->host->identity;
	STR_COPY(result->version, QUIETCORE_VERSION);

	result->noise.threshold_ns = run->setup->threshold_ns;
	if (run->setup->priority)
		priority_format(run->setup->priority, &priority);
	STR_COPY(result->noise.priority, buf_str(&priority));
	FOR_EACH(cpu, result->noise.cpus, result->noise.cpu_count) {
		drop_if_unseen(cpu, run, result->noise.duration_ns);
		STR_COPY(cpu->engine, run->engine->name);
		if (!noise_cpu_measured(cpu) && result_mark_not_measured(cpu) < 0)
			return -ENOMEM;
	}
	if (functions_name(&result->noise, run->setup->host->root, &unnamed) < 0 ||
	    add_notes(result, run, unnamed) < 0)
		return -ENOMEM;
	return run->setup->depth == NOISE_CAUSES
		       ? findings_draw(result, run->setup->host, run->setup->tasks, run->is_survey)
		       : 0;
}
