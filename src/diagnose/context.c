/* Answers the questions about the machine and the run that several rules ask. */

#include "diagnose/context.h"

#include "host/cmdline.h"

struct diagnose_context diagnose_context_make(const struct host *host,
					      const struct task_view *tasks,
					      const struct noise_result *noise,
					      const struct cpuset *cpus, enum cpu_choice choice)
{
	struct diagnose_context context = {
		.host = host,
		.tasks = tasks,
		.noise = noise,
		.plan = isolation_plan_make(host, cpus, choice),
	};

	if (noise)
		isolation_plan_add_workload(&context.plan, host, tasks, noise);
	return context;
}

bool diagnose_read_task(const struct diagnose_context *context, const struct task_ids *ids,
			struct task *out)
{
	return task_read(context->tasks, task_view_id(context->tasks, ids), out);
}

bool diagnose_is_probe_realtime(const struct diagnose_context *context)
{
	char policy = context->noise->loop.priority[0];

	return policy == 'f' || policy == 'r';
}

bool diagnose_is_realtime(const struct diagnose_context *context)
{
	const struct noise_result *noise = context->noise;
	struct task task;

	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (diagnose_read_task(context, &thread->ids, &task) && task.is_realtime)
			return true;
	return diagnose_is_probe_realtime(context);
}

static void note_offloader(void *argument, UNUSED pid_t id, const struct task *task)
{
	struct diagnose_context *context = argument;

	if (task->is_kernel && str_after(task->name, "rcuo"))
		context->has_rcu_offloaders = true;
}

bool diagnose_has_rcu_offloaders(struct diagnose_context *context)
{
	if (!context->has_sought_offloaders)
		task_for_each_process(context->tasks, note_offloader, context);
	context->has_sought_offloaders = true;
	return context->has_rcu_offloaders;
}

bool diagnose_rcu_offloads_all(struct diagnose_context *context)
{
	const struct host *host = context->host;

	return !cmdline_has(host->identity.cmdline, boot_names[BOOT_RCU_NOCBS], NULL) &&
	       cpuset_is_empty(&host->nohz_full) && diagnose_has_rcu_offloaders(context);
}

struct cpuset diagnose_rcu_offloaded_cpus(struct diagnose_context *context)
{
	const struct host *host = context->host;
	struct cmdline_option option =
		boot_option_read(host, host->identity.cmdline, BOOT_RCU_NOCBS);

	if (diagnose_rcu_offloads_all(context))
		return host->present;
	/* A kernel that is built without the option ignores it. */
	if (!host->has_nohz_full && !diagnose_has_rcu_offloaders(context))
		return (struct cpuset){ 0 };
	return cpuset_union(&option.cpus, &host->nohz_full);
}
