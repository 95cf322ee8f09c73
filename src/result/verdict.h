/* Judging a run against the longest gap that the user allows. */
#pragma once

#include "result/run.h"

/*
 * Sets the result's verdict. One longer gap fails the run, but only a run that could have seen
 * every gap passes: any other is inconclusive, with the first reason found. With
 * `must_workload_last`, that includes a run whose workload ended early.
 */
void verdict_judge(struct result *result, uint64_t max_gap_ns, bool must_workload_last);
