/* Runs what `why` runs, and sorts the lost time by the knob that would remove it. */
#include "tune/measure.h"

#include <string.h>

#include "base/duration.h"
#include "base/signals.h"
#include "diagnose/audit/audit.h"
#include "run/run.h"

const char *const tune_boot_checks[TUNE_BOOT_CHECKS] = { "nohz-full", "rcu-nocbs", "managed-irq" };

/* Each figure of each run. */
struct figures {
	double lost[TUNE_RUN_LIMIT], longest_ns[TUNE_RUN_LIMIT];
	double by_knob[KNOBS][TUNE_RUN_LIMIT];
	double by_boot_check[TUNE_BOOT_CHECKS][TUNE_RUN_LIMIT];
};

struct picking {
	struct tune_method *method;
	const struct host *host;
	const struct cpuset *quiet;
	size_t count;
};

static void pick_if_pinned(void *context, UNUSED pid_t pid, pid_t id,
			   UNUSED const struct task *listed)
{
	struct picking *picking = context;
	struct tune_method *method = picking->method;
	struct cpuset others = cpuset_minus(&picking->host->online, picking->quiet);
	struct task task;

	if (!task_read(&(struct task_view){ picking->host->root }, id, &task) ||
	    cpuset_overlaps(&task.affinity, &others))
		return;
	if (picking->count < NOISE_PICKED_LIMIT)
		STR_FORMAT(method->thread_ids[picking->count], "%d", id);
	picking->count++;
}

void tune_method_pick_threads(struct tune_method *method, const struct host *host,
			      const struct tune_request *request)
{
	struct task_view tasks = task_view_read(host->root);
	struct picking picking = { method, host, &request->cpus };

	task_for_each_in_tree(&tasks, request->workload, pick_if_pinned, &picking);
	method->thread_count = picking.count <= NOISE_PICKED_LIMIT ? picking.count : 0;
}

/*
 * Every step must be measured in the same way. So without a workload the probe runs even on a CPU
 * that is in use, since that use is what the trial removes.
 */
static int run_once(const struct host *host, const struct tune_request *request,
		    const struct tune_method *method, struct result *result, struct error *err)
{
	struct run_request asked = { .root = host->root,
				     .duration_ns = method->duration_ns,
				     .options.threshold_ns = NS_PER_US };
	AUTO(run_close) struct run *run = NULL;

	if (request->workload) {
		asked.engine = noise_engine_with(NOISE_TRAIT_PASSIVE);
		asked.options.passive.pid = request->workload;
		asked.options.passive.picked.count = method->thread_count;
		for (size_t i = 0; i < method->thread_count; i++)
			asked.options.passive.picked.words[i] = method->thread_ids[i];
	} else {
		asked.cpus.measured = request->cpus;
		asked.options.loop.is_forced = true;
	}

	int rc = run_measure(&asked, &run, result, err);
	return rc < 0 ? rc : run_finish(run, NULL, err);
}

static int check_run(const struct noise_result *noise, struct error *err)
{
	if (noise->was_interrupted || signals_have_come())
		return error_set(err, EINTR, "a signal has ended the trial");
	if (noise->abort_reason[0])
		return error_set(err, EBUSY, "%s", noise->abort_reason);
	if (noise->not_traced[0])
		return error_set(err, EPERM, "the causes cannot be named: %s", noise->not_traced);
	if (noise->workload.has_ended)
		return error_set(err, ESRCH, "the workload has ended");
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (!noise_cpu_measured(cpu) && !noise_workload_is_named(&noise->workload))
			return error_set(err, ENODATA, "CPU %d was not measured: %s", cpu->cpu,
					 cpu->not_measured);
	return 0;
}

static void note_advice(struct tune_measurement *out, const struct result_finding *findings,
			size_t count)
{
	FOR_EACH(finding, findings, count)
		FOR_EACH(action, finding->actions, finding->action_count)
			if (finding->total_ns)
				out->is_advised[knob_id_of(knob_find(action->knob))] = true;
}

/* `checks` is a list of the audit's ids, of which the first counts. */
static int measure_share(const char *checks, const struct result *result, const struct host *host,
			 uint64_t whole_ns, double *out)
{
	struct task_view tasks = task_view_read(host->root);
	uint64_t part_ns;
	char id[32];

	STR_FORMAT(id, "%.*s", (int)strcspn(checks, " "), checks);

	int rc = audit_measure(id, &result->noise, host, &tasks, &part_ns);
	*out = (double)part_ns / (double)whole_ns;
	return rc;
}

static int add_figures(struct figures *figures, size_t run, const struct result *result,
		       const struct host *host, const struct tune_request *request,
		       const struct tune_method *method)
{
	const struct noise_result *noise = &result->noise;
	uint64_t whole_ns = 0, lost_ns = 0, longest_ns = 0;
	int rc = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_measured(cpu)) {
			whole_ns += cpu->runtime_ns;
			lost_ns += cpu->noise_ns;
			longest_ns = MAX(longest_ns, cpu->max_ns);
		}
	/* A workload is followed on every CPU, but it is given only the quiet ones. */
	if (request->workload)
		whole_ns = noise->duration_ns * MIN((size_t)cpuset_count(&request->cpus),
						    method->thread_count ?: SIZE_MAX);
	whole_ns = MAX(whole_ns, 1);
	figures->lost[run] = (double)lost_ns / (double)whole_ns;
	figures->longest_ns[run] = (double)longest_ns;
	for (enum knob_id id = 0; id < KNOBS && rc == 0; id++)
		if (knob_get(id)->checks)
			rc = measure_share(knob_get(id)->checks, result, host, whole_ns,
					   &figures->by_knob[id][run]);
	for (size_t i = 0; i < TUNE_BOOT_CHECKS && rc == 0; i++)
		rc = measure_share(tune_boot_checks[i], result, host, whole_ns,
				   &figures->by_boot_check[i][run]);
	return rc;
}

static int find_lacking_options(struct tune_measurement *out, const struct host *host,
				const struct tune_request *request)
{
	struct task_view tasks = task_view_read(host->root);
	AUTO_AUDIT struct audit audit = { request->cpus };
	int rc = audit_run(&audit, host, &tasks, CPU_CHOICE_PICKED);

	FOR_EACH(finding, audit.findings, audit.finding_count)
		for (size_t i = 0; i < TUNE_BOOT_CHECKS; i++)
			out->lacks_boot_option[i] |= str_equal(finding->id, tune_boot_checks[i]);
	return rc;
}

int tune_measure(struct tune_measurement *out, const struct host *host,
		 const struct tune_request *request, const struct tune_method *method,
		 const char *step, struct error *err)
{
	AUTO_FREE struct figures *figures = calloc(1, sizeof(*figures));

	if (!figures)
		return error_no_memory(err);
	for (size_t run = 0; run < method->runs; run++) {
		result_free(&out->last);
		out->last = (struct result){ 0 };
		method->on_run(step, run + 1, method->runs);

		int rc = run_once(host, request, method, &out->last, err);
		if (rc == 0)
			rc = check_run(&out->last.noise, err);
		if (rc < 0)
			return rc;
		if (add_figures(figures, run, &out->last, host, request, method) < 0)
			return error_no_memory(err);
		note_advice(out, out->last.findings, out->last.finding_count);
		note_advice(out, out->last.settings, out->last.setting_count);
	}
	out->lost = tune_spread_of(figures->lost, method->runs);
	out->longest_ns = tune_spread_of(figures->longest_ns, method->runs);
	for (enum knob_id id = 0; id < KNOBS; id++)
		out->by_knob[id] = tune_spread_of(figures->by_knob[id], method->runs);
	for (size_t i = 0; i < TUNE_BOOT_CHECKS; i++)
		out->by_boot_check[i] = tune_spread_of(figures->by_boot_check[i], method->runs);
	return find_lacking_options(out, host, request) < 0 ? error_no_memory(err) : 0;
}
