#include "base/log.h"
#include "base/outfile.h"
#include "base/signals.h"
#include "cli/values.h"
#include "diagnose/result_file.h"
#include "measure/measure.h"
#include "view/report.h"

#define MIN_THRESHOLD_NS 100
#define PROGRESS_STEP_NS (200 * NS_PER_MS)

struct why {
	struct measure_request request;
	uint64_t max_gap_ns;
	const char *json;
	uint64_t progress_due_ns;
};

static int parse_gap(const char *text, void *place, struct error *err)
{
	int rc = parse_microseconds(text, place, err);

	if (rc == 0 && *(uint64_t *)place < MIN_THRESHOLD_NS)
		return error_set(err, ERANGE, "'%s' is too short; the least is 0.1 us", text);
	return rc;
}

#define AT(member) offsetof(struct why, member)

static const struct flag flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, AT(request.cpus),
	  "measure these, like 1,3-5 (default: the isolated CPUs, or else all but one core)" },
	{ 'd', "duration", "TIME", parse_duration, AT(request.duration_ns),
	  "like 500ms, 30, 1m30s or 2d (default: 5s)" },
	{ 'T', "threshold", "US", parse_gap, AT(request.threshold_ns),
	  "the shortest gap that counts (default: 1)" },
	{ 'P', "priority", "PRIORITY", parse_priority, AT(request),
	  "measure at o:NICE, f:N (FIFO), r:N (round robin) or d:RUNTIME:PERIOD" },
	{ 'H', "house-keeping", "CPUS", parse_cpus, AT(request.housekeeping),
	  "run quietcore's own reader on these" },
	{ 0, "warm-up", "TIME", parse_time, AT(request.warm_up_ns),
	  "run the loop this long before anything counts" },
	{ 0, "engine", "ENGINE", parse_engine, AT(request.engine),
	  "probe (the default), or the kernel's osnoise tracer" },
	{ 0, "force", NULL, parse_switch, AT(request.force),
	  "probe CPUs that other work occupies too; this takes time from that work" },
	{ 0, "max-gap", "US", parse_gap, AT(max_gap_ns),
	  "give a verdict: status 0 if no gap is longer, 2 if one is, 1 if the run cannot tell" },
	{ 0, "json", "FILE", parse_path, AT(json),
	  "save the result too; - prints it in place of the report" },
	{ 0 },
};

static bool show_progress(void *context, const struct measure_progress *progress)
{
	struct why *why = context;
	uint64_t gaps = 0, max_ns = 0, now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns < why->progress_due_ns)
		return false;
	why->progress_due_ns = now_ns + PROGRESS_STEP_NS;
	FOR_EACH(cpu, progress->so_far->cpus, progress->so_far->cpu_count) {
		gaps += cpu->count;
		max_ns = MAX(max_ns, cpu->max_ns);
	}
	if (progress->is_warming_up)
		log_progress("Warming up");
	else
		log_progress("Measuring: %.1f s of %s, %ju gap%s, longest %s (Ctrl-C reports now)",
			     (double)progress->elapsed_ns / (double)NS_PER_S,
			     duration_label_exact(why->request.duration_ns).text, (uintmax_t)gaps,
			     plural(gaps), duration_label(max_ns).text);
	return false;
}

/* The report is shown even if the file cannot be saved, so that the run is not lost. */
static int deliver(const struct why *why, const struct result *result, struct error *err)
{
	AUTO_PAGE struct page page = page_new();
	bool json_only = why->json && str_equal(why->json, "-");
	int saved = why->json ? result_save(result, why->json, err) : 0;
	struct error later;

	if (json_only)
		return saved == -EPIPE ? 0 : saved;
	report_write(&page, result);

	int shown = page_show(&page, saved < 0 ? &later : err);
	return saved < 0 ? saved : shown;
}

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	struct why why = { .request = { .duration_ns = 5 * NS_PER_S,
					.threshold_ns = NS_PER_US,

					.observer.context = &why,
					.on_progress = show_progress } };
	AUTO_RESULT struct result result = { 0 };
	AUTO(measure_close) struct measurement *measurement = NULL;
	struct arguments arguments;
	int rc = command_parse(command, argc, argv, &why, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	if (why.max_gap_ns && why.max_gap_ns < why.request.threshold_ns)
		return error_set(err, EINVAL,
				 "--max-gap is below the threshold of %s, so a gap that breaks it "
				 "could go unseen; lower -T",
				 duration_label_exact(why.request.threshold_ns).text);
	signals_hold();
	why.request.root = arguments.root;
	rc = why.json ? outfile_check(why.json, err) : 0;
	if (rc == 0)
		rc = measure_run(&why.request, &measurement, &result, err);
	log_progress_clear();
	if (rc < 0)
		return rc;
	if (why.max_gap_ns)
		result_judge(&result, why.max_gap_ns);
	rc = deliver(&why, &result, err);
	if (rc < 0)
		return rc;
	if (result.noise.spoilt[0] && result.verdict != VERDICT_FAIL)
		return error_set(err, EBUSY, "%s", result.noise.spoilt);
	return result.verdict == VERDICT_FAIL		? STATUS_LIMIT
	       : result.verdict == VERDICT_INCONCLUSIVE ? STATUS_ERROR
							: STATUS_DONE;
}

const struct command why_command = {
	.name = "why",
	.summary = "measure the CPUs, and name what takes their time",
	.description = "Runs a loop on each CPU, records every gap in it, and names the thread, "
		       "interrupt or firmware behind each, with what to do about it. Naming the "
		       "causes needs root.",
	.flags = { flags },
	.examples =
		"  quietcore why                           five seconds on the default CPUs\n"
		"  quietcore why -c 2-5 -d 1m --json a.json\n"
		"  quietcore why -c 3 -P f:80              what a real-time thread would suffer\n"
		"  quietcore why -d 10m --max-gap 20       fail if any gap is over 20 us\n",
	.run = run,
};
