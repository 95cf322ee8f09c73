/*
 * A measuring thread. It is a process of its own. In the reader's address space, every munmap of
 * the reader would send it a TLB shootdown, and a starved thread would keep the whole program from
 * exiting.
 */
#pragma once

#include <stdatomic.h>

#include "base/cpuset.h"
#include "host/priority.h"

#define MEASURER_ANY_CPU (-1)

/* Where a measuring thread runs. */
struct measurer_place {
	const char *root;
	int cpu;			 /* or MEASURER_ANY_CPU, to keep our affinity */
	const char *cgroup;		 /* a v2 folder; NULL to stay in ours */
	const struct priority *priority; /* NULL to keep ours */
};

/* What it does. Both functions run in the new process. */
struct measurer_work {
	/* Takes all of the work's page faults. It runs on the reader's CPU, and may be NULL. */
	void (*warm_up)(void *context);
	void (*run)(void *context);
	void *context;
	/* Memory from measurer_map that only this process is to get. */
	void *memory;
	size_t memory_size;
	const int *kept_fds; /* ascending; every other descriptor is closed */
	size_t kept_count;
	bool must_lock_memory; /* rather than only try to */
};

/* Start from `{ 0 }`. */
struct measurer_process {
	pid_t pid; /* 0 if there is none */

	/* Private. */
	const char *root;
	int cpu;
	_Atomic uint32_t *stage;
	bool left_our_cgroup, has_priority;
};

/* Zeroed memory that later children share with us. NULL if there is none; munmap frees it. */
void *measurer_map(size_t size);

/*
 * Starts a process, pinned and at its priority, but asleep until measurer_process_release. -EXDEV
 * means that only this CPU is out of reach, for the reason in `err`.
 */
int measurer_process_start(struct measurer_process *process, const struct measurer_place *place,
			   const struct measurer_work *work, struct error *err);
void measurer_process_release(struct measurer_process *process);

enum measurer_health {
	MEASURER_RUNS,
	MEASURER_DIED,
	MEASURER_MOVED,	  /* its CPU went offline, or somebody changed its affinity */
	MEASURER_STOPPED, /* as by Ctrl-Z; this and the next are reported once */
	MEASURER_CONTINUED,
};
bool measurer_process_has_died(const struct measurer_process *process);
enum measurer_health measurer_process_check(const struct measurer_process *process);

/* Kills the process, and moves it to `refuge` so that it can exit even if starved. */
void measurer_process_kill(struct measurer_process *process, const struct cpuset *refuge);
/* After a kill: waits for the exit until `deadline_ns` on NOISE_CLOCK. */
void measurer_process_reap(struct measurer_process *process, uint64_t deadline_ns);
