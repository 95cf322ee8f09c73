/* Reads and writes cpuidle's files. A state's number grows with its depth. */

#include "host/idle.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/kfile.h"

#define STATE "/sys/devices/system/cpu/cpu%d/cpuidle/state%d"

/* Returns false once the CPU has no further state. */
static bool read_disabled(const char *root, int cpu, int state, int64_t *is_disabled)
{
	return kfile_number(root, is_disabled, STATE "/disable", cpu, state) == 0;
}

bool idle_deepest_state(const char *root, int cpu, struct idle_state *out)
{
	AUTO_BUF struct buf name = { 0 };
	int64_t is_disabled, latency_us;
	int state = 0;

	*out = (struct idle_state){ "none" };
	for (; read_disabled(root, cpu, state, &is_disabled); state++) {
		if (is_disabled ||
		    kfile_number(root, &latency_us, STATE "/latency", cpu, state) < 0 ||
		    latency_us < out->latency_us)
			continue;
		kfile_read(root, &name, STATE "/name", cpu, state);
		STR_COPY(out->name, buf_str(&name));
		out->latency_us = latency_us;
	}
	return state > 0;
}

/* Opening the file adds a request, but with the value that asks for nothing. */
bool idle_read_request(const char *root, int32_t *us)
{
	AUTO_CLOSE int fd = kfile_open(root, O_RDONLY, IDLE_REQUEST_FILE);

	return fd >= 0 && read(fd, us, sizeof(*us)) == sizeof(*us) && *us < IDLE_NO_REQUEST_US;
}

/* Any length but that of the binary value would be read as hexadecimal text. */
int idle_request_latency(const char *root, int32_t us)
{
	AUTO_CLOSE int fd = kfile_open(root, O_RDWR, IDLE_REQUEST_FILE);

	if (fd >= 0 && write(fd, &us, sizeof(us)) != sizeof(us))
		return -errno;
	return MOVE_FD(fd);
}

static void enable_states(const struct idle_limit *limit)
{
	FOR_EACH(each, limit->states, limit->count)
		kfile_write(limit->root, "0", STATE "/disable", each->cpu, each->state);
}

/* The socket closes when we end in any way. */
__attribute__((noreturn)) static void run_guard(const struct idle_limit *limit, int socket_fd)
{
	char byte;

	/* A signal for our process group, or for our name, must not reach this process. */
	setsid();
	prctl(PR_SET_NAME, "qc-cleanup");
	if (write(socket_fd, "", 1) < 0)
		_exit(1);
	close_fds_except(&socket_fd, 1);
	while (read(socket_fd, &byte, 1) > 0)
		continue;
	enable_states(limit);
	_exit(0);
}

static int start_guard(struct idle_limit *limit, struct error *err)
{
	sigset_t all, before;
	int ends[2];
	char byte;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(err, errno, "cannot start the clean-up process");

	AUTO_CLOSE int ours = ends[0];
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	pid_t pid = fork();
	if (pid == 0)
		run_guard(limit, ends[1]);

	int rc = pid < 0 ? error_system(err, errno, "cannot start the clean-up process") : 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	close(ends[1]);
	if (rc < 0)
		return rc;
	limit->guard = pid;
	limit->socket_fd = MOVE_FD(ours);
	/* Nothing is changed until the process is out of the reach of our signals. */
	if (read(limit->socket_fd, &byte, 1) != 1)
		return error_set(err, ECHILD, "the clean-up process died as it started");
	return 0;
}

static int list_states(struct idle_limit *limit, int cpu, int deepest, struct error *err)
{
	int64_t is_disabled;
	int state = 0;

	for (; read_disabled(limit->root, cpu, state, &is_disabled); state++) {
		if (is_disabled || state <= deepest)
			continue;

		struct idle_limit_state *slot = ARRAY_PUSH(limit->states, limit->count);
		if (!slot)
			return error_no_memory(err);
		*slot = (struct idle_limit_state){ cpu, state };
	}
	if (!state)
		return error_set(err, ENOTSUP,
				 "CPU %d has no idle states that could be disabled; most virtual "
				 "machines have none",
				 cpu);
	return 0;
}

static int disable_states(struct idle_limit *limit, const struct cpuset *cpus, int deepest,
			  struct error *err)
{
	int rc = 0;

	CPUSET_FOR_EACH(cpu, cpus) {
		rc = list_states(limit, cpu, deepest, err);
		if (rc < 0)
			return rc;
	}
	rc = limit->count ? start_guard(limit, err) : 0;
	if (rc < 0)
		return rc;
	FOR_EACH(each, limit->states, limit->count) {
		rc = kfile_write(limit->root, "1", STATE "/disable", each->cpu, each->state);
		if (rc < 0)
			return error_system(err, -rc, "cannot disable idle state %d of CPU %d",
					    each->state, each->cpu);
	}
	return 0;
}

int idle_limit_apply(struct idle_limit *out, const char *root, const struct cpuset *cpus,
		     int deepest, struct error *err)
{
	out->root = root;

	int rc = disable_states(out, cpus, deepest, err);
	if (rc < 0)
		idle_limit_undo(out);
	return rc;
}

void idle_limit_undo(struct idle_limit *limit)
{
	if (limit->guard) {
		enable_states(limit);
		kill(limit->guard, SIGKILL);
		waitpid(limit->guard, NULL, 0);
		close_fd(&limit->socket_fd);
	}
	free(limit->states);
	*limit = (struct idle_limit){ 0 };
}
