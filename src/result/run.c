#include "result/run.h"

#include "base/duration.h"

const char *const verdict_names[] = { "", "pass", "fail", "inconclusive", NULL };

const char *const basis_names[] = { "measured", "correlated", "setting", NULL };

static void lines_free(struct result_line *lines, size_t count)
{
	FOR_EACH(line, lines, count)
		free(line->text);
	free(lines);
}

int lines_add(struct result_line **lines, size_t *count, const char *format, ...)
{
	struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);

	AUTO_FREE char *taken = buf_take(&text);
	struct result_line *line = taken ? ARRAY_PUSH(*lines, *count) : NULL;
	if (!line)
		return -ENOMEM;
	line->text = MOVE(taken);
	return 0;
}

void finding_free(struct result_finding *finding)
{
	free(finding->cpus);
	free(finding->evidence);
	free(finding->remedy);
	lines_free(finding->command, finding->command_count);
}

void findings_free(struct result_finding *findings, size_t count)
{
	FOR_EACH(finding, findings, count)
		finding_free(finding);
	free(findings);
}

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
	bool is_seamless = !str_equal(cpu->engine, "tracer");

	if (!noise_cpu_measured(cpu))
		str_format(reason, size, "CPU %d was not measured", cpu->cpu);
	else if (cpu->lost_gaps)
		str_format(reason, size, "gaps were lost on CPU %d", cpu->cpu);
	else if (cpu->caveat[0])
		str_format(reason, size, "CPU %d was not measured throughout: %s", cpu->cpu,
			   cpu->caveat);
	else if (cpu->blind_ns > result->max_gap_ns ||
		 (is_seamless && unmeasured_ns > result->max_gap_ns))
		str_format(reason, size, "CPU %d was not measured throughout", cpu->cpu);
	else if (noise_cpu_is_passive(cpu) && !noise->pid && !cpu->busy_ns)
		str_format(reason, size, "nothing ran on CPU %d", cpu->cpu);
	else if (cpu->user_changes)
		str_format(reason, size,
			   "the main user of CPU %d changed; name the one that matters with -p",
			   cpu->cpu);
}

void result_judge(struct result *result, uint64_t max_gap_ns, bool must_workload_last)
{
	const struct noise_result *noise = &result->noise;
	char *reason = result->verdict_reason;
	size_t size = sizeof(result->verdict_reason);
	bool has_run = !noise->pid;

	result->max_gap_ns = max_gap_ns;
	str_copy(reason, size,
		 noise->was_interrupted ? "the run was interrupted" : noise->abort_reason);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		has_run |= cpu->busy_ns > 0;
		if (noise_cpu_measured(cpu) &&
		    MAX(cpu->max_ns, noise->longest_wait_ns) > max_gap_ns) {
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
	if (!*reason && must_workload_last && noise->has_workload_ended)
		str_copy(reason, size, "the process ended before the time was up");
	if (!*reason && !has_run)
		str_copy(reason, size, "the process never ran");
	result->verdict = *reason ? VERDICT_INCONCLUSIVE : VERDICT_PASS;
}
