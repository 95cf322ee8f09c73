/* One list for all collectors, which outlasts a reload. */
#include "agent/collectors/stuck.h"

#include <pthread.h>
#include <sys/wait.h>

#include "base/buf.h"

struct stuck_program {
	pid_t pid;
	char *command;
};

static struct stuck_program *stuck;
static size_t stuck_count;
static pthread_mutex_t stuck_lock = PTHREAD_MUTEX_INITIALIZER;

static char *command_of(const char *const *words)
{
	struct buf text = { 0 };

	for (const char *const *word = words; *word; word++)
		buf_printf(&text, "%s\n", *word);
	return text.data;
}

void stuck_remember(const char *const *words, pid_t pid)
{
	pthread_mutex_lock(&stuck_lock);

	struct stuck_program *place = ARRAY_PUSH(stuck, stuck_count);
	if (place)
		*place = (struct stuck_program){ pid, command_of(words) };
	pthread_mutex_unlock(&stuck_lock);
}

pid_t stuck_find(const char *const *words)
{
	AUTO_FREE char *command = command_of(words);
	size_t kept = 0;
	pid_t found = 0;

	pthread_mutex_lock(&stuck_lock);
	FOR_EACH(program, stuck, stuck_count) {
		if (waitpid(program->pid, NULL, WNOHANG) != 0) {
			free(program->command);
			continue;
		}
		if (command && program->command && str_equal(command, program->command))
			found = program->pid;
		stuck[kept++] = *program;
	}
	stuck_count = kept;
	pthread_mutex_unlock(&stuck_lock);
	return found;
}
