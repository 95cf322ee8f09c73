/* Wraps perf_event_open, and explains its refusals. */
#include "perf/event.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/kfile.h"
#include "host/user.h"

/* The kernel's layout never changes, so this holds whatever our headers know of it. */
#define CONFIG3_OFFSET 128

int perf_open_wide(const struct perf_event_attr *attr, uint64_t config3, int cpu, pid_t pid,
		   int group_fd, unsigned long flags)
{
	union {
		struct perf_event_attr attr;
		uint64_t words[CONFIG3_OFFSET / sizeof(uint64_t) + 1];
	} wide = { .attr = *attr };

	wide.words[ARRAY_SIZE(wide.words) - 1] = config3;
	wide.attr.size = sizeof(wide);

	int fd = (int)syscall(SYS_perf_event_open, &wide, pid, cpu, group_fd,
			      flags | PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int perf_open_on_cpu(const struct perf_event_attr *attr, int cpu, int group_fd)
{
	return perf_open_wide(attr, 0, cpu, -1, group_fd, 0);
}

static bool is_paranoid(void)
{
	int64_t level;

	return kfile_number("", &level, "/proc/sys/kernel/perf_event_paranoid") == 0 && level > 2;
}

int perf_explain(int rc, const char *what, struct error *err)
{
	if (rc == -EACCES && user_has_capability(CAP_PERFMON) &&
	    !user_has_capability(CAP_SYS_ADMIN) && is_paranoid())
		return error_set(err, EACCES,
				 "%s needs CAP_SYS_ADMIN while kernel.perf_event_paranoid is above "
				 "2; at 2, CAP_PERFMON is enough",
				 what);
	if (rc == -EACCES || rc == -EPERM)
		return error_set(err, EACCES, "%s needs %s", what,
				 geteuid() && !user_has_capability(CAP_PERFMON)
					 ? "root: run this with sudo"
					 : "CAP_PERFMON or CAP_SYS_ADMIN on the host, and a "
					   "seccomp profile that allows perf_event_open");
	if (rc == -EMFILE)
		return error_set(err, EMFILE, "%s needs more open files: raise ulimit -n", what);
	if (rc == -ENOSYS)
		return error_set(err, ENOSYS, "%s needs a kernel with CONFIG_PERF_EVENTS", what);
	return error_system(err, -rc, "%s failed", what);
}
