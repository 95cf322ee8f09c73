/* An instance of ours is stale if nobody holds the lock on its folder. */

#include "noise/engines/cleanup.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "noise/engines/osnoise/settings.h"
#include "noise/engines/osnoise/threads.h"
#include "trace/tracefs_instance.h"

static bool is_abandoned(const struct tracefs *tracefs, const char *path)
{
	AUTO_CLOSE int fd = kfile_open(tracefs->dir, O_RDONLY | O_DIRECTORY, "%s", path);

	return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
}

/* Clears the stale instances of the tracer, or the others. Returns how many are left. */
static int clear_matching(const struct tracefs *tracefs, const struct task_view *tasks,
			  bool of_tracer, struct buf *left)
{
	AUTO_KFILE_LIST struct kfile_list found =
		kfile_glob(tracefs->dir, "/instances/" TRACEFS_INSTANCE_PREFIX "[0-9]*-*-*");
	AUTO_BUF struct buf tracer = { 0 };
	int count = 0;

	FOR_EACH(path, found.paths, found.count) {
		const char *name = strrchr(*path, '/') + 1;

		if (str_equal(strrchr(name, '-') + 1, OSNOISE_INSTANCE_ROLE) != of_tracer ||
		    !is_abandoned(tracefs, *path))
			continue;
		kfile_read(tracefs->dir, &tracer, "%s/current_tracer", *path);
		if (str_has_word("osnoise timerlat", buf_str(&tracer))) {
			struct osnoise_rescue *rescue = osnoise_rescue_begin(tasks, true);

			/*
			 * This stops the threads even if a reader of the instance blocks the next
			 * write.
			 */
			osnoise_settings_halt(tracefs);
			kfile_write(tracefs->dir, "nop", "%s/current_tracer", *path);
			osnoise_rescue_end(rescue);
		}
		if ((of_tracer && !osnoise_settings_recover(tracefs)) ||
		    unlinkat(tracefs->fd, *path + 1, AT_REMOVEDIR) < 0) {
			kfile_write(tracefs->dir, "0", "%s/events/enable", *path);
			buf_printf(left, "%s%s", left->length ? ", " : "", name);
			count++;
		}
	}
	return count;
}

bool tracefs_cleanup(const struct tracefs *tracefs, const struct task_view *tasks, struct buf *left)
{
	AUTO_CLOSE int lock = tracefs_instances_lock(tracefs);

	buf_clear(left);
	if (lock < 0)
		return lock != -EWOULDBLOCK;
	/* The tracer's instance comes last, as it marks that the settings must be restored. */
	int count = clear_matching(tracefs, tasks, false, left);
	return count + clear_matching(tracefs, tasks, true, left) == 0;
}

__attribute__((noreturn)) static void run_cleanup_process(int pipe_fd, pid_t parent,
							  const struct tracefs *tracefs,
							  const struct task_view *tasks)
{
	struct buf left = { 0 };
	sigset_t signals;
	char byte;

	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	/* A signal for our process group, or for our name, must not reach this process. */
	setsid();
	prctl(PR_SET_NAME, "qc-cleanup");
	close_fds_except((int[]){ MIN(pipe_fd, tracefs->fd), MAX(pipe_fd, tracefs->fd) }, 2);
	if (read(pipe_fd, &byte, 1) < 0)
		_exit(1);
	/* The parent's locks and open buffers are released a moment after the pipe. */
	while (getppid() == parent)
		sleep_ns(NS_PER_MS);
	while (!tracefs_cleanup(tracefs, tasks, &left))
		sleep_ns(NS_PER_S);
	_exit(0);
}

int cleanup_process_start(struct cleanup_process *cleanup, const struct tracefs *tracefs,
			  const struct task_view *tasks, struct error *err)
{
	pid_t parent = getpid();
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(err, errno, "cannot start the clean-up process");

	AUTO_CLOSE int reading = ends[0];
	AUTO_CLOSE int writing = ends[1];
	pid_t pid = fork();
	if (pid == 0)
		run_cleanup_process(reading, parent, tracefs, tasks);
	if (pid < 0)
		return error_system(err, errno, "cannot start the clean-up process");
	*cleanup = (struct cleanup_process){ pid, MOVE_FD(writing) };
	return 0;
}

void cleanup_process_stop(struct cleanup_process *cleanup)
{
	if (!cleanup->pid)
		return;
	kill(cleanup->pid, SIGKILL);
	waitpid(cleanup->pid, NULL, 0);
	close_fd(&cleanup->pipe_fd);
	cleanup->pid = 0;
}
