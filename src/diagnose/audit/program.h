/* The program that `check -p` audits: a process and its descendants. */
#pragma once

#include "host/host.h"
#include "host/tasks.h"

struct audit_program {
	pid_t pid;
	struct audit_program_thread {
		pid_t id, process;
		/*
		 * Whether its latency matters, as far as can be seen: it is real-time, or is pinned
		 * to the audited CPUs. If no thread is either, they all count.
		 */
		bool is_critical;
	} * threads; /* ascending */
	size_t count;
	struct cpuset pinned; /* the CPUs to which its threads are pinned */
};

#define AUTO_AUDIT_PROGRAM __attribute__((cleanup(audit_program_free)))
/* `audited` is empty if the user has named no CPUs. Returns 0 or -ENOMEM. */
int audit_program_read(struct audit_program *out, const struct host *host,
		       const struct task_view *tasks, pid_t pid, const struct cpuset *audited);
void audit_program_free(struct audit_program *program);
/* Accepts a NULL program. */
bool audit_program_has(const struct audit_program *program, pid_t id);
