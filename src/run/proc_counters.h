/* What the machine counts by itself, read just before and just after the measured time. */
#pragma once

#include "host/cputime.h"
#include "host/host.h"
#include "host/interrupts.h"
#include "noise/stream/cpu_queue.h"

struct counters {
	const struct host *host;
	const struct lanes *lanes;
	uint64_t begun_ns;
	struct cputimes times;
	struct interrupts interrupts;
	bool wants_interrupts;
	int *smi_fds; /* one for each lane; negative where there is none */
};

/* `counters` starts zeroed. Only a lack of memory fails: a missing count is marked absent. */
int counters_begin(struct counters *counters, const struct host *host, const struct lanes *lanes,
		   bool wants_interrupts);
int counters_end(struct counters *counters);
void counters_free(struct counters *counters);
