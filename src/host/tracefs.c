/* Opens tracefs, through an existing mount or a detached one. */
#include "host/tracefs.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/kfile.h"

static int mount_detached(void)
{
	AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;

	int fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	return fd < 0 ? -errno : fd;
}

static int open_mounted(const char *root, const char *path)
{
	AUTO_CLOSE int fd = kfile_open(root, O_PATH | O_DIRECTORY, "%s", path);

	if (fd >= 0 && faccessat(fd, "events", X_OK, AT_EACCESS) < 0)
		return -errno;
	return MOVE_FD(fd);
}

int tracefs_open(const char *root, struct tracefs *out, struct error *err)
{
	int mounted = open_mounted(root, "/sys/kernel/tracing");
	int fd = mounted < 0 ? mount_detached() : mounted;

	/* This path comes last, because a lookup there makes the kernel mount tracefs for good. */
	if (fd == -ENOSYS)
		fd = open_mounted(root, "/sys/kernel/debug/tracing");
	if (fd == -ENODEV)
		return error_set(err, ENODEV, "this kernel is built without event tracing");
	if (fd < 0 && geteuid() != 0)
		return error_set(err, EACCES, "tracing needs root: run this with sudo");
	if (fd < 0)
		return error_set(err, EACCES,
				 "tracefs is %s and we may not mount it; a container needs "
				 "CAP_SYS_ADMIN, or CAP_PERFMON and the host's /sys/kernel/tracing",
				 mounted == -EACCES ? "not readable" : "not mounted");
	out->fd = fd;
	STR_FORMAT(out->dir, "/proc/self/fd/%d", fd);
	return 0;
}

void tracefs_close(struct tracefs *tracefs)
{
	close_fd(&tracefs->fd);
}
