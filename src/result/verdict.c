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

static bool has_longer_stall(const struct noise_result *noise, uint64_t max_stall_ns)
{
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (thread->stalls.certain_max_ns > max_stall_ns)
			return true;
	return false;
}

uint64_t verdict_longest_wakeup_ns(const struct noise_result *noise)
{
	uint64_t longest_ns = noise->workload.longest_wakeup_ns;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_measured(cpu) && noise_cpu_times_wakeups(cpu))
			longest_ns = MAX(longest_ns, cpu->max_ns);
	return longest_ns;
}

static uint64_t lowest_limit_ns(const struct result *result)
{
	return MIN(MIN(result->max_gap_ns ?: UINT64_MAX, result->max_stall_ns ?: UINT64_MAX),
		   result->max_latency_ns ?: UINT64_MAX);
}

/* Whether a gap above the limit fits into the time in which the CPU was not measured. */
static bool has_blind_spot(const struct result *result, const struct noise_cpu *cpu)
{
	uint64_t duration_ns = result->noise.duration_ns;

	if (cpu->loop.blind_ns > lowest_limit_ns(result))
		return true;
	/* The time between such an engine's periods is never runtime, and `blind_ns` covers it. */
	if (noise_method_of(cpu->engine)->skips_between_periods)
		return false;
	return duration_ns - MIN(duration_ns, cpu->runtime_ns) > lowest_limit_ns(result);
}

/* Sets the verdict's reason if a gap on this CPU may have gone unseen. */
static void find_doubt_on_cpu(struct result *result, const struct noise_cpu *cpu)
{
	if (!noise_cpu_measured(cpu))
		STR_FORMAT(result->verdict_reason, "CPU %d was not measured", cpu->cpu);
	else if (result->noise.loop.period_ns && cpu->passive.occupied[0])
		STR_FORMAT(result->verdict_reason, "CPU %d was occupied, so no probe slept there",
			   cpu->cpu);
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
	if (noise->threshold_ns > lowest_limit_ns(result))
		STR_FORMAT(result->verdict_reason,
			   "the clock source is too slow to show gaps under %s",
			   duration_label_exact(noise->threshold_ns).text);
	else if (noise->workload.not_found[0])
		STR_FORMAT(result->verdict_reason, "no thread was called \"%s\"",
			   noise->workload.not_found);
	else if (must_workload_last && noise->workload.has_ended)
		STR_FORMAT(result->verdict_reason, "%s ended before the time was up", workload);
	else if (noise_workload_is_named(&noise->workload) && !has_workload_run(noise))
		STR_FORMAT(result->verdict_reason, "%s never ran", workload);
}

/* Sets the verdict's reason if a stall may have gone unseen, though no gap did. */
static void find_doubt_on_stalls(struct result *result)
{
	const struct noise_workload *workload = &result->noise.workload;
	const struct noise_stall_sight *sight = &workload->sight;
	const struct noise_thread *stalled = noise_workload_most_stalled(workload);
	/* A thread's stalls count only from when it is recognised, but its first wait is known. */
	bool joins_late = sight->lacks_first_sleeps || workload->cgroup[0];

	if (!sight->are_followed)
		STR_COPY(result->verdict_reason, "no thread was watched");
	else if (stalled && stalled->stalls.max_ns > result->max_stall_ns)
		STR_FORMAT(result->verdict_reason,
			   "ticks put a system call at about %s; --syscalls would time it exactly",
			   duration_label(stalled->stalls.max_ns).text);
	else if (joins_late && workload->longest_wait_ns > result->max_stall_ns)
		STR_FORMAT(
			result->verdict_reason,
			"a thread waited %s for its CPU, perhaps before it was known to be watched",
			duration_label(workload->longest_wait_ns).text);
	else if (sight->longest_unclassified_ns > result->max_stall_ns)
		STR_FORMAT(result->verdict_reason, "a watched thread slept for %s, and %s",
			   duration_label(sight->longest_unclassified_ns).text,
			   sight->has_sleeps ? "the reason could not be read"
					     : "only the BPF source on Linux 5.15 or later can "
					       "tell a wait for a "
					       "lock from a wait for work");
}

/* Sets the verdict's reason if a wake-up may have gone unseen, though no gap did. */
static void find_doubt_on_wakeups(struct result *result)
{
	const struct noise_result *noise = &result->noise;
	const struct noise_workload *workload = &noise->workload;

	if (!verdict_longest_wakeup_ns(noise))
		STR_COPY(result->verdict_reason, "no timer woke a watched thread");
	else if (workload->untimed_wakeups)
		STR_FORMAT(result->verdict_reason,
			   "%ju of the watched threads' wake-ups could not be timed",
			   (uintmax_t)workload->untimed_wakeups);
}

void verdict_judge(struct result *result, struct verdict_limits limits, bool must_workload_last)
{
	assert(limits.max_gap_ns || limits.max_stall_ns || limits.max_latency_ns);
	result->max_latency_ns = limits.max_latency_ns;
	result->max_gap_ns = limits.max_gap_ns;
	result->max_stall_ns = limits.max_stall_ns;
	result->verdict_reason[0] = '\0';
	if ((limits.max_gap_ns && has_longer_gap(&result->noise, limits.max_gap_ns)) ||
	    (limits.max_stall_ns && has_longer_stall(&result->noise, limits.max_stall_ns)) ||
	    (limits.max_latency_ns &&
	     verdict_longest_wakeup_ns(&result->noise) > limits.max_latency_ns)) {
		result->verdict = VERDICT_FAIL;
		return;
	}
	find_doubt(result, must_workload_last);
	if (limits.max_stall_ns && !result->verdict_reason[0])
		find_doubt_on_stalls(result);
	if (limits.max_latency_ns && !result->verdict_reason[0])
		find_doubt_on_wakeups(result);
	result->verdict = result->verdict_reason[0] ? VERDICT_INCONCLUSIVE : VERDICT_PASS;
}
