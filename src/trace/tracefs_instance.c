/* Creates, locks, configures and removes tracefs instances. */

#include "trace/tracefs_instance.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"

#define LOCK_WAIT_NS (20 * NS_PER_S)

int tracefs_instances_lock(const struct tracefs *tracefs)
{
	AUTO_CLOSE int fd = kfile_open(tracefs->dir, O_RDONLY | O_DIRECTORY, "/instances");
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + LOCK_WAIT_NS;

	if (fd < 0)
		return fd;
	while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK || clock_ns(CLOCK_MONOTONIC) > deadline_ns)
			return -errno;
		sleep_ns(5 * NS_PER_MS);
	}
	return MOVE_FD(fd);
}

static int prepare(struct tracefs_instance *instance, struct error *err)
{
	instance->lock_fd = kfile_open(instance->dir, O_RDONLY | O_DIRECTORY, "/");
	if (instance->lock_fd < 0 || flock(instance->lock_fd, LOCK_EX | LOCK_NB) < 0)
		return error_system(err, errno, "cannot lock our tracefs instance");

	/* A new instance copies the top level's options. A full ring must keep the newest events.
	 */
	int rc = tracefs_instance_write(instance, "1", err, "options/overwrite");
	if (rc < 0)
		return rc;
	return tracefs_instance_write(instance, "0", err, "tracing_on");
}

int tracefs_instance_create(struct tracefs_instance *instance, const struct tracefs *tracefs,
			    const char *role, struct error *err)
{
	AUTO_CLOSE int lock = tracefs_instances_lock(tracefs);

	if (lock < 0)
		return error_system(err, -lock, "cannot lock the tracefs instances");
	/* Containers repeat PIDs, so the time is part of the name. */
	*instance = (struct tracefs_instance){ .lock_fd = -1 };
	STR_FORMAT(instance->name, TRACEFS_INSTANCE_PREFIX "%d-%jx-%s", getpid(),
		   (uintmax_t)clock_ns(CLOCK_REALTIME) >> 10 & 0xffffffff, role);
	STR_FORMAT(instance->dir, "%s/instances/%s", tracefs->dir, instance->name);
	instance->exists = mkdir(instance->dir, 0770) == 0;
	if (!instance->exists)
		return error_system(err, errno, "cannot make a tracefs instance");

	int rc = prepare(instance, err);
	if (rc < 0)
		tracefs_instance_destroy(instance);
	return rc;
}

void tracefs_instance_destroy(struct tracefs_instance *instance)
{
	if (instance->exists)
		rmdir(instance->dir);
	tracefs_instance_abandon(instance);
}

void tracefs_instance_abandon(struct tracefs_instance *instance)
{
	if (instance->exists)
		close_fd(&instance->lock_fd);
	instance->exists = false;
}

/* The kernel's words for the last thing that it refused, or NULL. */
static const char *last_error(const struct tracefs_instance *instance, struct buf *log)
{
	const char *last = NULL;

	kfile_read(instance->dir, log, "/error_log");
	for (const char *at = buf_str(log); (at = strstr(at, ": error: "));)
		last = at += strlen(": error: ");
	return last;
}

int tracefs_instance_write(const struct tracefs_instance *instance, const char *text,
			   struct error *err, const char *file, ...)
{
	AUTO_BUF struct buf path = { 0 }, log = { 0 };
	va_list args;

	va_start(args, file);
	buf_vprintf(&path, file, args);
	va_end(args);
	/*
	 * The file is appended to, because truncating a trigger file removes the earlier triggers.
	 */
	AUTO_CLOSE int fd =
		path.failed ? -ENOMEM
			    : kfile_open(instance->dir, O_WRONLY | O_APPEND, "/%s", path.data);
	if (fd >= 0 && write(fd, text, strlen(text)) >= 0)
		return 0;

	int code = fd < 0 ? -fd : errno;
	const char *words = code == EINVAL ? last_error(instance, &log) : NULL;
	if (!words)
		return error_system(err, code, "the kernel refuses '%.200s' for %s", text,
				    buf_str(&path));
	return error_set(err, EINVAL, "the kernel refuses '%.200s' for %s: %.*s", text,
			 buf_str(&path), (int)strcspn(words, "\n"), words);
}

int tracefs_instance_enable(const struct tracefs_instance *instance, const char *system,
			    const char *event, const char *filter, struct error *err)
{
	if (*filter)
		tracefs_instance_write(instance, filter, err, "events/%s/%s/filter", system, event);
	return tracefs_instance_write(instance, "1", err, "events/%s/%s/enable", system, event);
}
