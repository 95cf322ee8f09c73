/* Judging a run against the longest gap, stall and wake-up that the user allows. */
#pragma once

#include "result/run.h"

/* At least one is not 0. */
struct verdict_limits {
	uint64_t max_gap_ns, max_stall_ns, max_latency_ns;
};

/*
 * Sets the result's verdict. One longer gap, stall or wake-up fails the run, but only a run that
 * could have seen every one passes: any other is inconclusive, with the first reason found. With
 * `must_workload_last`, that includes a run whose workload ended early.
 */
void verdict_judge(struct result *result, struct verdict_limits limits, bool must_workload_last);
/* The longest wake-up of any probe or watched thread, or 0 if there was none. */
uint64_t verdict_longest_wakeup_ns(const struct noise_result *noise);
