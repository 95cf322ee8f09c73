/* Hands tracepoints' descriptors to a process that outlives ours, and waits for such processes. */

#include "trace/release.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/duration.h"

#define PROCESS_NAME "qc-release"
/* A process that is older than this is stuck, as behind a real-time loop, or is not ours. */
#define AWAIT_LIMIT_NS (4 * NS_PER_S)
#define AWAIT_STEP_NS (20 * NS_PER_MS)

static int compare_fds(const void *a, const void *b)
{
	return COMPARE(*(const int *)a, *(const int *)b);
}

/*
 * Other threads may have held any lock, so this makes system calls only. The grandchild does its
 * work by exiting, as the kernel frees a process's memory before it closes its files.
 */
__attribute__((noreturn)) static void start_grandchild(const int *kept, size_t count, int pipe_fd)
{
	sigset_t signals;
	char byte;

	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	setsid();
	prctl(PR_SET_NAME, PROCESS_NAME);
	close_fds_except(kept, count);
	if (chdir("/") < 0 || fork() != 0)
		_exit(0);
	/* The pipe ends when the caller has closed its own copies, so that ours are the last. */
	_exit(read(pipe_fd, &byte, 1) < 0);
}

/* Returns the descriptor to close after `fds`, or -1 if no process was started. */
static int start_process(const int *fds, size_t count)
{
	AUTO_FREE int *kept = calloc(count + 1, sizeof(*kept));
	int ends[2];

	if (!kept || pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	memcpy(kept, fds, count * sizeof(*kept));
	kept[count] = ends[0];
	ARRAY_SORT(kept, count + 1, compare_fds);

	pid_t pid = fork();
	if (pid == 0)
		start_grandchild(kept, count + 1, ends[0]);
	if (pid > 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	close(ends[0]);
	return ends[1];
}

/* An orphan would come back to such a process, which would then have to reap it. */
static bool adopts_orphans(void)
{
	int is_subreaper = 0;

	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	return is_subreaper || getpid() == 1;
}

void trace_release(const int *fds, size_t count)
{
	int pipe_fd = count && !adopts_orphans() ? start_process(fds, count) : -1;

	FOR_EACH(fd, fds, count)
		close(*fd);
	close_fd(&pipe_fd);
}

static bool is_releasing(const struct task *task)
{
	return str_equal(task->name, PROCESS_NAME) && task->state != 'Z' && task->state != 'X' &&
	       clock_ns(CLOCK_BOOTTIME) < task->start_ns + AWAIT_LIMIT_NS;
}

struct awaiting {
	const struct task_view *tasks;
	uint64_t deadline_ns;
};

static void await_process(void *context, pid_t id, const struct task *found)
{
	const struct awaiting *awaiting = context;
	struct task task = *found;

	while (is_releasing(&task) && clock_ns(CLOCK_MONOTONIC) < awaiting->deadline_ns) {
		sleep_ns(AWAIT_STEP_NS);
		if (!task_read(awaiting->tasks, id, &task))
			return;
	}
}

void trace_release_await(const struct task_view *tasks)
{
	struct awaiting awaiting = { tasks, clock_ns(CLOCK_MONOTONIC) + AWAIT_LIMIT_NS };

	task_for_each_process(tasks, await_process, &awaiting);
}
