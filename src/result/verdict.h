/* Judging a run against the longest gap and the longest stall that the user allows. */
#pragma once

#include "result/run.h"

/* At least one is not 0. */
struct verdict_limits {
	uint64_t max_gap_ns, max_stall_ns;
};

/*
 * Sets the result's verdict. One longer gap or stall fails the run, but only a run that could have
 * seen every one passes: any other is inconclusive, with the first reason found. With
 * `must_workload_last`, that includes a run whose workload ended early.
 */
void verdict_judge(struct result *result, struct verdict_limits limits, bool must_workload_last);
