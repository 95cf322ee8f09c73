/* The size and free space of mounted block devices. */

#include <limits.h>
#include <sys/statvfs.h>

#include "agent/collectors/reading.h"
#include "host/mounts.h"

#define GIGA 1000000000

struct diskstat {
	struct collector collector;
	const struct config_node *excluded_mounts;
};

static bool is_wanted(const struct diskstat *self, const char *device, const char *mount)
{
	for (size_t i = 0; i < texts_count(self->excluded_mounts); i++)
		if (strstr(mount, texts_at(self->excluded_mounts, i)->text))
			return false;
	return str_after(device, "/dev") && !str_after(device, "/dev/loop") &&
	       !strstr(mount, "boot");
}

/*
 * Returns the percentage that is used, or -1. A disk under 1 GB counts as 0, because it is often a
 * read-only image that is always full.
 */
static int64_t send_mount(struct collector *collector, const struct collector_tick *tick,
			  const char *device, const char *mount)
{
	char path[PATH_MAX];
	struct statvfs disk;
	struct collector_metric base;

	STR_FORMAT(path, "%s%s", collector->settings->root, mount);
	if (statvfs(path, &disk) < 0) {
		notices_report(&collector->notices, "cannot get the size of %.200s: %s", mount,
			       strerror(errno));
		return -1;
	}
	if (!disk.f_blocks)
		return -1;
	metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
	message_set_tag(&base.message, "device", device);
	metric_put(&base, tick, "disk_total", "GBytes",
		   VALUE_UINT(disk.f_blocks * disk.f_frsize / GIGA));
	metric_put(&base, tick, "disk_free", "GBytes",
		   VALUE_UINT(disk.f_bfree * disk.f_frsize / GIGA));
	if (disk.f_blocks * disk.f_frsize < GIGA)
		return 0;
	return (int64_t)(100 * (disk.f_blocks - MIN(disk.f_bfree, disk.f_blocks)) / disk.f_blocks);
}

/* A device can be mounted many times. */
static bool was_sent(const char *const *sent, size_t count, const char *device)
{
	for (size_t i = 0; i < count; i++)
		if (str_equal(sent[i], device))
			return true;
	return false;
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	const char *root = collector->settings->root;
	AUTO_MOUNTS struct mounts mounts = { 0 };
	int rc = mounts_read(root, &mounts);
	size_t sent_count = 0;
	int64_t most = -1;
	struct collector_metric base;

	if (rc < 0)
		return error_system(err, -rc, "cannot read the mounts in %s/proc/self", root);

	AUTO_FREE const char **sent = calloc(mounts.count + 1, sizeof(*sent));
	if (!sent)
		return error_no_memory(err);
	FOR_EACH(mount, mounts.entries, mounts.count) {
		/* At a covered mount's path, statvfs would describe the file system on top. */
		if (!is_wanted((void *)collector, mount->source, mount->path) ||
		    was_sent(sent, sent_count, mount->source) || mounts_is_covered(&mounts, mount))
			continue;

		int64_t used = send_mount(collector, tick, mount->source, mount->path);
		most = MAX(most, used);
		if (used >= 0)
			sent[sent_count++] = mount->source;
	}
	metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
	if (most >= 0)
		metric_put(&base, tick, "part_max_used", "percent", VALUE_INT(most));
	return 0;
}

const struct collector_type diskstat_collector = {
	.name = "diskstat",
	.source = "DiskstatCollector",
	.group = "Disk",
	.size = sizeof(struct diskstat),
	.options =
		(const struct option_row[]){
			{ "exclude_mounts", option_texts,
			  offsetof(struct diskstat, excluded_mounts) },
			{ 0 },
		},
	.collect = collect,
};
