#include "perf/event.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

int perf_open_on_cpu(struct perf_event_attr *attr, int cpu, int group_fd)
{
	attr->size = sizeof(*attr);

	int fd = (int)syscall(SYS_perf_event_open, attr, -1, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int perf_explain(int rc, const char *what, struct error *err)
{
	if (rc == -EACCES || rc == -EPERM)
		return error_set(err, EACCES, "%s needs %s", what,
				 geteuid() ? "root: run this with sudo"
					   : "CAP_PERFMON or CAP_SYS_ADMIN on the host, and a "
					     "seccomp profile that allows perf_event_open");
	if (rc == -EMFILE)
		return error_set(err, EMFILE, "%s needs more open files: raise ulimit -n", what);
	if (rc == -ENOSYS)
		return error_set(err, ENOSYS, "%s needs a kernel with CONFIG_PERF_EVENTS", what);
	return error_system(err, -rc, "%s failed", what);
}

void perf_reserve_descriptors(size_t count)
{
	rlim_t wanted = count + 1024;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= wanted)
		return;
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ wanted, MAX(wanted, limit.rlim_max) }) < 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}
