/* What /proc shows of a sleeping thread's system call, and of a process's memory. */
#pragma once

#include "host/tasks.h"

struct task_sleep {
	long call; /* its number; negative outside a system call */
	uint64_t arguments[3];
};

/* False if the thread runs or is gone, or if we may not trace it. */
bool task_sleep_read(const struct task_view *view, pid_t id, struct task_sleep *out);
/* Copies memory of a thread of our PID namespace. False unless all of it could be read. */
bool task_read_memory(pid_t tid, uint64_t address, void *out, size_t size);
/*
 * Names the mapping that holds an address: a file's path, "[heap]", "[stack]" or "anonymous
 * memory". Any user can choose this text. False if nothing is mapped there.
 */
bool task_read_mapping(const struct task_view *view, pid_t id, uint64_t address, char *out,
		       size_t size);
