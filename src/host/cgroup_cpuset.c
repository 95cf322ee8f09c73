/* Reads the cpuset of a cgroup, or of the nearest ancestor that has one. */
#include "host/cgroup_cpuset.h"

#include <string.h>

#include "base/kfile.h"
#include "host/cgroup.h"

/*
 * A cgroup's effective CPUs lack those of the partitions below it. Since Linux 6.7 these are among
 * its exclusive CPUs. Before, only a partition could hold another, within its own cpuset.cpus.
 */
static void add_partitions(const char *root, const char *folder, struct cpuset *out)
{
	AUTO_BUF struct buf type = { 0 };
	struct cpuset more = { 0 };

	if (kfile_cpus(root, &more, "%s/cpuset.cpus.exclusive.effective", folder) < 0 &&
	    kfile_read(root, &type, "%s/cpuset.cpus.partition", folder) == 0 &&
	    !str_equal(buf_str(&type), "member"))
		kfile_cpus(root, &more, "%s/cpuset.cpus", folder);
	*out = cpuset_union(out, &more);
}

bool cgroup_cpuset_read(const char *root, const char *folder, struct cpuset *out)
{
	const char *end = strchr(folder, '\0');

	if (kfile_cpus(root, out, "%s/cpuset.cpus.effective", folder) == 0) {
		add_partitions(root, folder, out);
		/* The top cgroup holds every partition, and is the only one without this file. */
		return kfile_exists(root, "%s/cpuset.cpus", folder);
	}
	while (end - folder > (ptrdiff_t)strlen(CGROUP_TOP)) {
		end = memrchr(folder, '/', end - folder);
		if (kfile_cpus(root, out, "%.*s/cpuset.cpus.effective", (int)(end - folder),
			       folder) == 0)
			return true;
	}
	return false;
}
