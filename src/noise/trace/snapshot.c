#include "noise/trace/snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "base/outfile.h"
#include "noise/trace/tracepoints.h"

#define HISTOGRAM_FILE "events/%s/%s/hist"

/* A file of the instance, read before that was removed. */
struct kept_file {
	char name[sizeof(struct capture_event) + 32];
	struct buf text;
	int failure;
};

struct capture {
	const struct capture_request *request;
	struct instance instance;
	bool follows_tracer;
	struct kept_file *kept;
	size_t kept_count;
};

DEFINE_AUTO(struct capture *, capture_close)

bool capture_parse_event(const char *text, struct capture_event *out)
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

bool capture_step_is_histogram(const struct capture_step *step)
{
	return step->type == CAPTURE_TRIGGER && str_after(step->text, "hist:");
}

static int check_events(const struct capture *capture, const struct tracefs *tracefs,
			struct error *err)
{
	FOR_EACH(step, capture->request->steps, capture->request->step_count) {
		struct capture_event event;

		if (step->type != CAPTURE_EVENT)
			continue;
		capture_parse_event(step->text, &event);
		if (str_equal(event.system, "osnoise") && !capture->follows_tracer)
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

struct hogs {
	pid_t seen[64];
	size_t count;
	bool is_second_look;
	struct task found;
	pid_t found_id;
};

static void spot_hog(void *context, pid_t id, const struct task *task)
{
	struct hogs *hogs = context;

	if (task->state != 'R' || !task->is_realtime || id == getpid())
		return;
	if (!hogs->is_second_look && hogs->count < ARRAY_SIZE(hogs->seen))
		hogs->seen[hogs->count++] = id;
	FOR_EACH(seen, hogs->seen, hogs->is_second_look ? hogs->count : 0)
		if (*seen == id && !task->is_kernel) {
			hogs->found = *task;
			hogs->found_id = id;
		}
}

/* The kernel resizes a ring through a worker on each CPU, and waits for them all, unkillably. */
static int check_resize(const struct task_view *tasks, struct error *err)
{
	struct hogs hogs = { 0 };

	task_for_each(tasks, spot_hog, &hogs);
	if (hogs.count) {
		sleep_ns(100 * NS_PER_MS);
		hogs.is_second_look = true;
		task_for_each(tasks, spot_hog, &hogs);
	}
	if (hogs.found_id)
		return error_set(err, EBUSY,
				 "--trace-buffer-size: resizing the trace waits for every CPU, and "
				 "the real-time thread "
				 "\"%s\" (%d) may never yield CPU %d; leave the flag out",
				 hogs.found.name, hogs.found_id, hogs.found.cpu);
	return 0;
}

static int enable_own_events(const struct capture *capture, const struct tracefs *tracefs,
			     const struct cpuset *cpus, struct error *err)
{
	struct tracepoints points;

	if (capture->follows_tracer)
		return instance_write(&capture->instance, "1", err, "events/osnoise/enable");

	int rc = tracepoints_load(tracefs, TRACEPOINTS_ENTRIES | TRACEPOINTS_EXITS, &points, err);
	if (rc == 0)
		rc = tracepoints_enable(&points, &capture->instance, cpus, err);
	tracepoints_free(&points);
	return rc;
}

static int take_steps(const struct capture *capture, struct error *err)
{
	static const char *const flags[] = { "-e", "--filter", "--trigger" };
	static const char *const files[] = { "enable", "filter", "trigger" };
	const struct instance *instance = &capture->instance;
	struct capture_event event = { "", "" };

	/* One of our own events that the user names too is wanted from every CPU. */
	FOR_EACH(step, capture->request->steps, capture->request->step_count)
		if (step->type == CAPTURE_EVENT && capture_parse_event(step->text, &event))
			instance_write(instance, "0", err, "events/%s/%s/filter", event.system,
				       event.name);
	FOR_EACH(step, capture->request->steps, capture->request->step_count) {
		bool is_event =
			step->type == CAPTURE_EVENT && capture_parse_event(step->text, &event);
		int rc = instance_write(instance, is_event ? "1" : step->text, err,
					"events/%s/%s/%s", event.system, event.name,
					files[step->type]);

		if (rc < 0)
			return error_wrap(err, rc, "%s", flags[step->type]);
	}
	return 0;
}

int capture_open(struct capture **out, const struct capture_request *request,
		 const struct noise_setup *setup, const struct noise_engine *engine,
		 const struct cpuset *cpus, struct error *err)
{
	AUTO(capture_close) struct capture *capture = calloc(1, sizeof(*capture));

	if (!capture)
		return error_no_memory(err);
	capture->request = request;
	capture->follows_tracer = engine == &tracer_engine;

	int rc = check_events(capture, setup->tracefs, err);
	if (rc == 0 && request->buffer_kb)
		rc = check_resize(setup->tasks, err);
	if (rc == 0)
		rc = instance_create(&capture->instance, setup->tracefs, "trace", err);

	char size[32];
	STR_FORMAT(size, "%ju", (uintmax_t)request->buffer_kb);
	if (rc == 0 && request->buffer_kb &&
	    (rc = instance_write(&capture->instance, size, err, "buffer_size_kb")) < 0)
		error_prefix(err, "--trace-buffer-size");
	if (rc == 0)
		rc = enable_own_events(capture, setup->tracefs, cpus, err);
	if (rc == 0)
		rc = take_steps(capture, err);
	if (rc == 0)
		*out = MOVE(capture);
	return rc;
}

int capture_attach(struct capture *capture, struct error *err)
{
	/* That adds the period records. */
	if (capture && capture->follows_tracer)
		return instance_write(&capture->instance, "osnoise", err, "current_tracer");
	return 0;
}

int capture_start(struct capture *capture, bool after_warm_up, struct error *err)
{
	struct capture_event event = { "", "" };

	if (!capture)
		return 0;
	/* A histogram counts even while recording is off, as in the warm-up. */
	FOR_EACH(step, capture->request->steps, capture->request->step_count) {
		AUTO_BUF struct buf clear = { 0 };
		struct error ignored;

		if (step->type == CAPTURE_EVENT)
			capture_parse_event(step->text, &event);
		if (!after_warm_up || !capture_step_is_histogram(step))
			continue;

		const char *condition = strstr(step->text, " if ");
		condition = condition ? condition : strchr(step->text, '\0');
		buf_printf(&clear, "%.*s:clear%s", (int)(condition - step->text), step->text,
			   condition);
		instance_write(&capture->instance, buf_str(&clear), &ignored,
			       "events/%s/%s/trigger", event.system, event.name);
	}
	return instance_write(&capture->instance, "1", err, "tracing_on");
}

static void keep_file(struct capture *capture, const char *name)
{
	struct kept_file *kept = ARRAY_PUSH(capture->kept, capture->kept_count);
	AUTO_CLOSE int fd = kfile_open(capture->instance.dir, O_RDONLY, "/%s", name);

	if (!kept)
		return;
	STR_COPY(kept->name, name);
	kept->failure = fd < 0 ? fd : buf_read_fd(&kept->text, fd, SIZE_MAX);
}

void capture_detach(struct capture *capture)
{
	struct capture_event event = { "", "" };
	char name[sizeof(capture->kept->name)];

	if (!capture || !capture->instance.exists)
		return;
	keep_file(capture, "trace");
	FOR_EACH(step, capture->request->steps, capture->request->step_count) {
		if (step->type == CAPTURE_EVENT)
			capture_parse_event(step->text, &event);
		if (!capture_step_is_histogram(step))
			continue;
		STR_FORMAT(name, HISTOGRAM_FILE, event.system, event.name);
		keep_file(capture, name);
	}
	instance_destroy(&capture->instance);
}

void capture_close(struct capture *capture)
{
	if (!capture)
		return;
	instance_destroy(&capture->instance);
	FOR_EACH(kept, capture->kept, capture->kept_count)
		buf_free(&kept->text);
	free(capture->kept);
	free(capture);
}

void capture_freeze(struct capture *capture, const char *note)
{
	struct error ignored;

	if (note)
		instance_write(&capture->instance, note, &ignored, "trace_marker");
	instance_write(&capture->instance, "0", &ignored, "tracing_on");
}

void capture_resume(struct capture *capture)
{
	struct error ignored;

	instance_write(&capture->instance, "1", &ignored, "tracing_on");
}

static int save(const struct capture *capture, const char *name, const char *path,
		struct error *err)
{
	int rc = -ENOMEM; /* the only reason for a file not to have been kept */

	if (capture->instance.exists) {
		AUTO_CLOSE int source = kfile_open(capture->instance.dir, O_RDONLY, "/%s", name);

		if (source >= 0)
			return outfile_copy(path, source, err);
		rc = source;
	}
	FOR_EACH(kept, capture->kept, capture->kept_count) {
		if (!str_equal(kept->name, name))
			continue;
		if (!kept->failure)
			return outfile_save(path, &kept->text, err);
		rc = kept->failure;
	}
	return error_system(err, -rc, "cannot read the trace for %s", path);
}

int capture_save(const struct capture *capture, const char *path, struct error *err)
{
	return save(capture, "trace", path, err);
}

int capture_save_histogram(const struct capture *capture, const struct capture_event *event,
			   const char *path, struct error *err)
{
	char name[sizeof(capture->kept->name)];

	STR_FORMAT(name, HISTOGRAM_FILE, event->system, event->name);
	return save(capture, name, path, err);
}
