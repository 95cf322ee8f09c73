#include "diagnose/findings.h"

#include "diagnose/candidates.h"

static int compare_suspects(const void *a, const void *b)
{
	return COMPARE(((const struct suspect *)b)->weight_ns,
		       ((const struct suspect *)a)->weight_ns);
}

static void add_findings(struct result *result, struct suspects *all, const struct advice *common,
			 const struct cpuset *asked)
{
	FOR_EACH(suspect, all->suspects, all->count) {
		struct advice advice = *common;

		if (!suspect->matters || result->finding_count >= FINDING_LIMIT)
			continue;
		advice_aim(&advice, suspect, asked);
		all->failed |=
			advice_add_finding(&advice, &result->findings, &result->finding_count) < 0;
	}
}

int findings_redraw(struct result *result, const struct advice *common)
{
	struct suspects all = { .host = common->host, .tasks = common->tasks };
	struct cpuset asked = noise_result_cpus(&result->noise);

	suspects_gather(&all, &result->noise, &asked);
	suspects_gather_slowing(&all, &result->noise);
	ARRAY_SORT(all.suspects, all.count, compare_suspects);
	do {
		while (result->finding_count)
			finding_free(&result->findings[--result->finding_count]);
		common->plan->is_outdated = false;
		add_findings(result, &all, common, &asked);
	} while (common->plan->is_outdated);
	free(all.suspects);
	return all.failed ? -ENOMEM : 0;
}

int findings_draw(struct result *result, const struct host *host, const struct task_view *tasks,
		  enum cpu_choice choice)
{
	return findings_draw_for_part(result, host, tasks, choice, &(struct cpuset){ 0 });
}

int findings_draw_for_part(struct result *result, const struct host *host,
			   const struct task_view *tasks, enum cpu_choice choice,
			   const struct cpuset *needed)
{
	struct cpuset asked = noise_result_cpus(&result->noise);
	struct advice common = { .host = host, .tasks = tasks, .result = result };
	struct isolation_plan plan = advice_plan(&common, &asked, choice);

	plan.workload = cpuset_union(&plan.workload, needed);
	common.plan = &plan;
	return findings_redraw(result, &common);
}
