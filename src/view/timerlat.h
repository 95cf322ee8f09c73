/* The layouts of rtla timerlat top and of its auto-analysis. Programs parse these. */
#pragma once

#include "view/rtla.h"

void timerlat_write_top(struct page *page, const struct rtla_stats *stats, uint64_t duration_ns);

/* What a stack's trace does with a frame that has no name. */
enum timerlat_stack_format {
	TIMERLAT_STACK_TRUNCATE,
	TIMERLAT_STACK_SKIP,
	TIMERLAT_STACK_FULL,
};

/* The wake-up that stopped a run. */
struct timerlat_stop {
	int cpu;
	enum rtla_latency which;    /* the first latency that reached its limit */
	struct noise_gap wakeup;    /* with its whole chain */
	const struct frames *stack; /* of the blocking thread; NULL to show none */
	enum timerlat_stack_format stack_format;
};

void timerlat_write_analysis(struct buf *out, const struct timerlat_stop *stop);
/* One row of --dump-tasks. `name` is NULL if the CPU's task is not known. */
void timerlat_write_task(struct buf *out, int cpu, const char *name, pid_t tid);
