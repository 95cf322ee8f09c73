/* Finds the cgroup of a thread, and reads cpuset partitions and CPU throttling. */
#include "host/cgroup.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/duration.h"
#include "base/kfile.h"

#define MOUNT CGROUP_TOP

/* Where the hierarchies that can tell an owner are mounted. Cgroup v2 comes first. */
static const char *const hierarchies[] = {
	MOUNT,	       MOUNT "/unified", MOUNT "/cpuset", MOUNT "/freezer", MOUNT "/systemd",
	MOUNT "/pids", MOUNT "/memory",	 MOUNT "/cpu",	  MOUNT "/devices",
};

const char *cgroup_v2_mount(const char *root)
{
	static const char *const mounts[] = { MOUNT, MOUNT "/unified" };

	FOR_EACH(mount, mounts, ARRAY_SIZE(mounts))
		if (kfile_exists(root, "%s/cgroup.controllers", *mount))
			return *mount;
	return NULL;
}

static bool list_has(const char *list, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = list; (at = strstr(at, name)); at++)
		if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
			return true;
	return false;
}

int cgroup_of(const char *root, pid_t pid, const char *controller, struct buf *folder)
{
	AUTO_BUF struct buf text = { 0 };
	const char *v2 = cgroup_v2_mount(root);
	int rc = pid ? kfile_read(root, &text, "/proc/%d/cgroup", pid)
		     : kfile_read(root, &text, "/proc/self/cgroup");

	if (rc < 0)
		return rc;
	buf_clear(folder);
	/* Lines are ID:CONTROLLERS:PATH. A v1 line for the controller wins over the v2 line. */
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");

		const char *controllers = strsep(&line, ":");
		if (!controllers || !line)
			continue;

		const char *path = str_equal(line, "/") ? "" : line;
		if (controller && list_has(controllers, controller)) {
			buf_clear(folder);
			buf_printf(folder, MOUNT "/%s%s", controller, path);
			break;
		}
		if (!*controllers && v2)
			buf_printf(folder, "%s%s", v2, path);
	}
	if (folder->failed)
		return -ENOMEM;
	return folder->length ? 0 : -ENOENT;
}

/* If cgroup v2 is at the top, the other names are its cgroups. */
static size_t count_hierarchies(const char *root)
{
	return kfile_exists(root, MOUNT "/cgroup.controllers") ? 1 : ARRAY_SIZE(hierarchies);
}

bool cgroup_has_v1(const char *root)
{
	FOR_EACH(mount, hierarchies + 1, count_hierarchies(root) - 1)
		if (kfile_exists(root, "%s/tasks", *mount))
			return true;
	return false;
}

/* Such a path is outside our cgroup namespace, and would lead out of the mount. */
static bool is_relative(const char *path)
{
	return str_equal(path, "/..") || str_after(path, "/../");
}

bool cgroup_find_folder(const char *root, const char *path, struct buf *folder)
{
	buf_clear(folder);
	if (path[0] != '/' || is_relative(path))
		return false;
	FOR_EACH(mount, hierarchies, count_hierarchies(root))
		if (kfile_exists(root, "%s/cgroup.procs", *mount) &&
		    kfile_exists(root, "%s%s/cgroup.procs", *mount, path)) {
			buf_printf(folder, "%s%s", *mount, path[1] ? path : "");
			return !folder->failed;
		}
	return false;
}

const char *cgroup_path_of_folder(const char *root, const char *folder)
{
	const char *path = str_after(folder, MOUNT);

	if (!path)
		return folder;
	if (*path && !kfile_exists(root, MOUNT "/cgroup.controllers"))
		path = strchrnul(path + 1, '/');
	return *path ? path : "/";
}

static bool stat_folder(const char *root, const char *mount, const char *path, size_t length,
			struct stat *out)
{
	char folder[PATH_MAX];

	STR_FORMAT(folder, "%s%s%.*s", root, mount, (int)length, path);
	return stat(folder, out) == 0;
}

size_t cgroup_delegated_length(const char *root, const char *path, size_t length)
{
	if (!length || is_relative(path))
		return length;
	FOR_EACH(mount, hierarchies, count_hierarchies(root)) {
		struct stat top, folder;

		/* In a user namespace, root's files belong to nobody, so compare with the top. */
		if (!stat_folder(root, *mount, "", 0, &top))
			continue;
		for (size_t end = 1; end < length; end++) {
			if (path[end] != '/')
				continue;
			if (!stat_folder(root, *mount, path, end, &folder))
				break;
			if (folder.st_uid != top.st_uid || folder.st_mode & S_IWOTH ||
			    (folder.st_mode & S_IWGRP && folder.st_gid != top.st_gid))
				length = end;
		}
	}
	return length;
}

int cgroup_join(const char *root, const char *folder, pid_t pid)
{
	char number[16];

	STR_FORMAT(number, "%d", pid);
	return kfile_write(root, number, "%s/cgroup.procs", folder);
}

bool cgroup_is_within(const char *folder, const char *ancestor)
{
	const char *rest = str_after(folder, ancestor);

	return rest && (!*rest || *rest == '/');
}

const char *cgroup_entry_of_partition(const char *root, const char *partition)
{
	if (str_equal(partition, CGROUP_QUIET) && kfile_exists(root, CGROUP_QUIET_PROCESSES))
		return CGROUP_QUIET_PROCESSES;
	return partition;
}

struct partition_search {
	struct cpuset partitioned, isolated;
	int cpu;
	struct buf *owner; /* gets the partition that holds `cpu`; may be NULL */
};

/* Partitions lie near the top; the depth keeps a host with thousands of groups quick to read. */
static void search_partitions(const char *root, struct partition_search *search)
{
	static const char *const depths[] = { "*", "*/*", "*/*/*" };
	const char *mount = cgroup_v2_mount(root);
	AUTO_BUF struct buf type = { 0 };

	if (!mount)
		return;
	FOR_EACH(depth, depths, ARRAY_SIZE(depths)) {
		AUTO_KFILE_LIST struct kfile_list files =
			kfile_glob(root, "%s/%s/cpuset.cpus.partition", mount, *depth);

		FOR_EACH(path, files.paths, files.count) {
			int length = (int)(strrchr(*path, '/') - *path);
			struct cpuset cpus;

			kfile_read(root, &type, "%s", *path);

			bool isolated = str_equal(buf_str(&type), "isolated");
			if (!isolated && !str_equal(buf_str(&type), "root"))
				continue;
			kfile_cpus(root, &cpus, "%.*s/cpuset.cpus.effective", length, *path);
			search->partitioned = cpuset_union(&search->partitioned, &cpus);
			if (isolated)
				search->isolated = cpuset_union(&search->isolated, &cpus);
			if (search->owner && cpuset_has(&cpus, search->cpu)) {
				buf_clear(search->owner);
				buf_add(search->owner, *path, length);
			}
		}
	}
}

struct cpuset cgroup_partition_cpus(const char *root)
{
	struct partition_search search = { 0 };

	search_partitions(root, &search);
	return search.partitioned;
}

struct cpuset cgroup_isolated_cpus(const char *root)
{
	struct partition_search search = { 0 };

	/* Linux 6.7 and later list the CPUs of all isolated partitions in one file. */
	if (kfile_cpus(root, &search.isolated, MOUNT "/cpuset.cpus.isolated") < 0)
		search_partitions(root, &search);
	return search.isolated;
}

bool cgroup_partition_of(const char *root, int cpu, struct buf *folder)
{
	buf_clear(folder);
	search_partitions(root, &(struct partition_search){ .cpu = cpu, .owner = folder });
	return folder->length > 0;
}

static bool move_to_parent(struct buf *folder)
{
	char *slash = strrchr(folder->data, '/');

	if (folder->length <= strlen(MOUNT) || !slash)
		return false;
	*slash = '\0';
	folder->length = slash - folder->data;
	return true;
}

bool cgroup_cpus_of(const char *root, pid_t tid, struct cpuset *out, struct buf *folder)
{
	if (cgroup_of(root, tid, "cpuset", folder) < 0)
		return false;
	do {
		if (kfile_cpus(root, out, "%s/cpuset.cpus.effective", folder->data) == 0 ||
		    kfile_cpus(root, out, "%s/cpuset.effective_cpus", folder->data) == 0)
			return true;
	} while (move_to_parent(folder));
	return false;
}

int cgroup_throttled_ns(const char *root, pid_t pid, uint64_t *out)
{
	AUTO_BUF struct buf folder = { 0 };
	int rc = cgroup_of(root, pid, "cpu", &folder);

	if (rc < 0)
		return rc;
	return cgroup_folder_throttled_ns(root, folder.data, out);
}

int cgroup_folder_throttled_ns(const char *root, const char *path, uint64_t *out)
{
	AUTO_BUF struct buf folder = { 0 }, stat = { 0 };
	int rc = -ENODATA;

	buf_puts(&folder, path);
	if (folder.failed)
		return -ENOMEM;
	*out = 0;
	do {
		kfile_read(root, &stat, "%s/cpu.stat", folder.data);

		const char *v2_us = kfile_find_key(buf_str(&stat), "throttled_usec");
		const char *text = v2_us ? v2_us : kfile_find_key(buf_str(&stat), "throttled_time");
		uint64_t value;
		if (text && scan_u64(&text, &value)) {
			*out += v2_us ? value * NS_PER_US : value;
			rc = 0;
		}
	} while (move_to_parent(&folder));
	return rc;
}

/* A limit's file, and where the kernel counts how often the limit was hit. */
struct limit_files {
	const char *limit;
	const char *counts; /* NULL if the limit need not have been hit */
	const char *key;    /* NULL if `counts` holds only that number */
};

static bool was_hit(const char *root, const char *folder, const struct limit_files *files)
{
	AUTO_BUF struct buf text = { 0 };
	uint64_t count;

	kfile_read(root, &text, "%s/%s", folder, files->counts);

	const char *number =
		files->key ? kfile_find_key(buf_str(&text), files->key) : buf_str(&text);
	return number && scan_u64(&number, &count) && count;
}

static bool find_limit(const char *root, const char *path, const struct limit_files *kinds,
		       size_t count, struct cgroup_limit *out)
{
	AUTO_BUF struct buf folder = { 0 }, value = { 0 };

	buf_puts(&folder, path);
	if (!folder.length)
		return false;
	do {
		FOR_EACH(files, kinds, count) {
			if ((files->counts && !was_hit(root, folder.data, files)) ||
			    kfile_read(root, &value, "%s/%s", folder.data, files->limit) < 0 ||
			    str_after(buf_str(&value), "max") || str_equal(buf_str(&value), "-1"))
				continue;
			STR_FORMAT(out->file, "%s/%s", folder.data, files->limit);
			STR_COPY(out->value, buf_str(&value));
			return true;
		}
	} while (move_to_parent(&folder));
	return false;
}

bool cgroup_find_quota(const char *root, const char *folder, struct cgroup_limit *out)
{
	static const struct limit_files kinds[] = {
		{ "cpu.max", "cpu.stat", "nr_throttled" },
		{ "cpu.cfs_quota_us", "cpu.stat", "nr_throttled" },
	};

	return find_limit(root, folder, kinds, ARRAY_SIZE(kinds), out);
}

bool cgroup_find_any_quota(const char *root, const char *folder, struct cgroup_limit *out)
{
	static const struct limit_files kinds[] = { { "cpu.max" }, { "cpu.cfs_quota_us" } };

	return find_limit(root, folder, kinds, ARRAY_SIZE(kinds), out);
}

bool cgroup_find_memory_limit(const char *root, const char *folder, struct cgroup_limit *out)
{
	static const struct limit_files kinds[] = {
		{ "memory.high", "memory.events.local", "high" },
		{ "memory.max", "memory.events.local", "max" },
		{ "memory.limit_in_bytes", "memory.failcnt" },
	};

	return find_limit(root, folder, kinds, ARRAY_SIZE(kinds), out);
}
