/* Which CPUs the remedies of a report set aside, and to which CPUs they may move work. */

#include "diagnose/boot_change.h"
#include "diagnose/draft.h"

/* A thread is mostly idle if it wakes less often than this in a run, and runs for less of it. */
#define IDLE_WAKEUPS 20
#define IDLE_ONE_IN 10

static bool is_mostly_idle(const struct noise_thread *thread, const struct noise_result *noise)
{
	return thread->wakeups < IDLE_WAKEUPS && thread->run_ns * IDLE_ONE_IN < noise->duration_ns;
}

static void note_thread(struct isolation_plan *plan, const struct draft *common,
			const struct noise_thread *thread)
{
	const struct noise_result *noise = &common->result->noise;
	struct cpuset shared = cpuset_minus(&common->host->online, &common->host->quiet);
	struct task task;

	if (thread->has_ended ||
	    !task_read(common->tasks, task_view_id(common->tasks, &thread->ids), &task)) {
		/* Its affinity is not known, but one that never moved may have been pinned. */
		if (thread->cpu >= 0 && !thread->migrations && !is_mostly_idle(thread, noise))
			cpuset_add(&plan->workload, thread->cpu);
		return;
	}

	struct cpuset avoided = cpuset_minus(&shared, &task.affinity);
	if (cpuset_is_empty(&avoided) && cpuset_count(&task.affinity) > 1)
		return;

	struct cpuset measured = noise_result_cpus(noise);
	bool is_idle = !task.is_realtime && !task.is_deadline && is_mostly_idle(thread, noise);
	/* The run has not seen what it did on other CPUs, so there its whole life counts. */
	if (!cpuset_overlaps(&task.affinity, &measured))
		is_idle &= task.state != 'R' && task.sleeps < IDLE_WAKEUPS;

	struct cpuset *cpus = is_idle ? &plan->idle_workload : &plan->workload;
	*cpus = cpuset_union(cpus, &task.affinity);
}

static void find_workload(struct isolation_plan *plan, const struct draft *common)
{
	const struct noise_result *noise = &common->result->noise;

	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		note_thread(plan, common, thread);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_is_passive(cpu) && cpu->passive.busy_ns > cpu->runtime_ns / 2)
			cpuset_add(&plan->workload, cpu->cpu);
}

struct isolation_plan advice_plan(const struct draft *common, const struct cpuset *asked,
				  enum cpu_choice choice)
{
	const struct host *host = common->host;
	struct isolation_plan plan = { .cpus = *asked, .is_picked = choice == CPU_CHOICE_PICKED };
	bool has_default_cpus = choice == CPU_CHOICE_DEFAULT_MANY;
	struct cpuset new = cpuset_minus(asked, &host->quiet);

	/* The boot CPU keeps the timekeeping, and what the others are spared. */
	cpuset_remove(&plan.cpus, 0);
	if ((has_default_cpus && !cpuset_is_empty(&new)) || !boot_can_isolate(host, asked))
		plan.cpus = (struct cpuset){ 0 };
	if (!has_default_cpus)
		plan.audited = *asked;
	if (common->result)
		find_workload(&plan, common);
	return plan;
}

/* Work can go to CPUs that are neither asked for nor set aside; failing that, to any other. */
static struct cpuset find_spare(const struct draft *draft, const struct cpuset *asked)
{
	const struct cpuset *workload = &draft->plan->workload,
			    *disturbed = &draft->candidate->cpus;
	struct cpuset shared = cpuset_minus(&draft->host->online, &draft->host->quiet);
	struct cpuset unasked = cpuset_minus(&shared, asked);

	if (!cpuset_is_empty(&unasked))
		return cpuset_minus(&unasked, workload);

	struct cpuset free_of_workload = cpuset_minus(&shared, workload);
	struct cpuset others = cpuset_minus(&free_of_workload, disturbed);
	/* What runs everywhere can still leave the CPUs that the workload needs. */
	if (cpuset_is_empty(&others) && cpuset_overlaps(disturbed, workload))
		return free_of_workload;
	return others;
}

void advice_aim(struct draft *draft, const struct candidate *candidate, const struct cpuset *asked)
{
	draft->candidate = candidate;
	draft->where = cpuset_label(&candidate->cpus);

	/* Work joins a pinned but idle thread of the workload only for want of other CPUs. */
	struct cpuset spare = find_spare(draft, asked);
	struct cpuset unused = cpuset_minus(&spare, &draft->plan->idle_workload);
	draft->housekeeping = cpuset_is_empty(&unused) ? spare : unused;
}

struct cpuset draft_destination(const struct draft *draft, const struct cpuset *allowed)
{
	return cpuset_overlaps(allowed, &draft->housekeeping)
		       ? cpuset_common(allowed, &draft->housekeeping)
		       : draft->housekeeping;
}

void draft_no_other_cpu(struct draft *draft, const char *work)
{
	struct cpuset others = cpuset_minus(&draft->plan->workload, &draft->candidate->cpus);

	if (cpuset_is_empty(&others))
		draft_remedy(draft, "There is no other CPU for %s.", work);
	else
		draft_remedy(draft, "There is no other CPU for %s, as the workload needs %s.", work,
			     cpuset_label(&others).text);
}
