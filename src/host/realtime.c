/* Finds out whether this kernel has real-time throttling or fair servers. */
#include "host/realtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/kfile.h"

bool fair_server_exists(const struct host *host)
{
	return kfile_exists(host->root, FAIR_SERVER_FOLDER) || host_kernel_is_from(host, 6, 12);
}

bool fair_server_read(const struct host *host, int cpu, struct realtime_fair_server *out)
{
	const char *root = host->root;

	return kfile_number(root, &out->runtime_ns, FAIR_SERVER_FOLDER "/cpu%d/runtime", cpu) ==
		       0 &&
	       kfile_number(root, &out->period_ns, FAIR_SERVER_FOLDER "/cpu%d/period", cpu) == 0;
}

/* Any user sees the names in kallsyms, and this one is there only with CONFIG_RT_GROUP_SCHED. */
static bool has_group_symbol(const char *root)
{
	int fd = kfile_open(root, O_RDONLY, "/proc/kallsyms");
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	bool is_found = false;
	char line[256];

	if (!file) {
		close_fd(&fd);
		return false;
	}
	while (!is_found && fgets(line, sizeof(line), file))
		is_found = strstr(line, " sched_group_set_rt_runtime\n");
	fclose(file);
	return is_found;
}

/* kallsyms comes last, as the kernel is slow to print it. */
static bool has_group_scheduling(const struct host *host)
{
	AUTO_BUF struct buf config = { 0 };
	const char *root = host->root, *release = host->identity.kernel;

	if (kfile_exists(root, "/sys/fs/cgroup/cpu/cpu.rt_runtime_us"))
		return true;
	if (kfile_read(root, &config, "/boot/config-%s", release) == 0 ||
	    kfile_read(root, &config, "/lib/modules/%s/config", release) == 0)
		return strstr(buf_str(&config), "CONFIG_RT_GROUP_SCHED=y");
	return has_group_symbol(root);
}

bool realtime_throttle_exists(const struct host *host)
{
	return !fair_server_exists(host) || has_group_scheduling(host);
}
