/* What stacks need from /proc/PID. `id` is the id under which the /proc under `root` knows it. */
#pragma once

#include "trace/stacks/errand.h"
#include "trace/stacks/mapping.h"

struct process_files_listing {
	struct mapping *mappings;
	size_t count;
};

/*
 * Lists the mappings, as mappings_parse does. That takes the process's mmap lock, so it is done as
 * an errand and should be rare. A main thread that has ended shows none, and then `thread_id` is
 * tried. Returns 0, -EACCES, -ETIMEDOUT, or another code if the process is gone.
 */
int process_files_read_listing(struct errands *errands, const char *root, pid_t id, pid_t thread_id,
			       bool keeps_data, struct process_files_listing *out);
/*
 * A number that changes when the pid is reused, at an exec, and when libraries of another size are
 * loaded. It needs no mmap lock. 0 if the process is gone.
 */
uint64_t process_files_read_signature(const char *root, pid_t id);

struct process_files_identity {
	pid_t own_pid;	    /* in its own PID namespace */
	uid_t uid;	    /* with which it makes files */
	int64_t started_ns; /* on CLOCK_REALTIME, and up to 10 ms early */
};
bool process_files_read_identity(const char *root, pid_t id, struct process_files_identity *out);
