/* The machine's own counts of SMIs, steal time and interrupts, read before and after the window. */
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
	int *smi_fds; /* one for each queue; negative where there is none */
};

/* A count that cannot be read is marked absent, so these two return only 0 or -ENOMEM. */
int proc_counters_begin(struct proc_counters *counters, const struct host *host,
			const struct cpu_queues *queues, bool wants_interrupts);
int proc_counters_end(struct proc_counters *counters);
/* Accepts a zeroed one, and leaves it zeroed. */
void proc_counters_free(struct proc_counters *counters);
