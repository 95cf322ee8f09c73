/* Forks a command, holds it back before exec, and collects its exit status. */

#include "cli/launch.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/signals.h"

/* The shell's conventions. */
enum {
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127,
	STATUS_SIGNAL = 128
};

__attribute__((noreturn)) static void exec_when_released(char **words, int fd)
{
	char byte;

	if (read(fd, &byte, 1) != 1)
		_exit(0);
	signals_release();
	execvp(words[0], words);

	int code = errno;
	send(fd, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

int launch_prepare(struct launch *launch, char **words, const struct cpuset *cpus,
		   struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(err, errno, "cannot start %s", words[0]);

	pid_t pid = fork();
	int code = errno;
	if (pid == 0) {
		close(ends[0]);
		exec_when_released(words, ends[1]);
	}
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return error_system(err, code, "cannot start %s", words[0]);
	}

	struct launch child = { words, pid, ends[0] };
	int rc = cpuset_is_empty(cpus) ? 0 : cpuset_set_affinity(pid, cpus);
	if (rc < 0) {
		launch_finish(&child);
		return error_system(err, -rc, "-c: cannot run %s on %s", words[0],
				    cpuset_label(cpus).text);
	}
	*launch = child;
	return 0;
}

void launch_release(struct launch *launch)
{
	launch->is_released = send(launch->fd, "", 1, MSG_NOSIGNAL) == 1;
}

bool launch_has_ended(struct launch *launch)
{
	if (!launch->pid || !child_has_ended(launch->pid))
		return false;
	recv(launch->fd, &launch->failure, sizeof(launch->failure), MSG_DONTWAIT);
	return true;
}

void launch_pass_signal(const struct launch *launch)
{
	if (launch->pid && launch->is_released && signals_sent())
		kill(launch->pid, signals_sent());
}

int launch_finish(struct launch *launch)
{
	int status = 0;

	if (!launch->pid)
		return 0;
	if (!launch->is_released)
		kill(launch->pid, SIGKILL);
	while (!launch_has_ended(launch))
		if (signals_take(10 * NS_PER_MS))
			launch_pass_signal(launch);
	waitpid(launch->pid, &status, 0);
	launch->pid = 0;
	close_fd(&launch->fd);
	if (launch->failure)
		log_line("cannot run %s: %s", launch->words[0], strerror(launch->failure));
	if (!launch->is_released)
		return 0;
	return WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}
