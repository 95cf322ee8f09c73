/* What the machine counts by itself, read just before and just after the measured time. */
#pragma once

#include "host/cputime.h"
#include "host/host.h"
#include "host/interrupts.h"
#include "noise/stream/cpu_queue.h"

struct proc_counters {
	const struct host *host;
	const struct cpu_queues *queues;
	uint64_t begun_ns;
	struct cputimes times;
	struct interrupts interrupts;
	bool wants_interrupts;
	int *smi_fds; /* one for each lane; negative where there is none */
};

/* `counters` starts zeroed. Only a lack of memory fails: a missing count is marked absent. */
int proc_counters_begin(struct proc_counters *counters, const struct host *host,
			const struct cpu_queues *queues, bool wants_interrupts);
int proc_counters_end(struct proc_counters *counters);
void proc_counters_free(struct proc_counters *counters);
