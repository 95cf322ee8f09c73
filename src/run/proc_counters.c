#include "run/proc_counters.h"

#include "base/duration.h"
#include "perf/smi.h"

int proc_counters_begin(struct proc_counters *counters, const struct host *host,
			const struct cpu_queues *queues, bool wants_interrupts)
{
	int rc = 0;

	counters->host = host;
	counters->queues = queues;
	counters->wants_interrupts = wants_interrupts;
	counters->smi_fds = calloc(queues->count + 1, sizeof(int));
	if (!counters->smi_fds)
		return -ENOMEM;
	for (size_t i = 0; i < queues->count; i++) {
		struct error why;

		counters->smi_fds[i] = smi_open(host->root, queues->queues[i].cpu, &why);
		if (counters->smi_fds[i] < 0 &&
		    noise_cpu_set_absent(queues->queues[i].result, "smi_count", why.text) < 0)
			rc = -ENOMEM;
	}
	if (wants_interrupts)
		interrupts_read(host->root, &queues->targets.cpus, &counters->interrupts);
	counters->begun_ns = clock_ns(CLOCK_MONOTONIC);
	cputimes_read(host->root, &counters->times);
	return rc;
}

static int end_steal(const struct proc_counters *counters)
{
	AUTO_CPUTIMES struct cputimes times = { 0 };
	bool ever_stolen = false;
	int rc = 0;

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
			rc = -ENOMEM;
	}
	return rc;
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
	for (size_t i = 0; i < after->count && !cpu->caveat[0]; i++) {
		const struct interrupt_row *row = &after->rows[i];
		const struct interrupt_row *old = interrupts_match(before, after, i);
		uint32_t delta = row->counts[column] - (old ? old->counts[column] : 0);
		struct noise_count *count =
			delta ? ARRAY_PUSH(cpu->interrupts, cpu->interrupt_count) : NULL;

		if (delta && !count)
			return -ENOMEM;
		if (count) {
			*count = (struct noise_count){ .is_soft = row->is_soft, .count = delta };
			STR_COPY(count->name, row->name);
			STR_COPY(count->label, row->label);
		}
	}
	ARRAY_SORT(cpu->interrupts, cpu->interrupt_count, compare_counts);
	return 0;
}

int proc_counters_end(struct proc_counters *counters)
{
	const struct cpu_queues *queues = counters->queues;
	struct interrupts after = { 0 };
	int rc = end_steal(counters);

	if (counters->wants_interrupts)
		interrupts_read(counters->host->root, &queues->targets.cpus, &after);
	for (size_t i = 0; rc == 0 && i < queues->count; i++) {
		struct noise_cpu *cpu = queues->queues[i].result;
		int fd = counters->smi_fds[i];

		if (fd >= 0 && (cpu->caveat[0] || smi_read(fd, &cpu->smi_count) < 0))
			rc = noise_cpu_set_absent(cpu, "smi_count", "the count was broken off");
		if (rc == 0 && counters->wants_interrupts)
			rc = add_interrupts(cpu, i, &counters->interrupts, &after);
	}
	interrupts_free(&after);
	return rc;
}

void proc_counters_free(struct proc_counters *counters)
{
	FOR_EACH(fd, counters->smi_fds, counters->smi_fds ? counters->queues->count : 0)
		close_fd(fd);
	free(counters->smi_fds);
	cputimes_free(&counters->times);
	interrupts_free(&counters->interrupts);
	*counters = (struct proc_counters){ 0 };
}
