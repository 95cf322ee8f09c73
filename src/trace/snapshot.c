/* A tracefs instance with the user's events, filters and triggers. */

#include "trace/snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "base/outfile.h"
#include "trace/tracepoints.h"

#define HISTOGRAM_FILE "events/%s/%s/hist"

/* A file of the instance, which was read into memory before the instance was removed. */
struct kept_file {
	char name[sizeof(struct trace_snapshot_event) + 32];
	struct buf text;
	int error; /* from reading it */
};

struct trace_snapshot {
	const struct trace_snapshot_request *request;
	struct tracefs_instance instance;
	const char *tracer;
	struct kept_file *kept;
	size_t kept_count;
};

DEFINE_AUTO(struct trace_snapshot *, trace_snapshot_close)

bool trace_snapshot_parse_event(const char *text, struct trace_snapshot_event *out)
{
	static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789_-";
	size_t system = strspn(text, letters);
	const char *name = text + system + (text[system] == ':');

	STR_FORMAT(out->system, "%.*s", (int)system, text);
	STR_COPY(out->name, name);
	return system && system < sizeof(out->system) && strlen(name) < sizeof(out->name) &&
	       !name[strspn(name, letters)];
}

bool trace_snapshot_step_is_histogram(const struct trace_snapshot_step *step)
{
	return step->type == TRACE_SNAPSHOT_TRIGGER && str_after(step->text, "hist:");
}

static bool is_left_out(const struct trace_snapshot *snapshot,
			const struct trace_snapshot_event *event)
{
	return !snapshot->tracer && str_equal(event->system, "osnoise");
}

static int check_events(const struct trace_snapshot *snapshot, const struct tracefs *tracefs,
			struct error *err)
{
	FOR_EACH(step, snapshot->request->steps, snapshot->request->step_count) {
		struct trace_snapshot_event event;

		if (step->type != TRACE_SNAPSHOT_EVENT)
			continue;
		trace_snapshot_parse_event(step->text, &event);
		if (is_left_out(snapshot, &event) && snapshot->request->may_lack_tracer)
			continue;
		if (is_left_out(snapshot, &event))
			return error_set(err, EINVAL,
					 "-e %s: only the tracer engine makes those events, and "
					 "this run uses the probe",
					 step->text);
		if (!kfile_exists(tracefs->dir, "/events/%s/%s/enable", event.system, event.name))
			return error_set(err, ENOENT, "-e %s: this kernel has no such event",
					 step->text);
	}
	return 0;
}

struct realtime_search {
	pid_t seen[64];
	size_t count;
	bool is_second_pass;
	struct task found;
	pid_t found_id;
};

/* A user's real-time thread that is runnable in both passes may never yield its CPU. */
static void find_realtime_thread(void *context, pid_t id, const struct task *task)
{
	struct realtime_search *search = context;

	if (task->state != 'R' || !task->is_realtime || id == getpid())
		return;
	if (!search->is_second_pass) {
		if (search->count < ARRAY_SIZE(search->seen))
			search->seen[search->count++] = id;
		return;
	}
	FOR_EACH(seen, search->seen, search->count)
		if (*seen == id && !task->is_kernel) {
			search->found = *task;
			search->found_id = id;
		}
}

/* The kernel resizes a ring through a worker on each CPU, and waits for them all, unkillably. */
static int check_resize(const struct task_view *tasks, struct error *err)
{
	struct realtime_search search = { 0 };

	task_for_each(tasks, find_realtime_thread, &search);
	if (search.count) {
		sleep_ns(100 * NS_PER_MS);
		search.is_second_pass = true;
		task_for_each(tasks, find_realtime_thread, &search);
	}
	if (search.found_id)
		return error_set(err, EBUSY,
				 "--trace-buffer-size: resizing the trace waits for every CPU, and "
				 "the real-time thread "
				 "\"%s\" (%d) may never yield CPU %d; leave the flag out",
				 search.found.name, search.found_id, search.found.cpu);
	return 0;
}

static int enable_own_events(const struct trace_snapshot *snapshot, const struct tracefs *tracefs,
			     const struct cpuset *cpus, struct error *err)
{
	struct tracepoints points;

	if (snapshot->tracer)
		return tracefs_instance_write(&snapshot->instance, "1", err,
					      "events/osnoise/enable");

	int rc = tracepoints_load(tracefs, TRACE_WANT_ENTRIES | TRACE_WANT_EXITS, &points, err);
	if (rc < 0)
		return rc;
	rc = tracepoints_enable(&points, &snapshot->instance, cpus, err);
	tracepoints_free(&points);
	return rc;
}

static int take_steps(const struct trace_snapshot *snapshot, struct error *err)
{
	static const struct {
		const char *flag, *file;
	} types[] = {
		[TRACE_SNAPSHOT_EVENT] = { "-e", "enable" },
		[TRACE_SNAPSHOT_FILTER] = { "--filter", "filter" },
		[TRACE_SNAPSHOT_TRIGGER] = { "--trigger", "trigger" },
	};
	const struct tracefs_instance *instance = &snapshot->instance;
	struct trace_snapshot_event event = { "", "" };

	/*
	 * If the user names one of our own events, it is wanted from every CPU: clear our filter.
	 */
	FOR_EACH(step, snapshot->request->steps, snapshot->request->step_count)
		if (step->type == TRACE_SNAPSHOT_EVENT &&
		    trace_snapshot_parse_event(step->text, &event))
			tracefs_instance_write(instance, "0", err, "events/%s/%s/filter",
					       event.system, event.name);
	FOR_EACH(step, snapshot->request->steps, snapshot->request->step_count) {
		bool is_event = step->type == TRACE_SNAPSHOT_EVENT &&
				trace_snapshot_parse_event(step->text, &event);

		if (is_left_out(snapshot, &event))
			continue;

		int rc = tracefs_instance_write(instance, is_event ? "1" : step->text, err,
						"events/%s/%s/%s", event.system, event.name,
						types[step->type].file);
		if (rc < 0)
			return error_wrap(err, rc, "%s", types[step->type].flag);
	}
	return 0;
}

static int resize(const struct trace_snapshot *snapshot, struct error *err)
{
	char size[32];

	if (!snapshot->request->buffer_kb)
		return 0;
	STR_FORMAT(size, "%ju", (uintmax_t)snapshot->request->buffer_kb);

	int rc = tracefs_instance_write(&snapshot->instance, size, err, "buffer_size_kb");
	return rc < 0 ? error_wrap(err, rc, "--trace-buffer-size") : 0;
}

int trace_snapshot_open(struct trace_snapshot **out, const struct trace_snapshot_request *request,
			const struct trace_snapshot_setup *setup, struct error *err)
{
	AUTO(trace_snapshot_close) struct trace_snapshot *snapshot = calloc(1, sizeof(*snapshot));

	if (!snapshot)
		return error_no_memory(err);
	snapshot->request = request;
	snapshot->tracer = setup->tracer;

	int rc = check_events(snapshot, setup->tracefs, err);
	if (rc < 0)
		return rc;
	if (request->buffer_kb) {
		rc = check_resize(setup->tasks, err);
		if (rc < 0)
			return rc;
	}
	rc = tracefs_instance_create(&snapshot->instance, setup->tracefs, "trace", err);
	if (rc < 0)
		return rc;
	rc = resize(snapshot, err);
	if (rc < 0)
		return rc;
	rc = enable_own_events(snapshot, setup->tracefs, setup->cpus, err);
	if (rc < 0)
		return rc;
	rc = take_steps(snapshot, err);
	if (rc < 0)
		return rc;
	*out = MOVE(snapshot);
	return 0;
}

int trace_snapshot_attach(struct trace_snapshot *snapshot, struct error *err)
{
	/* With the tracer on, the instance also gets a record for each period. */
	if (snapshot && snapshot->tracer)
		return tracefs_instance_write(&snapshot->instance, snapshot->tracer, err,
					      "current_tracer");
	return 0;
}

int trace_snapshot_start(struct trace_snapshot *snapshot, bool after_warm_up, struct error *err)
{
	struct trace_snapshot_event event = { "", "" };

	if (!snapshot)
		return 0;
	/* A histogram counts even while recording is off, as in the warm-up. */
	FOR_EACH(step, snapshot->request->steps, snapshot->request->step_count) {
		AUTO_BUF struct buf clear = { 0 };
		struct error ignored;

		if (step->type == TRACE_SNAPSHOT_EVENT)
			trace_snapshot_parse_event(step->text, &event);
		if (!after_warm_up || !trace_snapshot_step_is_histogram(step))
			continue;

		const char *condition = strstr(step->text, " if ");
		if (!condition)
			condition = strchr(step->text, '\0');
		buf_printf(&clear, "%.*s:clear%s", (int)(condition - step->text), step->text,
			   condition);
		tracefs_instance_write(&snapshot->instance, buf_str(&clear), &ignored,
				       "events/%s/%s/trigger", event.system, event.name);
	}
	return tracefs_instance_write(&snapshot->instance, "1", err, "tracing_on");
}

static void keep_file(struct trace_snapshot *snapshot, const char *name)
{
	struct kept_file *kept = ARRAY_PUSH(snapshot->kept, snapshot->kept_count);
	AUTO_CLOSE int fd = kfile_open(snapshot->instance.dir, O_RDONLY, "/%s", name);

	if (!kept)
		return;
	STR_COPY(kept->name, name);
	kept->error = fd < 0 ? fd : buf_read_fd(&kept->text, fd, SIZE_MAX);
}

void trace_snapshot_detach(struct trace_snapshot *snapshot)
{
	struct trace_snapshot_event event = { "", "" };
	char name[sizeof(snapshot->kept->name)];

	if (!snapshot || !snapshot->instance.exists)
		return;
	keep_file(snapshot, "trace");
	FOR_EACH(step, snapshot->request->steps, snapshot->request->step_count) {
		if (step->type == TRACE_SNAPSHOT_EVENT)
			trace_snapshot_parse_event(step->text, &event);
		if (!trace_snapshot_step_is_histogram(step))
			continue;
		STR_FORMAT(name, HISTOGRAM_FILE, event.system, event.name);
		keep_file(snapshot, name);
	}
	tracefs_instance_destroy(&snapshot->instance);
}

void trace_snapshot_close(struct trace_snapshot *snapshot)
{
	if (!snapshot)
		return;
	tracefs_instance_destroy(&snapshot->instance);
	FOR_EACH(kept, snapshot->kept, snapshot->kept_count)
		buf_free(&kept->text);
	free(snapshot->kept);
	free(snapshot);
}

void trace_snapshot_freeze(struct trace_snapshot *snapshot, const char *note)
{
	struct error ignored;

	if (note)
		tracefs_instance_write(&snapshot->instance, note, &ignored, "trace_marker");
	tracefs_instance_write(&snapshot->instance, "0", &ignored, "tracing_on");
}

void trace_snapshot_resume(struct trace_snapshot *snapshot)
{
	struct error ignored;

	tracefs_instance_write(&snapshot->instance, "1", &ignored, "tracing_on");
}

static int save(const struct trace_snapshot *snapshot, const char *name, const char *path,
		struct error *err)
{
	int rc = -ENOMEM; /* the only reason for a file not to have been kept */

	if (snapshot->instance.exists) {
		AUTO_CLOSE int source = kfile_open(snapshot->instance.dir, O_RDONLY, "/%s", name);

		if (source >= 0)
			return outfile_copy(path, source, err);
		rc = source;
	}
	FOR_EACH(kept, snapshot->kept, snapshot->kept_count) {
		if (!str_equal(kept->name, name))
			continue;
		if (!kept->error)
			return outfile_save(path, &kept->text, err);
		rc = kept->error;
	}
	return error_system(err, -rc, "cannot read the trace for %s", path);
}

int trace_snapshot_save(const struct trace_snapshot *snapshot, const char *path, struct error *err)
{
	return save(snapshot, "trace", path, err);
}

int trace_snapshot_save_histogram(const struct trace_snapshot *snapshot,
				  const struct trace_snapshot_event *event, const char *path,
				  struct error *err)
{
	char name[sizeof(snapshot->kept->name)];

	/* The scripts that ask for such a histogram expect its file. */
	if (is_left_out(snapshot, event)) {
		AUTO_BUF struct buf note = { 0 };

		buf_puts(&note,
			 "# Only the kernel's tracer makes this event, and it did not run.\n");
		return note.failed ? error_no_memory(err) : outfile_save(path, &note, err);
	}
	STR_FORMAT(name, HISTOGRAM_FILE, event->system, event->name);
	return save(snapshot, name, path, err);
}
