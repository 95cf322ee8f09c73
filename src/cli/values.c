/* Parses the values of flags that several commands share. */
#include "cli/values.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "host/cgroup_threads.h"
#include "host/owner.h"
#include "run/run.h"
#include "run/source_names.h"

int parse_switch(UNUSED const char *text, void *place, UNUSED struct error *err)
{
	*(bool *)place = true;
	return 0;
}

int parse_path(const char *text, void *place, struct error *err)
{
	*(const char **)place = text;
	return *text ? 0 : error_set(err, EINVAL, "the name is empty");
}

/* The expanded names must last as long as the program, like those in its arguments. */
static struct result_line *expanded_paths;
static size_t expanded_path_count;

int parse_output_path(const char *text, void *place, struct error *err)
{
	static const char placeholder[] = "{host}";
	AUTO_BUF struct buf path = { 0 };
	char host[HOST_NAME_MAX + 1] = "";

	if (!strstr(text, placeholder))
		return parse_path(text, place, err);
	if (gethostname(host, sizeof(host)) < 0 || !host[0] || strchr(host, '/'))
		return error_set(err, EINVAL, "this machine has no name that can stand for {host}");
	for (const char *found; (found = strstr(text, placeholder));
	     text = found + strlen(placeholder))
		buf_printf(&path, "%.*s%s", (int)(found - text), text, host);
	if (path.failed ||
	    lines_add(&expanded_paths, &expanded_path_count, "%s%s", buf_str(&path), text) < 0)
		return error_no_memory(err);
	return parse_path(expanded_paths[expanded_path_count - 1].text, place, err);
}

int parse_cpus(const char *text, void *place, struct error *err)
{
	return *text ? cpuset_parse(text, place, err)
		     : error_set(err, EINVAL, "the CPU list is empty");
}

int parse_engine(const char *text, void *place, struct error *err)
{
	const struct noise_engine *engine = noise_engine_named(text);

	if (!engine || noise_engine_has(engine, NOISE_TRAIT_PASSIVE | NOISE_TRAIT_SLEEPS))
		return error_set(err, EINVAL, "'%.40s' is neither probe nor tracer", text);
	*(const struct noise_engine **)place = engine;
	return 0;
}

int parse_source(const char *text, void *place, struct error *err)
{
	if (!run_source_named(text, place))
		return error_set(err, EINVAL, "'%.40s' is not auto, bpf or perf", text);
	return 0;
}

int parse_count(const char *text, int64_t min, int64_t max, uint64_t unit, void *place,
		struct error *err)
{
	int64_t value;

	if (!parse_i64(text + strspn(text, " "), min, max, &value))
		return error_set(err, EINVAL, "'%.40s' is not a whole number from %jd to %jd", text,
				 (intmax_t)min, (intmax_t)max);
	*(uint64_t *)place = value * unit;
	return 0;
}

int parse_time(const char *text, void *place, struct error *err)
{
	return duration_parse(text, NS_PER_S, place, err);
}

int parse_duration(const char *text, void *place, struct error *err)
{
	int rc = parse_time(text, place, err);

	if (rc == 0 && *(uint64_t *)place < NS_PER_MS)
		return error_set(err, ERANGE, "'%s' is too short; the minimum is 1ms", text);
	return rc;
}

int parse_microseconds(const char *text, void *place, struct error *err)
{
	return duration_parse(text, NS_PER_US, place, err);
}

int parse_priority(const char *text, void *place, struct error *err)
{
	struct run_request *request = place;

	request->options.loop.has_priority = true;
	return priority_parse(text, &request->options.loop.priority, err);
}

int parse_gap(const char *text, void *place, struct error *err)
{
	int rc = parse_microseconds(text, place, err);

	if (rc == 0 && *(uint64_t *)place < 100)
		return error_set(err, ERANGE, "'%s' is too short; the minimum is 0.1 us", text);
	return rc;
}

int parse_period(const char *text, void *place, struct error *err)
{
	int rc = parse_microseconds(text, place, err);

	if (rc == 0 && !noise_period_is_valid(*(uint64_t *)place))
		return error_set(err, ERANGE, "'%.40s' is out of range; give " NOISE_PERIOD_RANGE,
				 text);
	return rc;
}

int parse_pid(const char *text, void *place, struct error *err)
{
	int64_t number;

	if (!parse_i64(text, 1, INT32_MAX, &number))
		return error_set(err, EINVAL, "'%.40s' is not the number of a process", text);
	*(pid_t *)place = (pid_t)number;
	return 0;
}

/* Such a text is not taken for a name, so that a wrong number gets its own message. */
static bool looks_like_number(const char *text)
{
	return strspn(text, "0123456789+-., ") == strlen(text);
}

int parse_process(const char *text, void *place, struct error *err)
{
	pid_t ignored;

	*(const char **)place = text;
	return looks_like_number(text) ? parse_pid(text, &ignored, err) : 0;
}

int parse_thread(const char *text, void *place, struct error *err)
{
	struct noise_picked_threads *picked = place;

	if (!*text)
		return error_set(err, EINVAL, "give a thread's name or id");
	if (picked->count == NOISE_PICKED_LIMIT)
		return error_set(err, E2BIG,
				 "it may be given at most %d times; use a wildcard, like "
				 "'worker-*'",
				 NOISE_PICKED_LIMIT);
	picked->words[picked->count++] = text;
	return 0;
}

int check_source(const struct run_request *request, struct error *err)
{
	if (request->options.source != TRACE_SOURCE_AUTO &&
	    noise_engine_has(request->engine, NOISE_TRAIT_OWN_EVENTS))
		return error_set(err, EINVAL,
				 "--source cannot be used with --engine tracer, which has its own "
				 "events; use --engine probe");
	return 0;
}

void choose_sleeping_engine(struct run_request *request)
{
	bool wants_tracer = noise_engine_has(request->engine, NOISE_TRAIT_KERNEL_TRACER);

	if (request->options.sleep.period_ns)
		request->engine = noise_engine_with(NOISE_TRAIT_SLEEPS |
						    (wants_tracer ? NOISE_TRAIT_KERNEL_TRACER : 0));
}

static void note_if_alive(void *is_alive, UNUSED pid_t pid, UNUSED pid_t id,
			  const struct task *task)
{
	*(bool *)is_alive |= task->state != 'Z';
}

static int check_process(const char *root, pid_t *pid, struct error *err)
{
	struct task_view tasks = task_view_read(root);
	pid_t process = task_read_process(&tasks, *pid);
	struct task leader;

	if (!process || process == tasks.our_id)
		return error_set(err, ESRCH, "-p: there is no process %d%s", *pid,
				 tasks.in_pid_namespace ? " in this PID namespace" : "");

	/*
	 * A process is alive as long as any of its threads is, even if the main thread has ended.
	 */
	bool is_alive = task_read(&tasks, process, &leader);
	if (!is_alive)
		task_for_each_in_tree(&tasks, process, note_if_alive, &is_alive);
	if (!is_alive)
		return error_set(err, ESRCH, "-p: process %d has already ended", process);
	*pid = process;
	return 0;
}

#define LISTED_NAMESAKES 8

/* The processes that run a program of one name. */
struct namesakes {
	const struct task_view *tasks;
	const char *name;
	struct buf listed;
	size_t count;
	pid_t first;
};

/* The kernel cuts a long name short. */
static bool has_name(const struct namesakes *namesakes, const struct task *task)
{
	return !task->is_kernel && strncmp(task->name, namesakes->name, TASK_NAME_SIZE - 1) == 0;
}

/* A child of the same name, such as a server's worker, is watched with its parent. */
static void add_if_namesake(void *context, pid_t id, const struct task *task)
{
	struct namesakes *namesakes = context;
	struct task parent;

	if (id == namesakes->tasks->our_id || task->state == 'Z' || !has_name(namesakes, task) ||
	    (task_read(namesakes->tasks, task->parent, &parent) && has_name(namesakes, &parent)))
		return;
	if (!namesakes->count)
		namesakes->first = id;
	if (namesakes->count++ < LISTED_NAMESAKES)
		buf_printf(&namesakes->listed, "%s%d", namesakes->listed.length ? ", " : "", id);
}

static int find_by_name(const char *root, const char *name, pid_t *pid, struct error *err)
{
	struct task_view tasks = task_view_read(root);
	struct namesakes namesakes = { &tasks, name };
	int rc = 0;

	task_for_each_process(&tasks, add_if_namesake, &namesakes);
	if (!namesakes.count)
		rc = error_set(err, ESRCH,
			       "-p: no process is called '%.40s'; ps -e lists the names", name);
	else if (namesakes.count > 1)
		rc = error_set(
			err, EINVAL,
			"-p: %zu processes are called '%.40s' (%s%s); give the number of one",
			namesakes.count, name, buf_str(&namesakes.listed),
			namesakes.count > LISTED_NAMESAKES ? ", ..." : "");
	buf_free(&namesakes.listed);
	*pid = namesakes.first;
	return rc;
}

int find_listed_process(const char *root, const char *text, pid_t *pid, struct error *err)
{
	int rc = looks_like_number(text) ? parse_pid(text, pid, err)
					 : find_by_name(root, text, pid, err);

	return rc < 0 ? rc : check_process(root, pid, err);
}

int find_process(const char *root, const char *text, pid_t *pid, struct error *err)
{
	int64_t id;

	if (!task_view_read(root).has_our_ids)
		return error_set(err, ENOTSUP,
				 "cannot watch a process: %s/proc belongs to another PID namespace",
				 root);

	int rc = find_listed_process(root, text, pid, err);
	if (rc == 0 && parse_i64(text, 1, INT32_MAX, &id) && id != *pid)
		log_line("%jd is a thread of process %d; all threads of that process are watched, "
			 "unless you add --thread %jd",
			 (intmax_t)id, *pid, (intmax_t)id);
	return rc;
}

static int check_members(const struct task_view *tasks, const char *folder, struct error *err)
{
	AUTO_CGROUP_THREADS struct cgroup_threads threads = { 0 };

	if (!tasks->has_our_ids)
		return error_set(err, ENOTSUP,
				 "cannot watch a cgroup: %s/proc belongs to another PID namespace",
				 tasks->root);
	if (cgroup_threads_read(tasks->root, folder, &threads) < 0)
		return error_no_memory(err);
	if (threads.error == -E2BIG)
		return error_set(err, E2BIG, "%.300s has more than %d descendants", folder,
				 CGROUP_THREADS_GROUP_LIMIT - 1);
	if (threads.error)
		return error_system(err, -threads.error, "cannot read all of %.300s", folder);
	if (threads.has_hidden)
		return error_set(err, ENOTSUP,
				 "%.300s has threads outside this PID namespace; run quietcore in "
				 "the host's",
				 folder);
	if (!threads.count)
		return error_set(err, ESRCH, "%.300s has no threads to watch%s", folder,
				 tasks->in_pid_namespace ? " in this PID namespace" : "");
	return 0;
}

int find_cgroup(const char *root, const char *name, struct buf *folder, struct error *err)
{
	struct task_view tasks = task_view_read(root);
	int rc = cgroup_threads_locate(root, name, folder);

	if (rc == -ENOMEM)
		return error_no_memory(err);
	if (rc < 0)
		return error_set(err, ENOENT,
				 "--cgroup: there is no cgroup %.300s; give a path as "
				 "/proc/PID/cgroup shows it, or a folder under /sys/fs/cgroup",
				 name);
	rc = check_members(&tasks, folder->data, err);
	return rc < 0 ? error_wrap(err, rc, "--cgroup") : 0;
}

int find_job(const char *root, const char *id, struct buf *folder, struct error *err)
{
	struct task_view tasks = task_view_read(root);
	int rc = owner_find_job(&tasks, id, folder, err);

	if (rc == 0)
		rc = check_members(&tasks, folder->data, err);
	return rc < 0 ? error_wrap(err, rc, "--job") : 0;
}
