/* Walks sysfs from a folder's block device to the IRQs of its controllers. */

#include "run/recorder/disk_irqs.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/kfile.h"
#include "host/mounts.h"

/* The limit on stacked devices, such as LVM on encryption on RAID. */
#define DEPTH_LIMIT 8

struct search {
	const char *root;
	const struct cpuset *watched;
	struct cpuset writers; /* the CPUs on which the kernel's threads write files back */
	struct disk_irqs found;
};

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && str_equal(text + strlen(text) - strlen(end), end);
}

/* The IRQs of virtio's configuration and of NVMe's admin queue complete no write. */
static bool is_for_data(const char *root, int irq)
{
	AUTO_BUF struct buf names = { 0 };

	if (kfile_read(root, &names, "/sys/kernel/irq/%d/actions", irq) < 0 || !names.length)
		return false;
	if (strchr(names.data, ','))
		return true;
	return !ends_with(names.data, "-config") && !ends_with(names.data, "q0");
}

static void add_irq(struct search *search, int irq, bool has_queues_by_cpu)
{
	struct cpuset allowed, effective;

	if (!is_for_data(search->root, irq))
		return;
	kfile_cpus(search->root, &allowed, "/proc/irq/%d/smp_affinity_list", irq);
	kfile_cpus(search->root, &effective, "/proc/irq/%d/effective_affinity_list", irq);
	if (cpuset_is_empty(&effective))
		effective = allowed;

	/* A queue of watched CPUs alone is idle, unless writeback runs on those CPUs. */
	struct cpuset others = cpuset_minus(&allowed, search->watched);
	if (has_queues_by_cpu && cpuset_is_empty(&others) &&
	    !cpuset_overlaps(&allowed, &search->writers))
		return;

	struct cpuset reached = cpuset_common(&effective, search->watched);
	if (cpuset_is_empty(&reached))
		return;
	if (cpuset_is_empty(&search->found.cpus))
		search->found.irq = irq;
	search->found.cpus = cpuset_union(&search->found.cpus, &reached);
}

/* Returns false if the device has no IRQ of its own. The path `device` includes the root. */
static bool add_controller(struct search *search, const char *device, bool has_queues_by_cpu)
{
	AUTO_KFILE_LIST struct kfile_list vectors = kfile_glob(device, "/msi_irqs/*");
	int64_t irq = 0;

	FOR_EACH(path, vectors.paths, vectors.count)
		if (parse_i64(strrchr(*path, '/') + 1, 0, INT_MAX, &irq))
			add_irq(search, (int)irq, has_queues_by_cpu);
	if (vectors.count)
		return true;
	if (kfile_number(device, &irq, "/irq") < 0 || irq <= 0)
		return false;
	add_irq(search, (int)irq, false);
	return true;
}

/* Goes up from a block device to its controller, and down to the devices that it is made of. */
/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it. */
static void add_device(struct search *search, const char *link, int depth, bool has_queues_by_cpu)
{
	/* The second is for a namespace that NVMe's own multipath driver presents. */
	static const char *const patterns[] = { "/slaves/*", "/nvme[0-9]*/transport" };
	char device[PATH_MAX], part[PATH_MAX];

	if (depth > DEPTH_LIMIT || !realpath(link, device))
		return;
	while (strstr(device, "/devices/")) {
		has_queues_by_cpu |= kfile_exists(device, "/mq/1");
		if (add_controller(search, device, has_queues_by_cpu))
			return;
		FOR_EACH(pattern, patterns, ARRAY_SIZE(patterns)) {
			AUTO_KFILE_LIST struct kfile_list parts =
				kfile_glob(device, "%s", *pattern);

			FOR_EACH(path, parts.paths, parts.count) {
				STR_FORMAT(part, "%s%s", device, *path);
				add_device(search, part, depth + 1, has_queues_by_cpu);
			}
		}
		*strrchr(device, '/') = '\0';
	}
}

/* btrfs gives its files an anonymous device number, so the device is taken from the mount. */
static dev_t device_of_mount(const char *folder)
{
	AUTO_MOUNTS struct mounts mounts = { 0 };
	char path[PATH_MAX];
	size_t longest = 0;
	dev_t device = 0;

	if (!realpath(folder, path) || mounts_read("", &mounts) < 0)
		return 0;
	FOR_EACH(mount, mounts.entries, mounts.count) {
		const char *source = mount->source, *place = mount->path;
		const char *below = str_after(path, place);
		struct stat node;

		if (!below || strlen(place) < longest)
			continue;
		if (*below && *below != '/' && !str_equal(place, "/"))
			continue;
		longest = strlen(place);
		device = 0;
		if (str_after(source, "/dev/") && stat(source, &node) == 0 && S_ISBLK(node.st_mode))
			device = node.st_rdev;
	}
	return device;
}

struct disk_irqs disk_irqs_find(const char *root, const char *folder, const struct cpuset *watched)
{
	struct search search = { root, watched };
	char link[PATH_MAX];
	struct stat place;

	if (stat(folder, &place) < 0)
		return search.found;
	if (kfile_mask(root, &search.writers, "/sys/devices/virtual/workqueue/cpumask") < 0)
		search.writers = *watched;

	dev_t device = major(place.st_dev) ? place.st_dev : device_of_mount(folder);
	STR_FORMAT(link, "%s/sys/dev/block/%u:%u", root, major(device), minor(device));
	add_device(&search, link, 0, false);
	return search.found;
}
