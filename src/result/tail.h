/*
 * The order in which a report shows a result. What has passed the run's limit comes first, by how
 * far it passed it in all, since a rare long gap matters more than many short ones. Threads come in
 * the order of their longest stalls, and the causes of wake-ups by their longest delays. The result
 * itself, and so its file, keeps its own order.
 */
#pragma once

#include "result/run.h"

/* It shares all but its lists with the result, which must outlive it. */
struct tail {
	struct result result;
};

#define AUTO_TAIL __attribute__((cleanup(tail_free)))
int tail_order(const struct result *result, struct tail *out, struct error *err);
/* Accepts a zeroed one. */
void tail_free(struct tail *tail);

struct tail_stall {
	struct stall_party victim;
	const struct stall *stall;
};

/*
 * Writes the longest stalls of all threads, longest first, and returns their number. With
 * `is_varied`, a stall is left out if an earlier one has the same victim and the same cause.
 */
size_t tail_worst_stalls(const struct noise_workload *workload, bool is_varied,
			 struct tail_stall *out, size_t limit);
