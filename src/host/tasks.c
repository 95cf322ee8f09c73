/* Reads threads and processes from /proc. */
#include "host/tasks.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"

/* From the kernel's sched.h and proc_ns.h; the same since 3.10. */
#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define PF_NO_SETAFFINITY 0x04000000
#define INITIAL_PID_NAMESPACE_INODE 0xEFFFFFFC

#define COMMAND_LIMIT 120

enum {
	STAT_FIELD_STATE = 3,
	STAT_FIELD_PARENT = 4,
	STAT_FIELD_FLAGS = 9,
	STAT_FIELD_USER_TIME = 14,
	STAT_FIELD_SYSTEM_TIME = 15,
	STAT_FIELD_START = 22,
	STAT_FIELD_CPU = 39,
	STAT_FIELD_RT_PRIORITY = 40,
	STAT_FIELD_POLICY = 41,
};

static bool parse_stat(const char *text, struct task *out)
{
	/* The name may hold blanks and brackets, so it ends at the last bracket. */
	const char *open = strchr(text, '('), *close = strrchr(text, ')');

	if (!open || !close || close < open)
		return false;
	STR_FORMAT(out->name, "%.*s", (int)(close - open - 1), open + 1);

	const char *at = close + 1;
	uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	bool is_complete = false;
	for (int field = STAT_FIELD_STATE; *at == ' '; field++, at = strchrnul(at, ' ')) {
		uint64_t value;

		at++;
		if (field == STAT_FIELD_STATE)
			out->state = *at;
		if (field == STAT_FIELD_PARENT && scan_u64(&at, &value))
			out->parent = (pid_t)value;
		if (field == STAT_FIELD_FLAGS && scan_u64(&at, &value)) {
			out->is_exiting = value & PF_EXITING;
			out->is_kernel = value & PF_KTHREAD;
			out->is_bound = value & PF_NO_SETAFFINITY;
		}
		if (field == STAT_FIELD_USER_TIME && scan_u64(&at, &value))
			out->run_ns = value * tick_ns;
		if (field == STAT_FIELD_SYSTEM_TIME && scan_u64(&at, &value))
			out->run_ns += value * tick_ns;
		if (field == STAT_FIELD_START && scan_u64(&at, &value))
			out->start_ns = value * tick_ns;
		if (field == STAT_FIELD_CPU && scan_u64(&at, &value))
			out->cpu = (int)value;
		if (field == STAT_FIELD_RT_PRIORITY && scan_u64(&at, &value)) {
			out->is_realtime = value;
			is_complete = true;
		}
		if (field == STAT_FIELD_POLICY && scan_u64(&at, &value)) {
			out->is_deadline = value == SCHED_DEADLINE;
			break;
		}
	}
	return is_complete;
}

/* 0 if the key is missing. */
static uint64_t status_number(const char *status, const char *key)
{
	const char *value = kfile_find_key(status, key);
	uint64_t number;

	return value && scan_u64(&value, &number) ? number : 0;
}

struct task_view task_view_read(const char *root)
{
	struct task_view view = { .root = root };
	AUTO_BUF struct buf text = { 0 };
	struct task kthreadd = { 0 };
	struct stat namespace;

	view.in_pid_namespace = stat("/proc/self/ns/pid", &namespace) == 0 &&
				namespace.st_ino != INITIAL_PID_NAMESPACE_INODE;

	/* NSpid has our number in /proc's namespace, then in each one below it. */
	kfile_read(root, &text, "/proc/self/status");
	const char *numbers = kfile_find_key(buf_str(&text), "NSpid");
	uint64_t first;
	if (numbers && scan_u64(&numbers, &first)) {
		view.our_id = (pid_t)first;
		view.has_our_ids = *numbers != '\t' && view.our_id == getpid();
	}

	kfile_read(root, &text, "/proc/2/stat");
	view.has_host_ids = (view.has_our_ids && !view.in_pid_namespace) ||
			    (parse_stat(buf_str(&text), &kthreadd) && kthreadd.is_kernel);
	return view;
}

pid_t task_view_id(const struct task_view *view, const struct task_ids *ids)
{
	if (view->has_host_ids && ids->host_tid > 0)
		return ids->host_tid;
	return view->has_our_ids ? ids->tid : 0;
}

bool task_read_name(const struct task_view *view, pid_t id, char name[TASK_NAME_SIZE],
		    bool *is_kernel)
{
	AUTO_BUF struct buf text = { 0 };
	struct task task;

	if (id <= 0 || kfile_read(view->root, &text, "/proc/%d/task/%d/stat", id, id) < 0 ||
	    !parse_stat(buf_str(&text), &task))
		return false;
	str_copy(name, TASK_NAME_SIZE, task.name);
	*is_kernel = task.is_kernel;
	return true;
}

bool task_read(const struct task_view *view, pid_t id, struct task *out)
{
	AUTO_BUF struct buf text = { 0 };
	struct error ignored;

	*out = (struct task){ 0 };
	if (id <= 0 || kfile_read(view->root, &text, "/proc/%d/task/%d/stat", id, id) < 0 ||
	    !parse_stat(buf_str(&text), out) || out->state == 'Z' || out->state == 'X' ||
	    kfile_read(view->root, &text, "/proc/%d/task/%d/status", id, id) < 0)
		return false;

	out->process = (pid_t)status_number(buf_str(&text), "Tgid");
	out->uid = (uid_t)status_number(buf_str(&text), "Uid");
	out->sleeps = status_number(buf_str(&text), "voluntary_ctxt_switches");
	out->preemptions = status_number(buf_str(&text), "nonvoluntary_ctxt_switches");

	char *list = (char *)kfile_find_key(buf_str(&text), "Cpus_allowed_list");
	if (!list)
		return false;
	*strchrnul(list, '\n') = '\0';
	return cpuset_parse(list, &out->affinity, &ignored) == 0;
}

bool task_is_exiting(const struct task_view *view, pid_t id)
{
	AUTO_BUF struct buf text = { 0 };
	struct task task = { 0 };

	return kfile_read(view->root, &text, "/proc/%d/task/%d/stat", id, id) < 0 ||
	       !parse_stat(buf_str(&text), &task) || task.is_exiting;
}

pid_t task_read_process(const struct task_view *view, pid_t id)
{
	AUTO_BUF struct buf text = { 0 };

	kfile_read(view->root, &text, "/proc/%d/status", id);
	return (pid_t)status_number(buf_str(&text), "Tgid");
}

uint64_t task_read_run_ns(const struct task_view *view, pid_t id, const struct task *task)
{
	AUTO_BUF struct buf text = { 0 };
	uint64_t ns;

	kfile_read(view->root, &text, "/proc/%d/task/%d/schedstat", id, id);

	const char *first = buf_str(&text);
	return scan_u64(&first, &ns) && ns ? ns : task->run_ns;
}

void task_read_command(const struct task_view *view, pid_t id, struct buf *out)
{
	AUTO_CLOSE int fd = kfile_open(view->root, O_RDONLY, "/proc/%d/cmdline", id);
	char words[COMMAND_LIMIT + 1];
	ssize_t length = fd < 0 ? 0 : read(fd, words, sizeof(words));

	for (ssize_t i = 0; i < length - 1; i++)
		buf_add(out, words[i] ? &words[i] : " ", 1);
	if (length > COMMAND_LIMIT && words[COMMAND_LIMIT])
		buf_puts(out, "...");
}

static void visit_matching(const struct task_view *view, const char *pattern, task_visitor *visit,
			   void *context)
{
	AUTO_KFILE_LIST struct kfile_list matches = kfile_glob(view->root, "%s", pattern);
	AUTO_BUF struct buf text = { 0 };
	struct task task = { 0 };

	FOR_EACH(path, matches.paths, matches.count) {
		int64_t id;

		if (parse_i64(strrchr(*path, '/') + 1, 1, INT_MAX, &id) &&
		    kfile_read(view->root, &text, "%s/stat", *path) == 0 &&
		    parse_stat(buf_str(&text), &task))
			visit(context, (pid_t)id, &task);
	}
}

void task_for_each(const struct task_view *view, task_visitor *visit, void *context)
{
	visit_matching(view, "/proc/[0-9]*/task/[0-9]*", visit, context);
}

void task_for_each_process(const struct task_view *view, task_visitor *visit, void *context)
{
	visit_matching(view, "/proc/[0-9]*", visit, context);
}

struct daemon_search {
	const struct task_view *view;
	const char *name;
	pid_t id;
};

static void match_daemon(void *context, pid_t id, const struct task *listed)
{
	struct daemon_search *search = context;
	struct task task;

	if (str_equal(listed->name, search->name) && task_read(search->view, id, &task) &&
	    task.uid == 0)
		search->id = id;
}

pid_t task_find_daemon(const struct task_view *view, const char *name)
{
	struct daemon_search search = { view, name };

	task_for_each_process(view, match_daemon, &search);
	return search.id;
}

struct tree_walk {
	struct listed_process {
		pid_t pid, parent;
	} * processes;
	size_t count;
	pid_t pid; /* the process whose threads are being visited */
	void (*visit)(void *context, pid_t pid, pid_t id, const struct task *task);
	void *context;
};

static void list_process(void *context, pid_t id, const struct task *task)
{
	struct tree_walk *walk = context;
	struct listed_process *process = ARRAY_PUSH(walk->processes, walk->count);

	if (process)
		*process = (struct listed_process){ id, task->parent };
}

static void visit_thread(void *context, pid_t id, const struct task *task)
{
	struct tree_walk *walk = context;

	walk->visit(walk->context, walk->pid, id, task);
}

void task_for_each_in_tree(const struct task_view *view, pid_t pid,
			   void (*visit)(void *context, pid_t pid, pid_t id,
					 const struct task *task),
			   void *context)
{
	struct tree_walk walk = { .visit = visit, .context = context };
	char pattern[48];

	list_process(&walk, pid, &(struct task){ 0 });
	task_for_each_process(view, list_process, &walk);
	/* The walk is breadth-first: each descendant is swapped to the front of the list. */
	for (size_t next = 0, in_tree = MIN(walk.count, 1); next < in_tree; next++) {
		walk.pid = walk.processes[next].pid;
		STR_FORMAT(pattern, "/proc/%d/task/[0-9]*", walk.pid);
		visit_matching(view, pattern, visit_thread, &walk);
		FOR_EACH(process, walk.processes + in_tree, walk.count - in_tree)
			if (process->parent == walk.pid) {
				struct listed_process child = *process;

				*process = walk.processes[in_tree];
				walk.processes[in_tree++] = child;
			}
	}
	free(walk.processes);
}
