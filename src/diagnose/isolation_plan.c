/* Works out the CPUs to isolate, and the CPUs that the workload needs. */

#include "diagnose/isolation_plan.h"

#include "diagnose/boot_change.h"

/* A thread is mostly idle if it wakes less often than this in a run, and runs for less of it. */
#define IDLE_WAKEUPS 20
#define IDLE_ONE_IN 10

struct isolation_plan isolation_plan_make(const struct host *host, const struct cpuset *reported,
					  enum cpu_choice choice)
{
	struct isolation_plan plan = {
		.reported = *reported,
		.cpus = *reported,
		.is_picked = choice == CPU_CHOICE_PICKED,
	};
	bool has_default_cpus = choice == CPU_CHOICE_DEFAULT_MANY;
	struct cpuset ordinary = cpuset_minus(reported, &host->quiet);

	/* The boot CPU keeps the timekeeping, and takes the work that the others are spared. */
	cpuset_remove(&plan.cpus, 0);
	if ((has_default_cpus && !cpuset_is_empty(&ordinary)) || !boot_can_isolate(host, reported))
		plan.cpus = (struct cpuset){ 0 };
	if (!has_default_cpus)
		plan.audited = *reported;
	return plan;
}

bool isolation_plan_is_pinned(const struct host *host, const struct cpuset *affinity)
{
	struct cpuset ordinary = cpuset_minus(&host->online, &host->quiet);
	struct cpuset avoided = cpuset_minus(&ordinary, affinity);

	return !cpuset_is_empty(&avoided);
}

static bool is_mostly_idle(const struct noise_thread *thread, const struct noise_result *noise)
{
	/* The user has said that a picked thread matters. */
	return !noise->workload.picked[0] && thread->wakeups < IDLE_WAKEUPS &&
	       thread->run_ns * IDLE_ONE_IN < noise->duration_ns;
}

static void add_thread(struct isolation_plan *plan, const struct host *host,
		       const struct task_view *tasks, const struct noise_result *noise,
		       const struct noise_thread *thread)
{
	struct task task;

	if (thread->has_ended || !task_read(tasks, task_view_id(tasks, &thread->ids), &task)) {
		/* The affinity is unknown, but a thread that never moved may have been pinned. */
		if (thread->cpu >= 0 && !thread->migrations && !is_mostly_idle(thread, noise))
			cpuset_add(&plan->workload, thread->cpu);
		return;
	}
	/* A thread on the only housekeeping CPU cannot get out of the way either. */
	if (!isolation_plan_is_pinned(host, &task.affinity) && cpuset_count(&task.affinity) > 1)
		return;

	struct cpuset measured = noise_result_cpus(noise);
	bool is_idle = !task.is_realtime && !task.is_deadline && is_mostly_idle(thread, noise);
	/* The run did not see the thread on other CPUs, so there its whole life counts. */
	if (!cpuset_overlaps(&task.affinity, &measured))
		is_idle &= task.state != 'R' && task.sleeps < IDLE_WAKEUPS;

	struct cpuset *cpus = is_idle ? &plan->idle_workload : &plan->workload;
	*cpus = cpuset_union(cpus, &task.affinity);
}

void isolation_plan_add_workload(struct isolation_plan *plan, const struct host *host,
				 const struct task_view *tasks, const struct noise_result *noise)
{
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		add_thread(plan, host, tasks, noise, thread);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_is_passive(cpu) && cpu->passive.busy_ns > cpu->runtime_ns / 2)
			cpuset_add(&plan->workload, cpu->cpu);
}

/* Work goes to ordinary CPUs outside the report. If there are none, it goes to those inside. */
static struct cpuset find_spare(const struct isolation_plan *plan, const struct host *host,
				const struct cpuset *disturbed)
{
	struct cpuset ordinary = cpuset_minus(&host->online, &host->quiet);
	struct cpuset unreported = cpuset_minus(&ordinary, &plan->reported);

	if (!cpuset_is_empty(&unreported))
		return cpuset_minus(&unreported, &plan->workload);

	struct cpuset free_of_workload = cpuset_minus(&ordinary, &plan->workload);
	struct cpuset others = cpuset_minus(&free_of_workload, disturbed);
	/* Work that runs everywhere can still leave the CPUs that the workload needs. */
	if (cpuset_is_empty(&others) && cpuset_overlaps(disturbed, &plan->workload))
		return free_of_workload;
	return others;
}

struct cpuset isolation_plan_housekeeping(const struct isolation_plan *plan,
					  const struct host *host, const struct cpuset *disturbed)
{
	struct cpuset spare = find_spare(plan, host, disturbed);
	struct cpuset unused = cpuset_minus(&spare, &plan->idle_workload);

	/* Work joins a pinned but idle thread of the workload only if there is no other CPU. */
	return cpuset_is_empty(&unused) ? spare : unused;
}
