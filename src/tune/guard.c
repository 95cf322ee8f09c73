/* The guard waits on a socket, which the kernel closes when we end. */
#include "tune/guard.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tune/undo.h"

/* A pipeline that reads our output must not have to wait for the guard. */
static void leave_terminal(void)
{
	AUTO_CLOSE int null_fd = open("/dev/null", O_RDWR);

	setsid();
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null_fd, fd);
}

_Noreturn static void run_guard(struct host *host, struct tune_journal *journal, int socket_fd)
{
	struct tune_changes outcome = { 0 };
	struct error ignored;
	char byte = 0;

	leave_terminal();
	prctl(PR_SET_NAME, "qc-cleanup");
	if (write(socket_fd, &byte, 1) == 1 && TEMP_FAILURE_RETRY(read(socket_fd, &byte, 1)) <= 0 &&
	    tune_journal_read(journal, host->root, &ignored) == 0)
		tune_undo(&outcome, journal, host, &ignored);
	_exit(0);
}

int tune_guard_start(struct tune_guard *guard, struct host *host, struct tune_journal *journal,
		     struct error *err)
{
	int ends[2];
	char byte;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(err, errno, "cannot start the clean-up process");

	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	pid_t pid = fork();
	if (pid < 0)
		return error_system(err, errno, "cannot start the clean-up process");
	if (pid == 0) {
		close(ours);
		run_guard(host, journal, theirs);
	}
	close_fd(&theirs);
	*guard = (struct tune_guard){ pid, MOVE_FD(ours) };
	/* Nothing is changed until the process is out of the reach of our group's signals. */
	if (read(guard->socket_fd, &byte, 1) != 1)
		return error_set(err, ECHILD, "the clean-up process died as it started");
	return 0;
}

void tune_guard_stop(struct tune_guard *guard)
{
	if (!guard->pid)
		return;
	kill(guard->pid, SIGKILL);
	waitpid(guard->pid, NULL, 0);
	close_fd(&guard->socket_fd);
	guard->pid = 0;
}
