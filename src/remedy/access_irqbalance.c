/*
 * irqbalance's ban. If systemd runs the daemon, a drop-in sets the ban, which then outlasts the
 * daemon's restarts. Any other daemon is told through its socket.
 */

#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "base/outfile.h"
#include "host/cgroup.h"
#include "host/irqbalance.h"
#include "host/irqbalance_socket.h"
#include "host/systemd.h"
#include "remedy/access.h"

#define DROP_IN_FOLDER SYSTEMD_RUNTIME_FOLDER "/" IRQBALANCE_SERVICE ".d"
#define DROP_IN_FILE DROP_IN_FOLDER "/50-quietcore.conf"
#define VARIABLE_FILE DROP_IN_FOLDER "/quietcore.env"
#define POLL_NS (100 * NS_PER_MS)
/* How long the daemon may take to start, or to finish a scan. */
#define GRACE_S 15

void access_add_ban_variable(const struct irqbalance *daemon, const struct cpuset *banned,
			     struct buf *out)
{
	if (irqbalance_needs_mask(daemon)) {
		buf_puts(out, IRQBALANCE_MASK "=");
		cpuset_format_mask(banned, out);
	} else {
		buf_puts(out, IRQBALANCE_LIST "=");
		cpuset_format(banned, out);
	}
}

static int find_daemon(const struct host *host, struct irqbalance *daemon)
{
	struct task_view tasks = task_view_read(host->root);
	int rc = irqbalance_read(host, &tasks, daemon);

	if (rc < 0)
		return rc;
	if (!daemon->is_running)
		return -ENOENT;
	return daemon->is_hidden && !daemon->has_socket ? -EACCES : 0;
}

static int read_ban(const struct host *host, UNUSED const char *target, struct buf *out)
{
	struct irqbalance daemon;
	int rc = find_daemon(host, &daemon);

	if (rc == 0)
		cpuset_format(&daemon.running.certain, out);
	return rc;
}

static bool is_service(const struct irqbalance *daemon)
{
	return systemd_is_running("") && systemd_main_process(IRQBALANCE_SERVICE) == daemon->id;
}

static int await_ban(const struct host *host, const char *value, uint64_t limit_s,
		     struct error *err)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + limit_s * NS_PER_S;
	const struct knob *knob = knob_get(KNOB_IRQBALANCE_BAN);
	AUTO_BUF struct buf now = { 0 };

	while (knob_read(knob, host, "", &now) < 0 ||
	       !knob_values_equal(knob, host, buf_str(&now), value)) {
		if (clock_ns(CLOCK_MONOTONIC) > end_ns)
			return error_set(err, ETIMEDOUT,
					 "irqbalance has not taken its new ban within %ju s",
					 (uintmax_t)limit_s);
		sleep_ns(POLL_NS);
	}
	return 0;
}

/* Without reset-failed, a few restarts in a row would hit systemd's limit and stop the daemon. */
static int restart_service(struct error *err)
{
	int rc = systemd_control("daemon-reload", NULL, err);

	if (rc < 0)
		return rc;
	systemd_control("reset-failed", IRQBALANCE_SERVICE, err);
	return systemd_control("try-restart", IRQBALANCE_SERVICE, err);
}

/* The unit's own EnvironmentFile= would override an Environment=, but not a later file. */
static int ban_by_drop_in(const struct irqbalance *daemon, const struct cpuset *banned,
			  struct error *err)
{
	AUTO_BUF struct buf variable = { 0 }, drop_in = { 0 };

	access_add_ban_variable(daemon, banned, &variable);
	buf_puts(&variable, "\n");
	buf_puts(&drop_in, "[Service]\nEnvironmentFile=-" VARIABLE_FILE "\n");
	if (variable.failed || drop_in.failed)
		return error_no_memory(err);

	int rc = outfile_make_directory(DROP_IN_FOLDER, 0755, err);
	if (rc == 0)
		rc = outfile_save(DROP_IN_FILE, &drop_in, err);
	if (rc == 0)
		rc = outfile_save(VARIABLE_FILE, &variable, err);
	return rc < 0 ? rc : restart_service(err);
}

static int ban_by_socket(const struct host *host, const struct irqbalance *daemon,
			 const char *value, struct error *err)
{
	struct cpuset banned, before;
	uint64_t interval_s;
	int rc = cpuset_parse(value, &banned, err);

	if (rc < 0)
		return rc;
	rc = irqbalance_socket_read(daemon->id, &before, &interval_s);
	if (rc == 0)
		rc = irqbalance_socket_ban(daemon->id, &banned);
	if (rc < 0)
		return error_set(err, EIO,
				 "irqbalance does not answer on its socket; stop it, or start it "
				 "with " IRQBALANCE_LIST "=%.200s",
				 value);
	return await_ban(host, value, interval_s + GRACE_S, err);
}

static int write_ban(const struct host *host, UNUSED const char *target, const char *value,
		     struct error *err)
{
	struct irqbalance daemon;
	struct cpuset banned;
	int rc = find_daemon(host, &daemon);

	if (rc < 0)
		return error_system(err, -rc, "cannot read irqbalance's settings");
	if (!is_service(&daemon))
		return ban_by_socket(host, &daemon, value, err);
	rc = cpuset_parse(value, &banned, err);
	if (rc == 0)
		rc = ban_by_drop_in(&daemon, &banned, err);
	return rc < 0 ? rc : await_ban(host, value, GRACE_S, err);
}

/* The drop-in goes last, so that an undo that is cut short finds it again. */
static int remove_drop_in(struct error *err)
{
	if (unlink(VARIABLE_FILE) < 0 && errno != ENOENT)
		return error_system(err, errno, "cannot remove " VARIABLE_FILE);

	int rc = restart_service(err);
	if (rc < 0)
		return rc;
	if (unlink(DROP_IN_FILE) < 0)
		return error_system(err, errno, "cannot remove " DROP_IN_FILE);
	rmdir(DROP_IN_FOLDER);
	return systemd_control("daemon-reload", NULL, err);
}

static int restore_ban(const struct host *host, const char *old_value, const char *new_value,
		       struct error *err)
{
	const struct knob *knob = knob_get(KNOB_IRQBALANCE_BAN);
	AUTO_BUF struct buf now = { 0 };
	struct irqbalance daemon;

	if (kfile_exists("", DROP_IN_FILE))
		return remove_drop_in(err);
	rmdir(DROP_IN_FOLDER);
	if (find_daemon(host, &daemon) < 0 || !daemon.has_socket || is_service(&daemon))
		return 0;
	cpuset_format(&daemon.running.certain, &now);
	/* The old ban may still be in force only because the daemon has not yet taken the new. */
	if (!knob_values_equal(knob, host, buf_str(&now), new_value) &&
	    !knob_values_equal(knob, host, buf_str(&now), old_value))
		return error_set(err, EBUSY, "someone else has changed the ban");
	return ban_by_socket(host, &daemon, old_value, err);
}

const struct knob_access irqbalance_ban_access = { read_ban, write_ban, restore_ban };
