/* Starts, awaits and kills child processes. */
#include "base/child.h"

#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/signals.h"

#define CAPABILITY_LIMIT 64
#define KILL_WAIT_NS (2 * NS_PER_S)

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
