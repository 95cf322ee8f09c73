/* The CPUs' events are not in one order, so a CPU may be past the moment when that is chosen. */

#include "run/observers/task_log.h"

void task_log_take(struct task_log *log, int cpu, const struct trace_event *event)
{
	if (event->type == TRACE_RUN_START)
		log->start_ns = event->time_ns;
	if (event->type != TRACE_SWITCH || (log->moment_ns && event->time_ns > log->moment_ns))
		return;
	while (log->cpu_limit <= (size_t)cpu)
		if (!ARRAY_PUSH(log->cpus, log->cpu_limit))
			return;

	struct task_log_cpu *own = &log->cpus[cpu];
	own->ring = own->ring ?: calloc(TASK_LOG_SWITCHES, sizeof(*own->ring));
	if (!own->ring)
		return;

	struct task_log_entry *entry = &own->ring[own->count++ % TASK_LOG_SWITCHES];
	*entry = (struct task_log_entry){ event->time_ns, task_shown_tid(&event->cause.task) };
	if (entry->tid)
		STR_COPY(entry->name, event->cause.name);
	else
		STR_FORMAT(entry->name, "swapper/%d", cpu);
}

void task_log_choose_moment(struct task_log *log, uint64_t at_ns)
{
	log->moment_ns = log->start_ns + at_ns;
}

const struct task_log_entry *task_log_find(const struct task_log *log, int cpu)
{
	const struct task_log_cpu *own = (size_t)cpu < log->cpu_limit ? &log->cpus[cpu] : NULL;

	for (size_t back = 1; own && back <= MIN(own->count, TASK_LOG_SWITCHES); back++) {
		const struct task_log_entry *entry =
			&own->ring[(own->count - back) % TASK_LOG_SWITCHES];

		if (entry->since_ns <= log->moment_ns)
			return entry;
	}
	return NULL;
}

void task_log_free(struct task_log *log)
{
	FOR_EACH(cpu, log->cpus, log->cpu_limit)
		free(cpu->ring);
	free(log->cpus);
}
