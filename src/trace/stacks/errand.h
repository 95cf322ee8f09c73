/*
 * Runs a task that may hang for good, as on a dead mount, on a thread of its own. The caller waits
 * for a limited time, and then leaves the thread behind. If even SIGKILL cannot end that thread, as
 * when a FUSE server has taken its request, the process outlasts its own exit until the answer
 * comes.
 */
#pragma once

#include "base/util.h"

/* Set `wait_ns`, and zero the rest. */
struct errands {
	uint64_t wait_ns;
	struct errand_runner *runner; /* NULL until it is needed */
};

/* A task holds all that it reads or writes, as it may outlive its caller. */
struct errand_ops {
	void (*run)(void *task);
	void (*discard)(void *task);
};

/*
 * Returns 0 once the task has run, and it is then the caller's again. Otherwise it is discarded,
 * now or when it ends. -ETIMEDOUT means that it, or too many before it, took too long.
 */
int errand_run(struct errands *errands, const struct errand_ops *ops, void *task);
void errands_free(struct errands *errands);
