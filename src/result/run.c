#include "result/run.h"

#include "base/duration.h"

const char *const verdict_names[] = { "", "pass", "fail", "inconclusive", NULL };

int result_add_missing(struct result *result, const char *source, const char *why)
{
	struct noise_absent *missing = ARRAY_PUSH(result->missing, result->missing_count);

	if (!missing)
		return -ENOMEM;
	STR_COPY(missing->key, source);
	STR_COPY(missing->reason, why);
	return 0;
}

void result_free(struct result *result)
{
	noise_result_free(&result->noise);
	findings_free(result->findings, result->finding_count);
	findings_free(result->settings, result->setting_count);
	free(result->missing);
	lines_free(result->notes, result->note_count);
	*result = (struct result){ 0 };
}

/* Writes why a gap on this CPU may have gone unseen, or leaves `reason` as it is. */
static void doubt_cpu(const struct result *result, const struct noise_cpu *cpu, char *reason,
		      size_t size)
{
	const struct noise_result *noise = &result->noise;
	uint64_t unmeasured_ns = noise->duration_ns - MIN(noise->duration_ns, cpu->runtime_ns);
	/* The tracer's runtime leaves out what lies between its periods, and has blind_ns for it.
	 */
	bool is_seamless = !noise_method_of(cpu->engine)->skips_between_periods;

	if (!noise_cpu_measured(cpu))
		str_format(reason, size, "CPU %d was not measured", cpu->cpu);
	else if (cpu->lost_gaps)
		str_format(reason, size, "gaps were lost on CPU %d", cpu->cpu);
	else if (cpu->caveat[0])
		str_format(reason, size, "CPU %d was not measured throughout: %s", cpu->cpu,
			   cpu->caveat);
	else if (cpu->loop.blind_ns > result->max_gap_ns ||
		 (is_seamless && unmeasured_ns > result->max_gap_ns))
		str_format(reason, size, "CPU %d was not measured throughout", cpu->cpu);
	else if (noise_cpu_is_passive(cpu) && !noise->workload.pid && !cpu->passive.busy_ns)
		str_format(reason, size, "nothing ran on CPU %d", cpu->cpu);
	else if (cpu->passive.thread_changes)
		str_format(reason, size,
			   "the main user of CPU %d changed; name the one that matters with -p",
			   cpu->cpu);
}

void result_judge(struct result *result, uint64_t max_gap_ns, bool must_workload_last)
{
	const struct noise_result *noise = &result->noise;
	char *reason = result->verdict_reason;
	size_t size = sizeof(result->verdict_reason);
	bool has_run = !noise->workload.pid;

	result->max_gap_ns = max_gap_ns;
	str_copy(reason, size,
		 noise->was_interrupted ? "the run was interrupted" : noise->abort_reason);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		has_run |= cpu->passive.busy_ns > 0;
		if (noise_cpu_measured(cpu) &&
		    MAX(cpu->max_ns, noise->workload.longest_wait_ns) > max_gap_ns) {
			result->verdict = VERDICT_FAIL;
			*reason = '\0';
			return;
		}
		if (!*reason)
			doubt_cpu(result, cpu, reason, size);
	}
	if (!*reason && noise->threshold_ns > max_gap_ns)
		str_format(reason, size, "the clock source is too slow to show gaps under %s",
			   duration_label_exact(noise->threshold_ns).text);
	if (!*reason && must_workload_last && noise->workload.has_ended)
		str_copy(reason, size, "the process ended before the time was up");
	if (!*reason && !has_run)
		str_copy(reason, size, "the process never ran");
	result->verdict = *reason ? VERDICT_INCONCLUSIVE : VERDICT_PASS;
}
