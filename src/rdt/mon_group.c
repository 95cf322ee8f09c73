/* Makes, fills and removes our monitor groups, and those that a killed run has left. */
#include "rdt/mon_group.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/duration.h"
#include "base/kfile.h"

#define WRITE_LIMIT 4000
#define TOKEN_DIGITS 12

/* A name is never reused, so that removing a group by its name cannot hit another's. */
static uint64_t new_token(void)
{
	uint64_t token = 0;

	if (getrandom(&token, sizeof(token), GRND_NONBLOCK) < 0)
		token = clock_ns(CLOCK_REALTIME);
	return token & ((UINT64_C(1) << 4 * TOKEN_DIGITS) - 1);
}

static int lock_directory(const struct resctrl *resctrl, const char *path)
{
	AUTO_CLOSE int fd =
		descriptors_move_high(kfile_open(resctrl->dir, O_RDONLY | O_DIRECTORY, "%s", path));

	if (fd < 0)
		return fd;
	return flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : MOVE_FD(fd);
}

int rdt_mon_group_make(const struct resctrl *resctrl, const char *control,
		       struct rdt_mon_group **out, struct error *err)
{
	AUTO_FREE struct rdt_mon_group *mon_group = calloc(1, sizeof(*mon_group));
	AUTO_BUF struct buf path = { 0 };

	buf_printf(&path, "%s/mon_groups/" RESCTRL_PREFIX "%d-%0*" PRIx64, control, getpid(),
		   TOKEN_DIGITS, new_token());
	if (!mon_group || path.failed)
		return error_no_memory(err);
	if (mkdirat(resctrl->fd, path.data + 1, 0755) < 0) {
		int rc = -errno;

		/* EBUSY means that freed RMIDs are waiting for their cache lines to be evicted. */
		if (rc == -ENOSPC || rc == -EBUSY)
			return error_set(err, ENOSPC,
					 "the machine is out of RMIDs, of which each monitor group "
					 "needs one; quietcore tries again at each reading");
		resctrl_explain(resctrl, rc, "making a monitor group", err);
		return rc;
	}
	*mon_group = (struct rdt_mon_group){ buf_take(&path), strlen(control) };
	mon_group->lock_fd = lock_directory(resctrl, mon_group->path);
	mon_group->cpus_fd = descriptors_move_high(
		kfile_open(resctrl->dir, O_RDWR, "%s/cpus_list", mon_group->path));

	int rc = MIN(mon_group->lock_fd, mon_group->cpus_fd);
	if (rc < 0) {
		rdt_mon_group_remove(resctrl, MOVE(mon_group));
		return rc == -ENOENT ? error_set(err, ENOENT,
						 "this is a copy of resctrl's files, in which no "
						 "group can be made")
				     : error_system(err, -rc, "cannot open a new monitor group");
	}
	*out = MOVE(mon_group);
	return 0;
}

int rdt_mon_group_set_cpus(const struct resctrl *resctrl, struct rdt_mon_group *mon_group,
			   const struct cpuset *cpus, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };

	cpuset_format(cpus, &text);

	/* A write is one command, of a page at most. */
	bool is_long = text.length > WRITE_LIMIT;
	if (is_long) {
		buf_clear(&text);
		cpuset_format_mask(cpus, &text);
	}
	buf_puts(&text, "\n");

	int rc = text.failed ? -ENOMEM
			     : kfile_write(resctrl->dir, text.data, "%s/%s", mon_group->path,
					   is_long ? "cpus" : "cpus_list");
	if (rc < 0)
		resctrl_explain(resctrl, rc, "giving CPUs to a monitor group", err);
	else
		mon_group->cpus = *cpus;
	return rc;
}

static bool has_our_name(const char *path)
{
	const char *at = str_after(strrchr(path, '/') + 1, RESCTRL_PREFIX);
	uint64_t pid;

	return at && scan_u64(&at, &pid) && *at++ == '-' &&
	       strspn(at, "0123456789abcdef") == TOKEN_DIGITS && !at[TOKEN_DIGITS];
}

bool rdt_mon_group_reclaim(const struct resctrl *resctrl, const struct resctrl_group *group)
{
	AUTO_CLOSE int fd = group->is_monitor && has_our_name(group->path)
				    ? lock_directory(resctrl, group->path)
				    : -1;

	return fd >= 0 && unlinkat(resctrl->fd, group->path + 1, AT_REMOVEDIR) == 0;
}

bool rdt_mon_group_is_under(const struct rdt_mon_group *mon_group, const char *control)
{
	return strlen(control) == mon_group->control_length && str_after(mon_group->path, control);
}

bool rdt_mon_group_check(struct rdt_mon_group *mon_group)
{
	char text[6 * CPUSET_LIMIT / 2];
	ssize_t length = pread(mon_group->cpus_fd, text, sizeof(text) - 1, 0);
	struct error unused;

	if (length < 0)
		return false;
	text[length] = '\0';
	text[strcspn(text, "\n")] = '\0';
	return cpuset_parse(text, &mon_group->cpus, &unused) == 0;
}

void rdt_mon_group_remove(const struct resctrl *resctrl, struct rdt_mon_group *mon_group)
{
	unlinkat(resctrl->fd, mon_group->path + 1, AT_REMOVEDIR);
	close_fd(&mon_group->lock_fd);
	close_fd(&mon_group->cpus_fd);
	free(mon_group->path);
	free(mon_group);
}
