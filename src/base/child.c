/* Starts, awaits and kills child processes. */
#include "base/child.h"

#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/signals.h"

#define CAPABILITY_LIMIT 64
#define KILL_WAIT_NS (2 * NS_PER_S)
#define SIGNAL_POLL_NS (100 * NS_PER_MS)
#define OUTPUT_LIMIT (1U << 30)

static char **environment_in_c_locale(void)
{
	static char locale[] = "LC_ALL=C";
	size_t count = 0, kept = 0;

	while (environ[count])
		count++;

	char **copy = calloc(count + 2, sizeof(*copy));
	if (!copy)
		return NULL;
	FOR_EACH(entry, environ, count)
		if (!str_after(*entry, "LC_ALL="))
			copy[kept++] = *entry;
	copy[kept] = locale;
	return copy;
}

/* Other threads may hold any lock, so this makes system calls only. It returns on failure. */
static void exec_child(const struct child_request *request, char **environment, pid_t parent)
{
	int moved[CHILD_FD_LIMIT];

	setpgid(0, 0);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		return;
	for (size_t i = 0; i < request->fd_count; i++) {
		int fd = request->fds[i] < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC)
					     : request->fds[i];

		moved[i] = fcntl(fd, F_DUPFD_CLOEXEC, CHILD_FD_LIMIT);
	}
	for (size_t i = 0; i < request->fd_count; i++)
		if (dup2(moved[i], (int)i) < 0)
			return;
	/* Only the capabilities in our inheritable set can be raised; the other calls fail. */
	if (request->passes_capabilities)
		for (int number = 0; number < CAPABILITY_LIMIT; number++)
			prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0);
	signals_release();
	signal(SIGINT, SIG_DFL);
	execvpe(request->words[0], (char *const *)request->words, environment);
}

int child_start(const struct child_request *request, pid_t *out, struct error *err)
{
	AUTO_FREE char **environment = environment_in_c_locale();
	pid_t parent = getpid();
	int ends[2], code = 0;

	assert(request->fd_count <= CHILD_FD_LIMIT);
	if (!environment)
		return error_no_memory(err);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(err, errno, "cannot run %.200s", request->words[0]);

	AUTO_CLOSE int reader = ends[0];
	pid_t pid = fork();
	if (pid == 0) {
		int report = fcntl(ends[1], F_DUPFD_CLOEXEC, CHILD_FD_LIMIT);

		exec_child(request, environment, parent);
		code = errno;
		_exit(write(report, &code, sizeof(code)) < 0 ? 126 : 127);
	}
	code = pid < 0 ? errno : 0;
	close(ends[1]);
	if (pid > 0 && TEMP_FAILURE_RETRY(read(reader, &code, sizeof(code))) > 0)
		child_stop(pid, NULL);
	else if (pid > 0)
		*out = pid;
	return code ? error_system(err, code, "cannot run %.200s", request->words[0]) : 0;
}

/* The child is not reaped here, so its pid still names its process group. */
bool child_has_ended(pid_t pid)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

void child_await(pid_t pid, uint64_t limit_ns)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + limit_ns;

	for (uint64_t nap_ns = 100 * NS_PER_US;
	     !child_has_ended(pid) && clock_ns(CLOCK_MONOTONIC) < end_ns;
	     nap_ns = MIN(2 * nap_ns, 10 * NS_PER_MS))
		sleep_ns(nap_ns);
}

int child_stop(pid_t pid, struct error *how)
{
	struct error unused;
	int status = 0;

	how = how ?: &unused;
	kill(-pid, SIGKILL);
	kill(pid, SIGKILL);
	child_await(pid, KILL_WAIT_NS);
	if (waitpid(pid, &status, WNOHANG) != pid) {
		error_format(how, "is stuck in the kernel");
		return -1;
	}
	if (WIFSIGNALED(status)) {
		error_format(how, "was ended by signal %d", WTERMSIG(status));
		return -1;
	}
	error_format(how, "ended with status %d", WEXITSTATUS(status));
	return WEXITSTATUS(status);
}

static int read_from_start(int fd, struct buf *out)
{
	return lseek(fd, 0, SEEK_SET) < 0 ? -errno : buf_read_fd(out, fd, OUTPUT_LIMIT);
}

static int explain_failure(int complaints_fd, const struct error *how, struct error *err)
{
	AUTO_BUF struct buf complaints = { 0 };

	read_from_start(complaints_fd, &complaints);
	while (complaints.length && complaints.data[complaints.length - 1] == '\n')
		buf_cut(&complaints, complaints.length - 1);
	if (!complaints.length)
		return error_set(err, EIO, "it %.400s", how->text);

	const char *newline = strrchr(complaints.data, '\n');
	return error_set(err, EIO, "%.400s", newline ? newline + 1 : complaints.data);
}

int child_run(const struct child_task *task, struct error *err)
{
	AUTO_CLOSE int output_fd = memfd_create("output", MFD_CLOEXEC);
	AUTO_CLOSE int complaints_fd = memfd_create("complaints", MFD_CLOEXEC);
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + task->limit_ns;
	struct error how;
	pid_t pid = 0;

	if (output_fd < 0 || complaints_fd < 0)
		return error_system(err, errno, "cannot run %.200s", task->words[0]);

	int rc = child_start(
		&(struct child_request){ task->words, { -1, output_fd, complaints_fd }, 3 }, &pid,
		err);
	if (rc < 0)
		return rc;
	while (!child_has_ended(pid) && rc == 0) {
		if (clock_ns(CLOCK_MONOTONIC) > end_ns)
			rc = error_set(err, ETIMEDOUT, "it did not end within %s",
				       duration_label(task->limit_ns).text);
		else if (!task->stops_at_signal)
			child_await(pid, SIGNAL_POLL_NS);
		else if (signals_wait(SIGNAL_POLL_NS))
			rc = error_set(err, EINTR, "a signal has stopped it");
	}

	int status = child_stop(pid, &how);
	if (rc < 0)
		return rc;
	if (status != 0)
		return explain_failure(complaints_fd, &how, err);
	rc = task->output ? read_from_start(output_fd, task->output) : 0;
	return rc < 0 ? error_system(err, -rc, "cannot read its output") : 0;
}
