/* Counts events on CPUs, interval by interval. An event or a CPU that fails stops no other. */
#pragma once

#include "perf/counter.h"
#include "perf/counting_request.h"

struct perf_counting;

/*
 * Opens and enables the counters and takes a baseline, all of which interrupts their CPUs.
 * `request` must outlive the counting.
 */
int counting_open(struct perf_counting **out, const struct counting_request *request,
		  struct error *err);
/*
 * The same, but counts only while a thread of `cgroup` or of a descendant runs, and only on the
 * CPUs of its cpuset. The cgroup must outlive the counting. If it is NULL, whole CPUs are counted.
 */
int counting_open_cgroup(struct perf_counting **out, const struct counting_request *request,
			 const struct followed_cgroup *cgroup, struct error *err);
void counting_close(struct perf_counting *counting);
DEFINE_AUTO(struct perf_counting *, counting_close)

/*
 * Ends an interval, and sets each counter's count. With `may_interrupt`, the CPUs that are read by
 * their tick are interrupted too. A CPU that has become quiet, or has stopped being quiet, is
 * interrupted once to change how it is read.
 */
void counting_read(struct perf_counting *counting, bool may_interrupt);
/*
 * Takes the counters off the hardware, and keeps them open. counting_resume puts them back, and
 * starts an interval. Both interrupt the CPUs.
 */
void counting_suspend(struct perf_counting *counting);
void counting_resume(struct perf_counting *counting);
/* Returns all counters. The counters of one event are next to each other. */
const struct perf_counter *counting_counters(const struct perf_counting *counting, size_t *count);

/* The quiet CPUs on which the kernel reads an uncore PMU. Each reading interrupts them. */
struct cpuset counting_quiet_uncore(const struct perf_counting *counting);
