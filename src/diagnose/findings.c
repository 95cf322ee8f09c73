#include "diagnose/findings.h"

#include "diagnose/classify.h"

static int compare_candidates(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)b)->weight_ns,
		       ((const struct candidate *)a)->weight_ns);
}

static void add_findings(struct result *result, struct candidates *all, const struct draft *common,
			 const struct cpuset *asked)
{
	FOR_EACH(candidate, all->candidates, all->count) {
		struct draft draft = *common;

		if (!candidate->matters || result->finding_count >= FINDING_LIMIT)
			continue;
		advice_aim(&draft, candidate, asked);
		all->failed |=
			advice_add_finding(&draft, &result->findings, &result->finding_count) < 0;
	}
}

int diagnose_with_plan(struct result *result, const struct draft *common)
{
	struct candidates all = { .host = common->host, .tasks = common->tasks };
	struct cpuset asked = noise_result_cpus(&result->noise);

	candidates_gather(&all, &result->noise, &asked);
	candidates_gather_contention(&all, &result->noise);
	ARRAY_SORT(all.candidates, all.count, compare_candidates);
	do {
		while (result->finding_count)
			finding_free(&result->findings[--result->finding_count]);
		common->plan->is_outdated = false;
		add_findings(result, &all, common, &asked);
	} while (common->plan->is_outdated);
	free(all.candidates);
	return all.failed ? -ENOMEM : 0;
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
	struct cpuset asked = noise_result_cpus(&result->noise);
	struct draft common = { .host = host, .tasks = tasks, .result = result };
	struct isolation_plan plan = advice_plan(&common, &asked, choice);

	plan.workload = cpuset_union(&plan.workload, needed);
	common.plan = &plan;
	return diagnose_with_plan(result, &common);
}
