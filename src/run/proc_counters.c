/* Reads /proc/stat, /proc/interrupts and the SMI counters, and stores the differences. */

#include "run/proc_counters.h"

#include "base/duration.h"
#include "perf/smi.h"

int proc_counters_begin(struct proc_counters *counters, const struct host *host,
			const struct cpu_queues *queues, bool wants_interrupts)
{
	int *smi_fds = calloc(queues->count + 1, sizeof(*smi_fds));

	if (!smi_fds)
		return -ENOMEM;
	FOR_EACH(fd, smi_fds, queues->count)
		*fd = -1;
	*counters = (struct proc_counters){ host, queues, .wants_interrupts = wants_interrupts,
					    .smi_fds = smi_fds };
	for (size_t i = 0; i < queues->count; i++) {
		struct error why;

		smi_fds[i] = smi_open(host->root, queues->queues[i].cpu, &why);
		if (smi_fds[i] < 0 &&
		    noise_cpu_set_absent(queues->queues[i].result, "smi_count", why.text) < 0) {
			proc_counters_free(counters);
			return -ENOMEM;
		}
	}
	if (wants_interrupts)
		interrupts_read(host->root, &queues->targets.cpus, &counters->interrupts);
	counters->begun_ns = clock_ns(CLOCK_MONOTONIC);
	cputimes_read(host->root, &counters->times);
	return 0;
}

static int end_steal(const struct proc_counters *counters)
{
	AUTO_CPUTIMES struct cputimes times = { 0 };
	bool ever_stolen = false;

	cputimes_read(counters->host->root, &times);

	uint64_t span_ns = clock_ns(CLOCK_MONOTONIC) - counters->begun_ns;
	FOR_EACH(time, times.cpus, times.count)
		ever_stolen |= time->steal_ns > 0;
	FOR_EACH(queue, counters->queues->queues, counters->queues->count) {
		const struct cputime *before = cputimes_find(&counters->times, queue->cpu);
		const struct cputime *after = cputimes_find(&times, queue->cpu);
		const char *missing = NULL;

		if (!before || !after)
			missing = "/proc/stat does not give it";
		else if (!ever_stolen)
			missing = counters->host->is_virtual ? "the hypervisor has reported none"
							     : "there is no sign of a hypervisor";
		else if (!cputime_steal_between(before, after, span_ns, &queue->result->steal_ns))
			missing = "the hypervisor's count has jumped";
		if (missing && noise_cpu_set_absent(queue->result, "steal_ns", missing) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_counts(const void *a, const void *b)
{
	return COMPARE(((const struct noise_count *)b)->count,
		       ((const struct noise_count *)a)->count);
}

static int add_interrupts(struct noise_cpu *cpu, size_t column, const struct interrupts *before,
			  const struct interrupts *after)
{
	if (!before->count || !after->count)
		return noise_cpu_set_absent(cpu, "interrupts", "/proc/interrupts cannot be read");
	/* The counts cover the whole window, so they would not match a run that broke off. */
	if (cpu->caveat[0])
		return 0;
	for (size_t i = 0; i < after->count; i++) {
		const struct interrupt_row *row = &after->rows[i];
		const struct interrupt_row *old = interrupts_match(before, after, i);
		uint32_t delta = row->counts[column] - (old ? old->counts[column] : 0);

		if (!delta)
			continue;

		struct noise_count *count = ARRAY_PUSH(cpu->interrupts, cpu->interrupt_count);
		if (!count)
			return -ENOMEM;
		*count = (struct noise_count){ .is_soft = row->is_soft, .count = delta };
		STR_COPY(count->name, row->name);
		STR_COPY(count->label, row->label);
	}
	ARRAY_SORT(cpu->interrupts, cpu->interrupt_count, compare_counts);
	return 0;
}

static int end_smis(const struct proc_counters *counters)
{
	for (size_t i = 0; i < counters->queues->count; i++) {
		struct noise_cpu *cpu = counters->queues->queues[i].result;
		int fd = counters->smi_fds[i];

		if (fd < 0 || (!cpu->caveat[0] && smi_read(fd, &cpu->smi_count) >= 0))
			continue;
		if (noise_cpu_set_absent(cpu, "smi_count",
					 "the count did not cover the whole run") < 0)
			return -ENOMEM;
	}
	return 0;
}

static int end_interrupts(const struct proc_counters *counters)
{
	const struct cpu_queues *queues = counters->queues;
	__attribute__((cleanup(interrupts_free))) struct interrupts after = { 0 };

	interrupts_read(counters->host->root, &queues->targets.cpus, &after);
	for (size_t i = 0; i < queues->count; i++)
		if (add_interrupts(queues->queues[i].result, i, &counters->interrupts, &after) < 0)
			return -ENOMEM;
	return 0;
}

int proc_counters_end(struct proc_counters *counters)
{
	if (end_steal(counters) < 0)
		return -ENOMEM;
	if (counters->wants_interrupts && end_interrupts(counters) < 0)
		return -ENOMEM;
	return end_smis(counters);
}

void proc_counters_free(struct proc_counters *counters)
{
	if (!counters->smi_fds)
		return;
	FOR_EACH(fd, counters->smi_fds, counters->queues->count)
		close_fd(fd);
	free(counters->smi_fds);
	cputimes_free(&counters->times);
	interrupts_free(&counters->interrupts);
	*counters = (struct proc_counters){ 0 };
}
