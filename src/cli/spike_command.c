/* Starts the shell without waiting for it. A name reaches it only as the value of a variable. */
#include "cli/spike_command.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/text.h"
#include "result/stall_words.h"

#define PREFIX "QUIETCORE_SPIKE_"
#define LAST_WAIT_NS (2 * NS_PER_S)

struct facts {
	struct result_line *lines;
	size_t count;
	bool has_failed;
};

static void facts_free(struct facts *facts)
{
	lines_free(facts->lines, facts->count);
}

static void add_text(struct facts *facts, const char *key, const char *value)
{
	AUTO_BUF struct buf printable = { 0 };

	text_add_printable(&printable, value);
	facts->has_failed |=
		printable.failed || lines_add(&facts->lines, &facts->count, PREFIX "%s=%s", key,
					      buf_str(&printable)) < 0;
}

static void add_number(struct facts *facts, const char *key, uint64_t value)
{
	facts->has_failed |=
		lines_add(&facts->lines, &facts->count, PREFIX "%s=%ju", key, (uintmax_t)value) < 0;
}

PRINTF_LIKE(2, 3) static void note_failure(struct spike_command *command, const char *format, ...)
{
	AUTO_BUF struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	if (!command->failures++)
		STR_COPY(command->first_failure, buf_str(&text));
}

static bool is_running(struct spike_command *command)
{
	int status = 0;

	if (!command->pid || waitpid(command->pid, &status, WNOHANG) == 0)
		return command->pid;
	command->pid = 0;
	if (status)
		note_failure(command, "it ended with %s %d",
			     WIFEXITED(status) ? "status" : "signal",
			     WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
	return false;
}

/* Our environment with the facts. The caller frees the list alone. NULL if memory ran out. */
static char **make_environment(const struct facts *facts)
{
	size_t count = 0, kept = 0;

	while (environ[count])
		count++;

	char **list = facts->has_failed ? NULL : calloc(count + facts->count + 1, sizeof(*list));
	if (!list)
		return NULL;
	FOR_EACH(entry, environ, count)
		if (!str_after(*entry, PREFIX))
			list[kept++] = *entry;
	FOR_EACH(line, facts->lines, facts->count)
		list[kept++] = line->text;
	return list;
}

/*
 * It gets neither our real-time priority nor our blocked signals. Its output goes to standard
 * error, because standard output may carry a result. Returns 0 or an errno.
 */
static int spawn(struct spike_command *command, char **environment)
{
	char *arguments[] = { "sh", "-c", (char *)command->text, NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none, ignored;

	sigemptyset(&none);
	sigemptyset(&ignored);
	sigaddset(&ignored, SIGPIPE);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &ignored);
	posix_spawnattr_setschedpolicy(&attributes, SCHED_OTHER);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETSCHEDULER);
	posix_spawn_file_actions_init(&files);

	int code = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	if (!code)
		code = posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
	if (!code)
		code = posix_spawn(&command->pid, "/bin/sh", &files, &attributes, arguments,
				   environment);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return code;
}

static bool is_due(struct spike_command *command)
{
	if (!command->text)
		return false;
	if (!is_running(command))
		return true;
	command->skipped++;
	return false;
}

static void start(struct spike_command *command, struct facts *facts, const char *kind, int cpu,
		  uint64_t unix_ns, uint64_t duration_ns)
{
	add_text(facts, "KIND", kind);
	add_number(facts, "CPU", cpu);
	add_number(facts, "UNIX_NS", unix_ns);
	add_number(facts, "NS", duration_ns);

	AUTO_FREE char **environment = make_environment(facts);
	int code = environment ? spawn(command, environment) : ENOMEM;
	command->runs++;
	if (code) {
		command->pid = 0;
		note_failure(command, "it could not be started: %s", strerror(code));
	}
}

static void add_cause(struct facts *facts, const struct cause_id *id)
{
	add_text(facts, "CAUSE", id->name);
	add_text(facts, "CAUSE_KIND", cause_id_kind_name(id));
	if (id->task.tid)
		add_number(facts, "CAUSE_TID", id->task.tid);
}

void spike_command_take_gap(struct spike_command *command, int cpu, const struct noise_gap *gap)
{
	__attribute__((cleanup(facts_free))) struct facts facts = { 0 };

	if (!is_due(command))
		return;
	if (gap->chain_count)
		add_cause(&facts, &noise_gap_leader(gap)->id);
	start(command, &facts, latency_split_is_set(&gap->wakeup) ? "wakeup" : "gap", cpu,
	      gap->unix_ns, gap->duration_ns);
}

void spike_command_take_stall(struct spike_command *command, const struct noise_thread *thread,
			      const struct stall *stall)
{
	__attribute__((cleanup(facts_free))) struct facts facts = { 0 };
	AUTO_BUF struct buf words = { 0 };

	if (!is_due(command))
		return;
	add_text(&facts, "THREAD", thread->name);
	if (thread->ids.tid) {
		add_number(&facts, "TID", thread->ids.tid);
		add_number(&facts, "PID", thread->ids.pid);
	}
	add_text(&facts, "REASON", stall_link_reason_name(stall->chain));
	stall_words_add_link(&words, stall->chain);
	if (stall->chain->is_inversion)
		buf_puts(&words, " (priority inversion)");
	if (stall->chain[stall->chain_count - 1].depth)
		buf_puts(&words, ".");
	stall_words_add_root(&words, stall);
	add_text(&facts, "TEXT", buf_str(&words));
	facts.has_failed |= words.failed;
	if (stall_party_is_known(&stall->chain->other))
		add_cause(&facts, &stall->chain->other.id);
	start(command, &facts, "stall", stall->cpu, stall->unix_ns, stall->duration_ns);
}

int spike_command_finish(struct spike_command *command, struct result *result)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + LAST_WAIT_NS;
	AUTO_BUF struct buf note = { 0 };

	if (!command->runs)
		return 0;
	while (is_running(command) && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		sleep_ns(NS_PER_MS);
	buf_printf(&note, "The command of --on-spike ran %ju time%s.", (uintmax_t)command->runs,
		   command->runs == 1 ? "" : "s");
	if (command->skipped)
		buf_printf(&note, " It was not started for %ju more, as it was still running.",
			   (uintmax_t)command->skipped);
	if (command->failures)
		buf_printf(&note, " %ju of its runs failed; the first time, %s.",
			   (uintmax_t)command->failures, command->first_failure);
	if (command->pid)
		buf_printf(&note, " It is still running, as process %d.", command->pid);
	return note.failed ? -ENOMEM : result_add_note(result, "%s", buf_str(&note));
}
