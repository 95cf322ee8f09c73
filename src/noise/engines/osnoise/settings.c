/* Reads and writes the tracer's files. The old values also go to a record under /run. */

#include "noise/engines/osnoise/settings.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "base/outfile.h"

#define RECORD_FOLDER "/run/quietcore"
#define RECORD_FILE RECORD_FOLDER "/osnoise-settings"
#define OLD_KERNEL_LIST_LIMIT 256
#define COMMON_OPTIONS "NO_PANIC_ON_STOP NO_OSNOISE_PREEMPT_DISABLE"

/* The values are line numbers in the record, which another release may read. */
enum {
	CPUS = 0,
	PERIOD = 1,
	RUNTIME = 2,
	STOP = 3,
	STOP_TOTAL = 4,
	THRESHOLD = 5,
	OPTIONS = 6,
	/* From here on a line may be missing or empty, and its file is then left alone. */
	TIMERLAT_PERIOD = 7,
	PRINT_STACK = 8,
	SETTINGS
};

/* In the order in which they are written, and kept in `ours`. */
static const int numeric_settings[] = { PERIOD, RUNTIME, STOP, STOP_TOTAL, THRESHOLD };

static const char *const files[SETTINGS] = {
	[CPUS] = "osnoise/cpus",
	[PERIOD] = "osnoise/period_us",
	[RUNTIME] = "osnoise/runtime_us",
	[STOP] = "osnoise/stop_tracing_us",
	[STOP_TOTAL] = "osnoise/stop_tracing_total_us",
	[THRESHOLD] = "tracing_thresh",
	[OPTIONS] = "osnoise/options", /* missing before Linux 6.2, unless backported */
	[TIMERLAT_PERIOD] = "osnoise/timerlat_period_us",
	[PRINT_STACK] = "osnoise/print_stack",
};

static int write_one(const struct tracefs *tracefs, int setting, const char *value, int length,
		     struct error *err)
{
	AUTO_BUF struct buf line = { 0 };

	buf_printf(&line, "%.*s\n", length, value);

	int rc =
		line.failed ? -ENOMEM : kfile_write(tracefs->dir, line.data, "/%s", files[setting]);
	return rc < 0 ? error_system(err, -rc, "cannot write '%.*s' to %s", MIN(length, 60), value,
				     files[setting])
		      : 0;
}

/* The file takes one option at a time. It also lists DEFAULTS, which is an action. */
static int write_options(const struct tracefs *tracefs, const char *words, struct error *err)
{
	int rc = 0;

	for (; *words; words += strspn(words, " ")) {
		int length = (int)strcspn(words, " ");

		if (length && !str_after(words, "DEFAULTS") && !str_after(words, "NO_DEFAULTS") &&
		    write_one(tracefs, OPTIONS, words, length, err) < 0)
			rc = -EIO;
		words += length;
	}
	return rc;
}

/* Goes on after a failure, so that a restore puts back all that it can. */
static int write_all(const struct tracefs *tracefs, const char *lines, struct error *err)
{
	AUTO_FREE char *copy = strdup(lines);
	const char *values[SETTINGS];
	char *rest = copy;
	int rc = 0;

	for (int i = 0; i < SETTINGS; i++) {
		values[i] = strsep(&rest, "\n");
		if (!values[i] && i <= OPTIONS)
			return error_set(err, EINVAL, "the osnoise settings are incomplete");
	}
	/* The runtime may never exceed the period, so try it both before and after the period. */
	write_one(tracefs, RUNTIME, values[RUNTIME], (int)strlen(values[RUNTIME]), err);
	if (write_one(tracefs, CPUS, values[CPUS], (int)strlen(values[CPUS]), err) < 0)
		rc = -EIO;
	FOR_EACH(setting, numeric_settings, ARRAY_SIZE(numeric_settings))
		if (write_one(tracefs, *setting, values[*setting], (int)strlen(values[*setting]),
			      err) < 0)
			rc = -EIO;
	for (int i = TIMERLAT_PERIOD; i < SETTINGS; i++)
		if (values[i] && *values[i] &&
		    write_one(tracefs, i, values[i], (int)strlen(values[i]), err) < 0)
			rc = -EIO;
	return write_options(tracefs, values[OPTIONS], err) < 0 ? -EIO : rc;
}

/* `path` is that of an instance, or "" for the top level. */
static bool uses_tracer(const struct tracefs *tracefs, const char *path, struct buf *user)
{
	AUTO_BUF struct buf tracer = { 0 };

	kfile_read(tracefs->dir, &tracer, "%s/current_tracer", path);
	if (!str_has_word("osnoise timerlat", buf_str(&tracer)))
		return false;
	buf_printf(user, "the %s tracer is in use by %s%s", tracer.data,
		   *path ? "the tracefs instance " : "top-level tracefs",
		   *path ? strrchr(path, '/') + 1 : "");
	return true;
}

/*
 * Describes the first instance that runs the tracer's threads, among those whose names start with
 * `prefix`. An empty prefix includes the top level.
 */
static bool find_user(const struct tracefs *tracefs, const char *prefix, struct buf *user)
{
	AUTO_KFILE_LIST struct kfile_list instances =
		kfile_glob(tracefs->dir, "/instances/%s*", prefix);

	FOR_EACH(path, instances.paths, instances.count)
		if (uses_tracer(tracefs, *path, user))
			return true;
	return !*prefix && uses_tracer(tracefs, "", user);
}

/* There is one tracefs, so a lock on its file reaches into every container. */
static int take_lock(const struct tracefs *tracefs)
{
	AUTO_CLOSE int fd = kfile_open(tracefs->dir, O_RDONLY, "/%s", files[CPUS]);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
		return -errno;
	return MOVE_FD(fd);
}

static int lock_settings(struct osnoise_settings *settings, const struct tracefs *tracefs,
			 struct error *err)
{
	AUTO_CLOSE int fd = take_lock(tracefs);
	AUTO_BUF struct buf user = { 0 };

	if (find_user(tracefs, "", &user))
		return error_set(
			err, EBUSY,
			"%.200s, and its settings are global; wait for that to end (if it was "
			"killed, write nop to its current_tracer), or use --engine probe",
			buf_str(&user));
	if (fd == -EWOULDBLOCK)
		return error_set(
			err, EBUSY,
			"another quietcore holds the osnoise tracer; wait for it to end, or "
			"use --engine probe");
	if (fd < 0)
		return error_system(err, -fd, "cannot lock %s", files[CPUS]);
	*settings = (struct osnoise_settings){ .tracefs = tracefs, .lock_fd = MOVE_FD(fd) };
	return 0;
}

static int save_old(struct osnoise_settings *settings, struct error *err)
{
	AUTO_BUF struct buf old = { 0 };
	AUTO_BUF struct buf value = { 0 };

	for (int i = 0; i < SETTINGS; i++) {
		int rc = kfile_read(settings->tracefs->dir, &value, "/%s", files[i]);

		if (rc < 0 && (i < OPTIONS || rc != -ENOENT))
			return error_system(err, -rc, "cannot read %s", files[i]);
		buf_printf(&old, "%s\n", buf_str(&value));
	}
	if (old.failed)
		return error_no_memory(err);
	mkdir(RECORD_FOLDER, 0755);

	int rc = outfile_save(RECORD_FILE, &old, err);
	if (rc < 0)
		return error_wrap(err, rc,
				  "cannot record the tracer's settings (--engine probe "
				  "needs no record)");
	settings->old = old;
	old = (struct buf){ 0 };
	return 0;
}

static const char *options_for(const struct noise_options *options)
{
	if (options->sleep.has_user_threads)
		return COMMON_OPTIONS " NO_OSNOISE_WORKLOAD NO_OSNOISE_IRQ_DISABLE";
	return options->loop.disables_irqs ? COMMON_OPTIONS " OSNOISE_WORKLOAD OSNOISE_IRQ_DISABLE"
					   : COMMON_OPTIONS
		       " OSNOISE_WORKLOAD NO_OSNOISE_IRQ_DISABLE";
}

static int apply(struct osnoise_settings *settings, const struct noise_setup *setup,
		 struct error *err)
{
	bool has_options = kfile_exists(settings->tracefs->dir, "/%s", files[OPTIONS]);
	uint64_t runtime_ns =
		setup->options.loop.runtime_ns ? setup->options.loop.runtime_ns : NS_PER_S;
	uint64_t period_ns =
		setup->options.loop.period_ns ? setup->options.loop.period_ns : NS_PER_S;
	const struct noise_sleep_options *sleep = &setup->options.sleep;
	char lines[320], timerlat_lines[64] = "";

	if (setup->options.loop.disables_irqs && !has_options)
		return error_set(
			err, ENOTSUP,
			"this kernel's osnoise tracer cannot run with interrupts off; that "
			"came with Linux 6.2");
	if (sleep->period_ns) {
		STR_FORMAT(settings->our_period, "%ju", (uintmax_t)(sleep->period_ns / NS_PER_US));
		STR_FORMAT(timerlat_lines, "%s\n%ju\n", settings->our_period,
			   (uintmax_t)(sleep->trace_stacks_above_ns / NS_PER_US));
	}
	/* The stop limits stay off: the reader applies them, in the same way for every engine. */
	STR_FORMAT(lines, "\n%ju\n%ju\n0\n0\n%ju\n%s\n%s", (uintmax_t)(period_ns / NS_PER_US),
		   (uintmax_t)(runtime_ns / NS_PER_US),
		   (uintmax_t)(setup->options.threshold_ns / NS_PER_US),
		   has_options ? options_for(&setup->options) : "", timerlat_lines);

	STR_COPY(settings->ours, lines + 1);

	int rc = save_old(settings, err);
	return rc < 0 ? rc : write_all(settings->tracefs, lines, err);
}

int osnoise_settings_check(const struct tracefs *tracefs, const struct task_view *tasks,
			   const char *tracer, struct error *err)
{
	AUTO_BUF struct buf tracers = { 0 };
	int rc = kfile_read(tracefs->dir, &tracers, "/available_tracers");

	if (rc < 0)
		return error_system(err, -rc, "cannot list the kernel's tracers");
	if (!str_has_word(buf_str(&tracers), tracer))
		return error_set(err, ENOTSUP, "this kernel has no %s tracer", tracer);
	if (tasks->in_pid_namespace || !tasks->has_our_ids)
		return error_set(err, ENOTSUP,
				 "the %s tracer's threads cannot be reached from a PID namespace",
				 tracer);

	AUTO_CLOSE int fd = kfile_open(tracefs->dir, O_WRONLY, "/%s", files[CPUS]);
	return fd < 0 ? error_system(err, -fd, "cannot change the %s tracer's settings", tracer)
		      : 0;
}

int osnoise_settings_take(struct osnoise_settings *settings, struct tracefs_instance *instance,
			  const struct noise_setup *setup, struct error *err)
{
	bool sleeps = setup->options.sleep.period_ns;
	int rc = lock_settings(settings, setup->tracefs, err);

	if (rc == 0)
		rc = tracefs_instance_create(instance, setup->tracefs, OSNOISE_INSTANCE_ROLE, err);
	if (rc == 0)
		rc = apply(settings, setup, err);
	/* timerlat's samples have no time of their own, so they are stamped with NOISE_CLOCK. */
	if (rc == 0 && sleeps)
		rc = tracefs_instance_write(instance, "mono_raw", err, "trace_clock");
	if (rc < 0)
		return rc;
	return tracefs_instance_write(instance, sleeps ? "timerlat" : "osnoise", err,
				      "current_tracer");
}

int osnoise_settings_set_cpus(const struct osnoise_settings *settings, const struct cpuset *cpus,
			      struct error *err)
{
	AUTO_BUF struct buf list = { 0 };

	cpuset_format(cpus, &list);

	int rc = list.failed ? error_no_memory(err)
			     : write_one(settings->tracefs, CPUS, buf_str(&list), (int)list.length,
					 err);
	if (rc == -EINVAL && list.length + 1 >= OLD_KERNEL_LIST_LIMIT)
		return error_set(
			err, EINVAL,
			"-c: written as ranges the CPU list has %zu bytes, and this kernel's "
			"tracer takes under %d; use fewer ranges, or --engine probe",
			list.length + 1, OLD_KERNEL_LIST_LIMIT);
	return rc;
}

static bool are_intact(const struct osnoise_settings *settings)
{
	AUTO_BUF struct buf value = { 0 };
	const char *expected = settings->ours;

	FOR_EACH(setting, numeric_settings, ARRAY_SIZE(numeric_settings)) {
		kfile_read(settings->tracefs->dir, &value, "/%s", files[*setting]);
		expected = str_after(expected, buf_str(&value));
		if (!expected || *expected++ != '\n')
			return false;
	}
	if (!settings->our_period[0])
		return true;
	kfile_read(settings->tracefs->dir, &value, "/%s", files[TIMERLAT_PERIOD]);
	return str_equal(buf_str(&value), settings->our_period);
}

/* rtla and scripts ignore our lock, and a stop limit of theirs switches our recording off too. */
void osnoise_settings_guard(const struct osnoise_settings *settings,
			    const struct tracefs_instance *instance, struct noise_result *result)
{
	int64_t is_on = 0;

	kfile_number(instance->dir, &is_on, "/tracing_on");
	if (!is_on || !are_intact(settings))
		STR_FORMAT(result->abort_reason,
			   "another program changed the %s tracer's settings or stopped it, so "
			   "samples may be missing",
			   settings->our_period[0] ? "timerlat" : "osnoise");
}

/* Restores the old settings, and unlocks. False if that has to wait. */
static bool restore(struct osnoise_settings *settings)
{
	AUTO_BUF struct buf user = { 0 };
	struct error ignored;

	if (!settings->tracefs)
		return true;

	bool must_wait = settings->old.length &&
			 find_user(settings->tracefs, TRACEFS_INSTANCE_PREFIX, &user);
	if (settings->old.length && !must_wait) {
		write_all(settings->tracefs, settings->old.data, &ignored);
		unlink(RECORD_FILE);
		rmdir(RECORD_FOLDER);
	}
	buf_free(&settings->old);
	close_fd(&settings->lock_fd);
	settings->tracefs = NULL;
	return !must_wait;
}

void osnoise_settings_give_back(struct osnoise_settings *settings,
				struct tracefs_instance *instance)
{
	struct error ignored;

	if (instance->exists)
		tracefs_instance_write(instance, "nop", &ignored, "current_tracer");
	if (restore(settings))
		tracefs_instance_destroy(instance);
	else
		tracefs_instance_abandon(instance);
}

void osnoise_settings_halt(const struct tracefs *tracefs)
{
	AUTO_CLOSE int fd = take_lock(tracefs);
	struct error ignored;

	if (fd >= 0 && kfile_exists("", RECORD_FILE))
		write_one(tracefs, CPUS, "", 0, &ignored);
}

bool osnoise_settings_recover(const struct tracefs *tracefs)
{
	struct osnoise_settings settings = { .tracefs = tracefs, .lock_fd = take_lock(tracefs) };

	if (settings.lock_fd < 0)
		return false;
	kfile_read("", &settings.old, RECORD_FILE);
	return restore(&settings);
}
