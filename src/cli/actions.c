/* The actions of rtla: saving the trace, sending a signal and running a shell command. */

#include "cli/actions.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/outfile.h"
#include "base/output.h"
#include "base/signals.h"

/* During a run, our queued output gets this long to appear before a command's own. */
#define CATCH_UP_NS (50 * NS_PER_MS)
/* run_shell returns this if it has stopped waiting for the command. */
#define LEFT_RUNNING 1

/* Parses "num=N,pid=P", in either order. */
static bool parse_signal(const char *text, struct action *action)
{
	AUTO_FREE char *copy = strdup(text);
	int64_t number = 0, pid = 0;

	for (char *rest = copy; rest;) {
		const char *item = strsep(&rest, ",");
		const char *as_number = str_after(item, "num="), *as_pid = str_after(item, "pid=");

		if (as_pid && str_equal(as_pid, "parent"))
			pid = getppid();
		else if (!(as_number && parse_i64(as_number, 1, SIGRTMAX, &number)) &&
			 !(as_pid && parse_i64(as_pid, 1, INT_MAX, &pid)))
			return false;
	}
	*action =
		(struct action){ .type = ACTION_SIGNAL, .signal = (int)number, .pid = (pid_t)pid };
	return number && pid;
}

static bool parse_action_text(const char *text, struct action *action)
{
	const char *file = str_after(text, "trace,file=");
	const char *command = str_after(text, "shell,command=");
	const char *signal_text = str_after(text, "signal,");

	if (signal_text)
		return parse_signal(signal_text, action);
	if (str_equal(text, "trace"))
		*action = (struct action){ ACTION_TRACE };
	else if (file && *file)
		*action = (struct action){ ACTION_TRACE, file };
	else if (command && *command)
		*action = (struct action){ ACTION_SHELL, command };
	else if (str_equal(text, "continue"))
		*action = (struct action){ ACTION_CONTINUE };
	else
		return false;
	return true;
}

int parse_action(const char *text, void *place, struct error *err)
{
	struct actions *actions = place;
	struct action action;

	if (!parse_action_text(text, &action))
		return error_set(err, EINVAL,
				 "'%.80s' is not an action; write trace, trace,file=F, "
				 "signal,num=N,pid=P, shell,command=C or continue",
				 text);

	struct action *slot = ARRAY_PUSH(actions->actions, actions->count);
	if (!slot)
		return error_no_memory(err);
	*slot = action;
	return 0;
}

bool actions_have(const struct actions *actions, enum action_type type)
{
	FOR_EACH(action, actions->actions, actions->count)
		if (action->type == type)
			return true;
	return false;
}

void actions_name_trace_file(struct actions *actions, const char *name)
{
	FOR_EACH(action, actions->actions, actions->count)
		if (action->type == ACTION_TRACE && !action->text)
			action->text = name;
}

int actions_check(const struct actions *actions, struct error *err)
{
	FOR_EACH(action, actions->actions, actions->count) {
		if (action->type != ACTION_TRACE)
			continue;

		int rc = outfile_check(action->text, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* Sleeps for a moment. After the run, only a new signal counts, not the one that ended the run. */
static bool ends_wait_for_command(uint64_t until_ns)
{
	if (!until_ns)
		return signals_take(NS_PER_MS) != 0;
	return signals_wait(NS_PER_MS) || clock_ns(CLOCK_MONOTONIC) >= until_ns;
}

/* Returns 0, LEFT_RUNNING or a negated errno. */
static int run_shell(const char *command, int out_fd, uint64_t until_ns, struct error *err)
{
	int status = 0;

	if (until_ns) {
		output_catch_up(CATCH_UP_NS);
	} else {
		output_wait();
		/* A signal may have come twice, as timeout(1) sends it. */
		while (signals_take(0))
			continue;
	}

	pid_t pid = fork();
	if (pid == 0) {
		/* Our thread may have a real-time priority, which the command must not inherit. */
		sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
		signals_release();
		dup2(out_fd, STDOUT_FILENO);
		execl("/bin/sh", "sh", "-c", command, NULL);
		_exit(127);
	}
	if (pid < 0)
		return error_system(err, errno, "cannot run '%.200s'", command);

	pid_t ended;
	while ((ended = waitpid(pid, &status, WNOHANG)) == 0)
		if (ends_wait_for_command(until_ns))
			return LEFT_RUNNING;
	if (ended < 0)
		return error_system(err, errno, "cannot run '%.200s'", command);
	if (status)
		return error_set(err, ECANCELED, "'%.200s' ended with %s %d", command,
				 WIFEXITED(status) ? "status" : "signal",
				 WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
	return 0;
}

void actions_print(int out_fd, const char *format, ...)
{
	AUTO_BUF struct buf line = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&line, format, args);
	va_end(args);
	output_write(output_standard(out_fd), &line);
}

int actions_run(const struct actions *actions, const struct trace_snapshot *trace_snapshot,
		int out_fd, uint64_t until_ns, struct error *err)
{
	FOR_EACH(action, actions->actions, actions->count) {
		int rc = 0;

		if (action->type == ACTION_CONTINUE)
			break;
		if (action->type == ACTION_TRACE) {
			/* During a run these lines can pile up unread, and only the log drops
			 * lines. */
			if (until_ns && output_is_full(output_standard(out_fd)))
				log_line("saving trace to %s", action->text);
			else
				actions_print(out_fd, "  Saving trace to %s\n", action->text);
			rc = trace_snapshot_save(trace_snapshot, action->text, err);
		} else if (action->type == ACTION_SHELL) {
			rc = run_shell(action->text, out_fd, until_ns, err);
		} else if (kill(action->pid, action->signal) < 0) {
			rc = error_system(err, errno, "cannot send signal %d to process %d",
					  action->signal, action->pid);
		}
		if (rc == LEFT_RUNNING)
			break;
		if (rc < 0)
			return rc;
	}
	return 0;
}
