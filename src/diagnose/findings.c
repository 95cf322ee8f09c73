/* Gathers and ranks the candidates of a run, and has each one's rule write a finding. */

#include "diagnose/findings.h"

#include "diagnose/classify.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/table.h"

static int replace_findings(struct result *result, struct diagnose_context *context,
			    const struct candidate_list *list)
{
	struct result_finding *findings = NULL;
	size_t count = 0;

	FOR_EACH(candidate, list->candidates, list->count) {
		bool is_over_limit = candidate->over_limit_ns || candidate->stall_over_limit_ns;

		/* What has passed the run's limit is kept, however little time it took. */
		if (!candidate->matters || count >= (is_over_limit ? 2 : 1) * FINDING_LIMIT)
			continue;

		struct draft draft = draft_start(context, candidate);
		rule_apply(candidate->key.rule, &draft);

		int rc = draft_finish(&draft, &findings, &count);
		if (rc < 0) {
			findings_free(findings, count);
			return rc;
		}
	}
	findings_free(result->findings, result->finding_count);
	result->findings = findings;
	result->finding_count = count;
	return 0;
}

int diagnose_in_context(struct result *result, struct diagnose_context *context)
{
	AUTO_CANDIDATE_LIST struct candidate_list list = { 0 };
	int rc = classify_noise(&list, context, &context->plan.reported);

	if (rc < 0)
		return rc;
	rc = rule_find_contention(&list, context->noise);
	if (rc < 0)
		return rc;
	rc = rule_find_wakeups(&list, context->noise);
	if (rc < 0)
		return rc;
	rc = rule_find_stalls(&list, context->noise);
	if (rc < 0)
		return rc;
	candidate_list_rank(&list);

	/* If a finding adds a flag to isolcpus=, the earlier findings must be written again. */
	do {
		context->plan.is_outdated = false;
		rc = replace_findings(result, context, &list);
		if (rc < 0)
			return rc;
	} while (context->plan.is_outdated);
	return 0;
}

int diagnose_run(struct result *result, const struct host *host, const struct task_view *tasks,
		 enum cpu_choice choice)
{
	return diagnose_part_of_run(result, host, tasks, choice, &(struct cpuset){ 0 });
}

int diagnose_part_of_run(struct result *result, const struct host *host,
			 const struct task_view *tasks, enum cpu_choice choice,
			 const struct cpuset *needed)
{
	struct cpuset cpus = noise_result_cpus(&result->noise);
	struct diagnose_context context =
		diagnose_context_make(host, tasks, &result->noise, &cpus, choice);

	context.plan.workload = cpuset_union(&context.plan.workload, needed);
	return diagnose_in_context(result, &context);
}
