/* The rules for a pass, a failure and an inconclusive run. */
#include "result/verdict.h"

#include <assert.h>

#include "base/duration.h"

static bool has_longer_gap(const struct noise_result *noise, uint64_t max_gap_ns)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_measured(cpu) &&
		    MAX(cpu->max_ns, noise->workload.longest_wait_ns) > max_gap_ns)
			return true;
	return false;
}

/* Whether a gap above the limit fits into the time in which the CPU was not measured. */
static bool has_blind_spot(const struct result *result, const struct noise_cpu *cpu)
{
	uint64_t duration_ns = result->noise.duration_ns;

	if (cpu->loop.blind_ns > result->max_gap_ns)
		return true;
	/* The time between such an engine's periods is never runtime, and `blind_ns` covers it. */
	if (noise_method_of(cpu->engine)->skips_between_periods)
		return false;
	return duration_ns - MIN(duration_ns, cpu->runtime_ns) > result->max_gap_ns;
}

/* Sets the verdict's reason if a gap on this CPU may have gone unseen. */
static void find_doubt_on_cpu(struct result *result, const struct noise_cpu *cpu)
{
	if (!noise_cpu_measured(cpu))
		STR_FORMAT(result->verdict_reason, "CPU %d was not measured", cpu->cpu);
	else if (cpu->lost_gaps)
		STR_FORMAT(result->verdict_reason, "gaps were lost on CPU %d", cpu->cpu);
	else if (cpu->caveat[0])
		STR_FORMAT(result->verdict_reason, "CPU %d was not measured throughout: %s",
			   cpu->cpu, cpu->caveat);
	else if (has_blind_spot(result, cpu))
		STR_FORMAT(result->verdict_reason, "CPU %d was not measured throughout", cpu->cpu);
	else if (noise_cpu_is_passive(cpu) && !noise_workload_is_named(&result->noise.workload) &&
		 !cpu->passive.busy_ns)
		STR_FORMAT(result->verdict_reason, "nothing ran on CPU %d", cpu->cpu);
	else if (cpu->passive.thread_changes)
		STR_FORMAT(result->verdict_reason,
			   "the busiest thread of CPU %d changed; name the process that matters "
			   "with -p",
			   cpu->cpu);
}

static bool has_workload_run(const struct noise_result *noise)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpu->passive.busy_ns)
			return true;
	return false;
}

/* Sets the verdict's reason if any gap may have gone unseen. */
static void find_doubt(struct result *result, bool must_workload_last)
{
	const struct noise_result *noise = &result->noise;
	const char *workload = noise->workload.cgroup[0] ? "the cgroup's threads" : "the process";

	if (noise->was_interrupted) {
		STR_COPY(result->verdict_reason, "the run was interrupted");
		return;
	}
	if (noise->abort_reason[0]) {
		STR_COPY(result->verdict_reason, noise->abort_reason);
		return;
	}
	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		find_doubt_on_cpu(result, cpu);
		if (result->verdict_reason[0])
			return;
	}
	if (noise->threshold_ns > result->max_gap_ns)
		STR_FORMAT(result->verdict_reason,
			   "the clock source is too slow to show gaps under %s",
			   duration_label_exact(noise->threshold_ns).text);
	else if (must_workload_last && noise->workload.has_ended)
		STR_FORMAT(result->verdict_reason, "%s ended before the time was up", workload);
	else if (noise_workload_is_named(&noise->workload) && !has_workload_run(noise))
		STR_FORMAT(result->verdict_reason, "%s never ran", workload);
}

void verdict_judge(struct result *result, uint64_t max_gap_ns, bool must_workload_last)
{
	assert(max_gap_ns > 0);
	result->max_gap_ns = max_gap_ns;
	result->verdict_reason[0] = '\0';
	if (has_longer_gap(&result->noise, max_gap_ns)) {
		result->verdict = VERDICT_FAIL;
		return;
	}
	find_doubt(result, must_workload_last);
	result->verdict = result->verdict_reason[0] ? VERDICT_INCONCLUSIVE : VERDICT_PASS;
}
