/* Which CPUs a write to a folder can interrupt. */
#pragma once

#include "base/cpuset.h"

struct disk_irqs {
	struct cpuset cpus; /* those of the watched CPUs that it can */
	int irq;	    /* one of the IRQs that do it */
};

/*
 * Follows the folder's file system through device-mapper and RAID to the controllers. The result is
 * empty where sysfs does not show the way, as for a network file system.
 */
struct disk_irqs disk_irqs_find(const char *root, const char *folder, const struct cpuset *watched);
