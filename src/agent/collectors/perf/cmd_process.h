/* A long-lived `perf stat` that counts for a window at a time. */
#pragma once

#include "base/cpuset.h"
#include "base/waiter.h"

struct perf_request {
	const char *command;
	const char *const *events;
	size_t event_count;
	struct cpuset cpus;
	bool has_all_cpus;
	bool lacks_json; /* before perf 6.0 */
	bool is_verbose; /* it prints each event's attributes among its messages */
	uint64_t window_ns;
};

struct perf_window {
	uint64_t ns;	   /* from perf's answer to "enable" until its answer to "disable" */
	uint64_t least_ns; /* until we sent that; the answer is late on a busy machine */
};

struct perf_process {
	pid_t pid; /* 0 if there is none */
	int control_fd, control_reader_fd;
	struct pollfd streams[3];
	struct buf acks, rows, messages;
	uint64_t patience_ns;
	int status; /* after it has ended by itself; -1 if it had none */
};

/*
 * These stop the process when they fail: with -EINTR if the waiter was woken, -ECHILD if perf
 * ended, and -ETIMEDOUT if it hung.
 */
int perf_process_start(struct perf_process *perf, const struct perf_request *request,
		       const struct waiter *waiter, struct error *err);
/*
 * Counts for `window_ns`, or a little less if `latest_ns` comes first. perf's lines are left in
 * `rows`.
 */
int perf_process_count(struct perf_process *perf, uint64_t window_ns, uint64_t latest_ns,
		       const struct waiter *waiter, struct perf_window *window, struct error *err);
/* A perf that is asked to stop visits each of its CPUs once more; one that is killed does not. */
void perf_process_stop(struct perf_process *perf, bool kills);
/* After a start that failed with -ECHILD: whether this perf is too old for JSON output. */
bool perf_process_has_refused_json(const struct perf_process *perf);
void perf_process_free(struct perf_process *perf);
