/*
 * The three steps to a cpuset partition: the controller, the cgroup, and its type. systemd removes
 * the controller at its next reload unless a unit needs it, so under systemd the cgroup is a slice.
 */

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "base/outfile.h"
#include "host/cgroup.h"
#include "host/systemd.h"
#include "remedy/access.h"

#define CONTROL_FILE CGROUP_TOP "/cgroup.subtree_control"
#define SLICE_FILE SYSTEMD_RUNTIME_FOLDER "/" CGROUP_QUIET_SLICE
/* A cgroup cannot be removed while a process in it is still exiting. */
#define REMOVAL_TRIES 200
#define REMOVAL_PAUSE_NS (50 * NS_PER_MS)

static int write_file(const char *path, const char *text, struct error *err)
{
	int rc = kfile_write("", text, "%s", path);

	return rc < 0 ? error_system(err, -rc, "cannot write %.100s to %s", text, path) : 0;
}

static int read_controller(const struct host *host, UNUSED const char *target, struct buf *out)
{
	AUTO_BUF struct buf enabled = { 0 };
	int rc = kfile_read(host->root, &enabled, CONTROL_FILE);

	buf_puts(out, str_has_word(buf_str(&enabled), "cpuset") ? "on" : "off");
	return rc;
}

static int write_controller(UNUSED const struct host *host, UNUSED const char *target,
			    const char *value, struct error *err)
{
	return write_file(CONTROL_FILE, str_equal(value, "on") ? "+cpuset" : "-cpuset", err);
}

static int restore_controller(const struct host *host, const char *old_value,
			      UNUSED const char *new_value, struct error *err)
{
	static const char *const settings[] = { "cpuset.cpus", "cpuset.mems" };
	AUTO_BUF struct buf text = { 0 };

	FOR_EACH(setting, settings, ARRAY_SIZE(settings)) {
		AUTO_KFILE_LIST struct kfile_list files =
			kfile_glob(host->root, CGROUP_TOP "/*/%s", *setting);

		FOR_EACH(path, files.paths, files.count)
			if (kfile_read(host->root, &text, "%s", *path) == 0 && text.length)
				return error_set(err, EBUSY, "%.300s needs it now", *path);
	}
	return write_controller(host, "", old_value, err);
}

const struct knob_access cpuset_controller_access = { read_controller, write_controller,
						      restore_controller };

void access_add_slice_unit(const char *cpus, struct buf *out)
{
	buf_printf(out, "[Unit]\nDescription=Programs on the quiet CPUs\n\n");
	buf_printf(out, "[Slice]\nAllowedCPUs=%s\n", cpus);
}

static int read_cpuset(const struct host *host, UNUSED const char *target, struct buf *out)
{
	int rc = kfile_read(host->root, out, CGROUP_QUIET "/cpuset.cpus");

	return rc == -ENOENT ? 0 : rc;
}

static int start_slice(const char *cpus, struct error *err)
{
	AUTO_BUF struct buf unit = { 0 };

	access_add_slice_unit(cpus, &unit);

	int rc = unit.failed ? error_no_memory(err) : outfile_save(SLICE_FILE, &unit, err);
	if (rc < 0)
		return rc;
	rc = systemd_control("daemon-reload", NULL, err);
	return rc < 0 ? rc : systemd_control("start", CGROUP_QUIET_SLICE, err);
}

static int make_folder(const char *path, struct error *err)
{
	if (mkdir(path, 0755) < 0 && errno != EEXIST)
		return error_system(err, errno, "cannot make %s", path);
	return 0;
}

static int write_cpuset(const struct host *host, UNUSED const char *target, const char *cpus,
			struct error *err)
{
	int rc;

	if (systemd_is_running(host->root)) {
		rc = start_slice(cpus, err);
	} else {
		rc = make_folder(CGROUP_QUIET, err);
		if (rc == 0)
			rc = write_file(CGROUP_QUIET "/cpuset.cpus", cpus, err);
	}
	return rc < 0 ? rc : make_folder(CGROUP_QUIET_PROCESSES, err);
}

static void move_to_top(UNUSED void *context, pid_t pid)
{
	cgroup_join("", CGROUP_TOP, pid);
}

/* The processes that are still there were born after undo had listed them. */
static int remove_folder(const char *path, struct error *err)
{
	for (int tries = 1; rmdir(path) < 0 && errno != ENOENT; tries++) {
		if (errno != EBUSY || tries == REMOVAL_TRIES)
			return error_system(err, errno == EBUSY ? ENOTEMPTY : errno,
					    "cannot remove %s", path);
		access_for_each_joined("", move_to_top, NULL);
		sleep_ns(REMOVAL_PAUSE_NS);
	}
	return 0;
}

/* Stopping a slice stops every unit in it. */
static int check_no_unit_is_inside(struct error *err)
{
	AUTO_KFILE_LIST struct kfile_list children = kfile_glob("", CGROUP_QUIET "/*/");

	FOR_EACH(child, children.paths, children.count) {
		const char *name = *child + strlen(CGROUP_QUIET "/");

		if (!cgroup_is_within(*child, CGROUP_QUIET_PROCESSES))
			return error_set(err, ENOTEMPTY,
					 "%.*s is in " CGROUP_QUIET_SLICE
					 ", which therefore stays; stop it, and undo again",
					 (int)strcspn(name, "/"), name);
	}
	return 0;
}

static int stop_slice(struct error *err)
{
	if (!kfile_exists("", SLICE_FILE) && !kfile_exists("", CGROUP_QUIET))
		return 0;

	int rc = systemd_control("stop", CGROUP_QUIET_SLICE, err);
	if (rc < 0)
		return rc;
	if (unlink(SLICE_FILE) < 0 && errno != ENOENT)
		return error_system(err, errno, "cannot remove " SLICE_FILE);
	return systemd_control("daemon-reload", NULL, err);
}

static int restore_cpuset(const struct host *host, UNUSED const char *old_value,
			  UNUSED const char *new_value, struct error *err)
{
	int rc = check_no_unit_is_inside(err);

	if (rc == 0)
		rc = remove_folder(CGROUP_QUIET_PROCESSES, err);
	if (rc == 0 && systemd_is_running(host->root))
		rc = stop_slice(err);
	return rc < 0 ? rc : remove_folder(CGROUP_QUIET, err);
}

const struct knob_access cpuset_access = { read_cpuset, write_cpuset, restore_cpuset };

/* Linux 6.1 does not look at an invalid partition again until it has been a member. */
static int write_partition(UNUSED const struct host *host, UNUSED const char *target,
			   const char *type, struct error *err)
{
	const char *path = knob_get(KNOB_PARTITION)->path;
	int rc = write_file(path, "member", err);

	return rc < 0 ? rc : write_file(path, type, err);
}

static int restore_partition(UNUSED const struct host *host, const char *old_value,
			     UNUSED const char *new_value, struct error *err)
{
	int rc = write_file(knob_get(KNOB_PARTITION)->path, old_value, err);

	return rc == -ENOENT ? 0 : rc;
}

const struct knob_access partition_access = { .write = write_partition,
					      .restore = restore_partition };
