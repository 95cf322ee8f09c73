/* Works out whether an IRQ's affinity can be changed. */
#include "host/irq.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

/* On Arm, the GIC's lines below this one are private to each CPU. */
#define GIC_FIRST_SHARED 32

static int compare_paths(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

struct kfile_list irq_list(const char *root)
{
	struct kfile_list folders = kfile_glob(root, "/proc/irq/[0-9]*");

	ARRAY_SORT(folders.paths, folders.count, compare_paths);
	return folders;
}

int irq_read_effective(const char *root, int irq, struct cpuset *out)
{
	if (kfile_cpus(root, out, "/proc/irq/%d/effective_affinity_list", irq) == 0)
		return 0;
	return kfile_cpus(root, out, "/proc/irq/%d/smp_affinity_list", irq);
}

bool irq_is_local_timer(const char *name)
{
	return str_equal(name, "local_timer") || str_equal(name, "arch_timer");
}

static bool is_per_cpu(const char *root, int irq, const char *name, const char *chip)
{
	int64_t line;

	if (str_has_word("timer cascade arch_timer arm-pmu IPI vgic", name))
		return true;
	return str_after(chip, "GIC") &&
	       kfile_number(root, &line, "/sys/kernel/irq/%d/hwirq", irq) == 0 &&
	       line < GIC_FIRST_SHARED;
}

static bool is_read_only(const char *root, int irq)
{
	AUTO_CLOSE int fd = kfile_open(root, O_PATH, "/proc/irq/%d/smp_affinity_list", irq);
	struct stat file;

	return fd >= 0 && fstat(fd, &file) == 0 && !(file.st_mode & S_IWUSR);
}

static bool is_named_like_a_queue(const char *name)
{
	static const char *const queues[] = { "*nvme*q[1-9]*", "*virtio*-req.*", "*virtio*-request",
					      "*mpt3sas*-msix*", "*megasas*-msix*" };

	FOR_EACH(pattern, queues, ARRAY_SIZE(queues))
		if (fnmatch(*pattern, name, 0) == 0)
			return true;
	return false;
}

enum irq_kind irq_kind_of(const char *root, int irq, const char *name)
{
	AUTO_BUF struct buf chip = { 0 }, state = { 0 };

	kfile_read(root, &chip, "/sys/kernel/irq/%d/chip_name", irq);
	if (is_per_cpu(root, irq, name, buf_str(&chip)))
		return IRQ_FIXED;
	if (kfile_exists(root, "/sys/kernel/debug/irq/irqs") &&
	    kfile_read(root, &state, "/sys/kernel/debug/irq/irqs/%d", irq) == 0) {
		if (strstr(buf_str(&state), "IRQD_AFFINITY_MANAGED"))
			return IRQ_MANAGED;
		if (strstr(buf_str(&state), "IRQD_PER_CPU") || is_read_only(root, irq))
			return IRQ_FIXED;
		return IRQ_MOVABLE;
	}
	/*
	 * Newer kernels make the file read-only for managed and fixed IRQs. Managed ones use MSI.
	 */
	if (is_read_only(root, irq))
		return !chip.length || strstr(chip.data, "MSI") ? IRQ_MANAGED : IRQ_FIXED;
	return is_named_like_a_queue(name) ? IRQ_MANAGED : IRQ_MOVABLE;
}
