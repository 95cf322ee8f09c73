/* Starts the jobs, collects their output, and reaps them. */
#include "agent/collectors/commands.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/collectors/stuck.h"
#include "base/child.h"
#include "base/duration.h"

#define READ_BYTES 65536

/* Returns the reading end of a pipe that holds `text` and is closed, or -1. */
static int pipe_with(const char *text)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	if (write(ends[1], text, strlen(text)) < 0)
		close_fd(&ends[0]);
	close(ends[1]);
	return ends[0];
}

static void start(struct command_job *job)
{
	AUTO_CLOSE int input = job->input ? pipe_with(job->input) : -1;
	pid_t earlier = stuck_find(job->words);
	int ends[2];

	job->fd = -1;
	if (earlier) {
		error_format(&job->fault,
			     "%.200s is not run again while its process %d is stuck in the kernel",
			     job->words[0], earlier);
		return;
	}
	if ((job->input && input < 0) || pipe2(ends, O_CLOEXEC) < 0) {
		(void)error_system(&job->fault, errno, "cannot run %.200s", job->words[0]);
		return;
	}
	job->fd = ends[0];
	fcntl(job->fd, F_SETFL, O_NONBLOCK);
	if (child_start(&(struct child_request){ job->words, { input, ends[1], -1 }, 3 }, &job->pid,
			&job->fault) < 0)
		close_fd(&job->fd);
	close(ends[1]);
}

/* Reads what the job has written. False if that exceeds the limit, or memory runs out. */
static bool drain(struct command_job *job)
{
	while (job->fd >= 0) {
		char *end = job->output.length < COMMAND_OUTPUT_LIMIT
				    ? buf_reserve(&job->output, READ_BYTES)
				    : NULL;
		ssize_t size = end ? read(job->fd, end, READ_BYTES) : 0;

		if (!end)
			return false;
		buf_end_at(&job->output, end + MAX(size, 0));
		if (size < 0)
			break;
		if (size == 0)
			close_fd(&job->fd);
	}
	return true;
}

/* Reaps the job. `why` says why it is killed, and is NULL if it has ended by itself. */
static void finish(struct command_job *job, const char *why)
{
	struct error how;
	int status = child_stop(job->pid, &how);

	if (status < 0 && waitpid(job->pid, NULL, WNOHANG) == 0)
		stuck_remember(job->words, job->pid);
	job->pid = 0;
	close_fd(&job->fd);
	if (!why && status == 0)
		return;
	error_format(&job->fault, "%.200s %s", job->words[0], why ?: how.text);
	if (job->keeps_last_line)
		return;

	/* A number that is cut short would read as another. */
	const char *last = memrchr(buf_str(&job->output), '\n', job->output.length);
	buf_cut(&job->output, last ? last + 1 - job->output.data : 0);
}

void jobs_run(struct command_job *jobs, size_t count, uint64_t timeout_ns,
	      const struct waiter *waiter)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ns, nap_ns = 200 * NS_PER_US;
	bool is_over = false;
	char late[80];

	STR_FORMAT(late, "was killed after %s", duration_label_exact(timeout_ns).text);
	FOR_EACH(job, jobs, count)
		start(job);
	for (size_t running = 1; running; nap_ns = MIN(2 * nap_ns, 20 * NS_PER_MS)) {
		struct pollfd fds[WAITER_FD_LIMIT];
		size_t watched = 0;

		running = 0;
		FOR_EACH(job, jobs, count) {
			/* A child of its own may hold the pipe open. */
			bool has_ended = job->pid && child_has_ended(job->pid), fits = drain(job);

			if (job->pid && !fits)
				finish(job, "wrote more than 16 MiB, and was killed");
			else if (has_ended)
				finish(job, NULL);
			else if (job->pid && is_over)
				finish(job, late);
			running += job->pid != 0;
			if (job->fd >= 0 && watched < WAITER_FD_LIMIT)
				fds[watched++] = (struct pollfd){ job->fd, POLLIN };
		}

		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		if (running &&
		    waiter_wait(waiter, MIN(now_ns + nap_ns, end_ns), fds, watched) == -EINTR) {
			STR_COPY(late, "was killed, as the agent stops");
			is_over = true;
		}
		is_over |= now_ns >= end_ns;
	}
}

void jobs_run_in_tick(struct command_job *jobs, size_t count, const struct collector *collector,
		      const struct collector_tick *tick)
{
	jobs_run(jobs, count, MAX(collector->settings->interval_ns, NS_PER_S), tick->waiter);
}

/* It need not be ours to run, as sudo may run it. */
bool command_is_installed(const char *program)
{
	char path[PATH_MAX];

	if (strchr(program, '/'))
		return access(program, F_OK) == 0 || errno == EACCES;
	for (const char *at = getenv("PATH") ?: "/bin:/usr/bin"; *at; at += *at == ':') {
		STR_FORMAT(path, "%.*s/%s", (int)strcspn(at, ":"), at, program);
		if (access(path, F_OK) == 0)
			return true;
		at += strcspn(at, ":");
	}
	return false;
}

void command_list_missing(const struct collector *collector, struct buf *out, const char *program)
{
	struct error why;

	error_format(&why, "%.300s is not installed%s", program,
		     strchr(program, '/') ? "" : ", or not in PATH");
	if (!command_is_installed(program))
		collector_add_unsent(collector, out, NULL, why.text);
}
