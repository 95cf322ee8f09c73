/* Finds resctrl, locks it, and lists its domains and groups. */
#include "rdt/resctrl.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/duration.h"
#include "base/kfile.h"

#define MOUNT "/sys/fs/resctrl"
#define LOCK_TRIES 40
#define LOCK_PAUSE_NS (5 * NS_PER_MS)

const char *const rdt_event_files[RDT_EVENTS] = { "llc_occupancy", "mbm_local_bytes",
						  "mbm_total_bytes" };

static bool has_line(const char *text, const char *start, const char *rest)
{
	char line[64];

	STR_FORMAT(line, "%s%s", start, rest);
	for (const char *at = text; (at = strstr(at, line)); at++)
		if ((at == text || at[-1] == '\n' || *start) && strchr("\n", at[strlen(line)]))
			return true;
	return false;
}

int resctrl_open(struct resctrl *resctrl, const char *root, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	bool has_any = false;

	*resctrl = (struct resctrl){ .root = root, .fd = -1 };
	STR_FORMAT(resctrl->dir, "%s" MOUNT, root);
	if (!kfile_exists(resctrl->dir, "/info")) {
		kfile_read(root, &text, "/proc/filesystems");
		if (has_line(buf_str(&text), "\t", "resctrl"))
			return error_set(err, ENOENT,
					 "resctrl is not mounted; as root, run: mount -t resctrl "
					 "resctrl " MOUNT);
		return error_set(err, ENOTSUP,
				 "this kernel or CPU does not support resctrl; it needs Intel RDT, "
				 "AMD PQoS or "
				 "Arm MPAM, which virtual machines lack, and "
				 "CONFIG_X86_CPU_RESCTRL or its like");
	}
	kfile_read(resctrl->dir, &text, "/info/L3_MON/mon_features");
	for (enum rdt_event event = 0; event < RDT_EVENTS; event++)
		has_any |= resctrl->has_event[event] =
			has_line(buf_str(&text), "", rdt_event_files[event]);
	if (!has_any)
		return error_set(
			err, ENOTSUP,
			"resctrl has no monitoring here, only allocation; an early Skylake server "
			"has it if booted with rdt=cmt,mbmtotal,mbmlocal");
	resctrl->fd = kfile_open(resctrl->dir, O_RDONLY | O_DIRECTORY, "/");
	return resctrl->fd < 0 ? error_system(err, -resctrl->fd, "cannot open " MOUNT) : 0;
}

void resctrl_close(struct resctrl *resctrl)
{
	close_fd(&resctrl->fd);
}

bool resctrl_lock(const struct resctrl *resctrl)
{
	for (int try = 0; try < LOCK_TRIES; try++) {
		if (flock(resctrl->fd, LOCK_EX | LOCK_NB) == 0)
			return true;
		sleep_ns(LOCK_PAUSE_NS);
	}
	return false;
}

void resctrl_unlock(const struct resctrl *resctrl)
{
	flock(resctrl->fd, LOCK_UN);
}

int resctrl_domain_of(const struct resctrl *resctrl, int cpu)
{
	int64_t level, id;

	/* It is nearly always index3. */
	for (int i = 0; i < 8; i++) {
		int index = (3 + i) % 8;

		if (kfile_number(resctrl->root, &level,
				 "/sys/devices/system/cpu/cpu%d/cache/index%d/level", cpu,
				 index) == 0 &&
		    level == 3)
			return kfile_number(resctrl->root, &id,
					    "/sys/devices/system/cpu/cpu%d/cache/index%d/id", cpu,
					    index) == 0
				       ? (int)id
				       : -1;
	}
	return -1;
}

int *resctrl_domains(const struct resctrl *resctrl, size_t *count)
{
	AUTO_KFILE_LIST struct kfile_list folders = kfile_glob(resctrl->dir, "/mon_data/mon_L3_*");
	int *domains = calloc(folders.count + 1, sizeof(*domains));
	int64_t id;

	*count = 0;
	if (!domains)
		return NULL;
	FOR_EACH(path, folders.paths, folders.count)
		if (parse_i64(strrchr(*path, '_') + 1, 0, INT_MAX, &id))
			domains[(*count)++] = (int)id;
	return domains;
}

size_t resctrl_bandwidth_groups(const struct resctrl *resctrl)
{
	AUTO_BUF struct buf text = { 0 };
	size_t groups = SIZE_MAX;
	uint64_t counters;

	/*
	 * The file is like "0=30;1=28". A group takes one counter for total and one for local
	 * bytes.
	 */
	kfile_read(resctrl->root, &text, MOUNT "/info/L3_MON/available_mbm_cntrs");
	for (const char *at = buf_str(&text); (at = strchr(at, '='));) {
		at++;
		if (scan_u64(&at, &counters))
			groups = MIN(groups, counters / 2);
	}
	return groups;
}

/*
 * With sub-NUMA clustering, the hardware splits the RMIDs among the nodes, unless the kernel
 * switches that off.
 */
bool resctrl_ignores_snc(const struct resctrl *resctrl, const struct host *host)
{
	AUTO_KFILE_LIST struct kfile_list nodes =
		kfile_glob(resctrl->root, "/sys/devices/system/node/node*/cpumap");
	AUTO_KFILE_LIST struct kfile_list slices =
		kfile_glob(resctrl->dir, "/mon_data/mon_L3_*/mon_sub_L3_*");
	struct cpuset domains = { 0 }, cpus;

	if (slices.count || !strcasestr(host->identity.cpu_model, "intel"))
		return false;
	FOR_EACH(path, nodes.paths, nodes.count) {
		kfile_mask(resctrl->root, &cpus, "%s", *path);
		cpus = cpuset_common(&cpus, &host->online);
		if (cpuset_is_empty(&cpus))
			continue;

		int domain = resctrl_domain_of(resctrl, cpuset_next(&cpus, 0));
		if (cpuset_has(&domains, domain))
			return true;
		cpuset_add(&domains, domain);
	}
	return false;
}

static int add_group(const struct resctrl *resctrl, struct resctrl_groups *out, const char *path,
		     size_t control)
{
	struct resctrl_group *group = ARRAY_PUSH(out->groups, out->count);
	AUTO_BUF struct buf mode = { 0 };

	if (!group || !(group->path = strdup(path)))
		return -ENOMEM;
	group->is_monitor = control != out->count - 1;
	group->control = control;
	/* A pseudo-locked group lists the CPUs of its cache, and owns none of them. */
	if (group->is_monitor || kfile_read(resctrl->dir, &mode, "%s/mode", path) < 0 ||
	    !str_after(buf_str(&mode), "pseudo-lock"))
		kfile_cpus(resctrl->dir, &group->cpus, "%s/cpus_list", path);
	return 0;
}

/* This uses scandir and not glob, as a group's name may start with a dot or hold a wildcard. */
static int add_below(const struct resctrl *resctrl, struct resctrl_groups *out, const char *folder,
		     bool are_monitors);

/* NOLINTBEGIN(misc-no-recursion): two levels */
static int add_control(const struct resctrl *resctrl, struct resctrl_groups *out, const char *path)
{
	char folder[NAME_MAX + 16];

	STR_FORMAT(folder, "%s/mon_groups", path);

	int rc = add_group(resctrl, out, path, out->count);
	if (rc < 0)
		return rc;
	return add_below(resctrl, out, folder, true);
}

static int add_below(const struct resctrl *resctrl, struct resctrl_groups *out, const char *folder,
		     bool are_monitors)
{
	char path[PATH_MAX + NAME_MAX + 16];
	size_t control = out->count - 1;
	struct dirent **entries = NULL;
	int rc = 0;

	STR_FORMAT(path, "%s%s", resctrl->dir, folder);

	int count = scandir(path, &entries, NULL, alphasort);
	if (count < 0)
		return errno == ENOENT ? 0 : -errno;
	for (int i = 0; i < count; i++) {
		AUTO_FREE struct dirent *entry = entries[i];

		STR_FORMAT(path, "%s/%s", folder, entry->d_name);
		if (rc < 0 ||
		    str_has_word(are_monitors ? ". .." : ". .. info mon_groups mon_data",
				 entry->d_name) ||
		    !kfile_exists(resctrl->dir, "%s/.", path))
			continue;
		rc = are_monitors ? add_group(resctrl, out, path, control)
				  : add_control(resctrl, out, path);
	}
	free(entries);
	return rc;
}
/* NOLINTEND(misc-no-recursion) */

int resctrl_list(const struct resctrl *resctrl, struct resctrl_groups *out)
{
	*out = (struct resctrl_groups){ 0 };

	int rc = add_control(resctrl, out, "");
	if (rc == 0)
		rc = add_below(resctrl, out, "", false);
	if (rc < 0)
		resctrl_groups_free(out);
	return rc;
}

void resctrl_groups_free(struct resctrl_groups *groups)
{
	FOR_EACH(group, groups->groups, groups->count)
		free(group->path);
	free(groups->groups);
	*groups = (struct resctrl_groups){ 0 };
}

void resctrl_explain(const struct resctrl *resctrl, int rc, const char *what, struct error *err)
{
	AUTO_BUF struct buf status = { 0 };

	kfile_read(resctrl->dir, &status, "/info/last_cmd_status");

	const char *last = strrchr(buf_str(&status), '\n');
	if (rc == -EACCES || rc == -EPERM)
		error_format(err, "%s needs root", what);
	else if (rc == -EINVAL && status.length && !str_equal(status.data, "ok"))
		error_format(err, "%s failed: %.200s", what, last ? last + 1 : status.data);
	else
		error_format(err, "%s failed: %s", what, strerror(-rc));
}
