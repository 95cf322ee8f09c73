/* Finds a running irqbalance, and reads its banned CPUs from its environment and its settings. */
#include "host/irqbalance.h"

#include <fcntl.h>
#include <string.h>

#include "base/kfile.h"
#include "host/irqbalance_socket.h"

#define FILE_LIMIT (4 << 20)

static int read_process_file(const char *root, pid_t id, const char *name, struct buf *out)
{
	AUTO_CLOSE int fd = kfile_open(root, O_RDONLY, "/proc/%d/%s", id, name);

	return fd < 0 ? fd : buf_read_fd(out, fd, FILE_LIMIT);
}

/* The items before a malformed one still count. */
static bool parse_list(char *list, struct cpuset *cpus)
{
	struct cpuset part;
	struct error ignored;

	for (const char *item; (item = strsep(&list, ","));) {
		if (!*item || cpuset_parse(item, &part, &ignored) < 0)
			return false;
		*cpus = cpuset_union(cpus, &part);
	}
	return true;
}

/* Each group between commas stands for 32 CPUs, however few digits it has. */
static bool parse_mask(char *mask, struct cpuset *cpus)
{
	struct cpuset part;

	for (int base = 0;; base += 32) {
		char *comma = strrchr(mask, ',');

		if (!cpuset_parse_mask(comma ? comma + 1 : mask, &part) ||
		    cpuset_next(&part, 32) >= 0)
			return false;
		CPUSET_FOR_EACH(cpu, &part)
			cpuset_add(cpus, base + cpu);
		if (!comma)
			return true;
		*comma = '\0';
	}
}

/* `mask` and `list` are the variables' values, or NULL. */
static struct irqbalance_ban parse_ban(const struct host *host, char *mask, char *list)
{
	struct cpuset by_default = cpuset_union(&host->isolated_at_boot, &host->nohz_full);
	struct irqbalance_ban ban = { 0 };

	if (mask && *mask) {
		ban.is_set = ban.is_mask = true;
		ban.is_doubtful = !parse_mask(mask, &ban.possible);
	} else if (list) {
		/* An empty list leaves the default in older versions, and bans nothing in newer. */
		ban.is_set = true;
		ban.is_doubtful = !parse_list(list, &ban.possible);
	} else {
		ban.possible = by_default;
	}
	if (ban.is_doubtful)
		ban.possible = cpuset_union(&ban.possible, &by_default);
	else
		ban.certain = ban.possible;
	return ban;
}

/* Returns the value of the first variable with that prefix, as getenv does. */
static char *find_variable(const struct buf *environment, const char *prefix)
{
	for (size_t at = 0; at < environment->length; at += strlen(environment->data + at) + 1)
		if (str_after(environment->data + at, prefix))
			return environment->data + at + strlen(prefix);
	return NULL;
}

static char *unquote(char *value)
{
	value += strspn(value, "\"'");
	value[strcspn(value, "\"'")] = '\0';
	return value;
}

static int read_saved(const struct host *host, struct irqbalance *out)
{
	static const char *const files[] = { "/etc/default/irqbalance",
					     "/etc/sysconfig/irqbalance" };
	AUTO_BUF struct buf text = { 0 };
	char *mask = NULL, *list = NULL;

	FOR_EACH(file, files, ARRAY_SIZE(files))
		if (!out->file && kfile_read(host->root, &text, "%s", *file) == 0)
			out->file = *file;
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		line += strspn(line, " \t");

		const char *name = strsep(&line, "=");
		if (line && str_equal(name, IRQBALANCE_MASK))
			mask = unquote(line);
		if (line && str_equal(name, IRQBALANCE_LIST) && out->has_list)
			list = unquote(line);
	}
	out->saved = parse_ban(host, mask, list);
	return text.failed ? -ENOMEM : 0;
}

/* A ban that came through the daemon's socket is not in its environment. */
static void ask_for_ban(const struct host *host, struct irqbalance *daemon)
{
	struct cpuset banned;
	uint64_t interval_s;

	if (irqbalance_socket_read(daemon->id, &banned, &interval_s) < 0)
		return;
	daemon->has_socket = true;
	daemon->running.certain = cpuset_common(&banned, &host->present);
	if (daemon->running.is_doubtful)
		daemon->running.possible = cpuset_union(&daemon->running.possible, &banned);
	else
		daemon->running.possible = daemon->running.certain;
}

int irqbalance_read(const struct host *host, const struct task_view *tasks, struct irqbalance *out)
{
	AUTO_BUF struct buf environment = { 0 }, program = { 0 };
	pid_t id = task_find_daemon(tasks, "irqbalance");

	*out = (struct irqbalance){ .id = id, .is_running = id, .has_list = true };
	if (!id)
		return 0;

	/* A version that reads the list has that variable's name among its strings. */
	if (read_process_file(host->root, id, "exe", &program) == 0 && program.length)
		out->has_list = memmem(program.data, program.length, IRQBALANCE_LIST,
				       strlen(IRQBALANCE_LIST));
	out->is_hidden = read_process_file(host->root, id, "environ", &environment) == -EACCES;

	char *mask = find_variable(&environment, IRQBALANCE_MASK "=");
	char *list = find_variable(&environment, IRQBALANCE_LIST "=");
	out->running = parse_ban(host, mask, out->has_list ? list : NULL);
	if (tasks->has_our_ids && !*host->root)
		ask_for_ban(host, out);
	if (environment.failed || program.failed)
		return -ENOMEM;
	return read_saved(host, out);
}
