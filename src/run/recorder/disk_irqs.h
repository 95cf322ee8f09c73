/* Finds the CPUs that a write to a folder can interrupt. */
#pragma once

#include "base/cpuset.h"

struct disk_irqs {
	struct cpuset cpus; /* the watched CPUs that a write can interrupt */
	int irq;	    /* one of the IRQs that reach them */
};

/*
 * Follows the folder's file system through device-mapper and RAID to the controllers. The result is
 * empty where sysfs does not show the way, as for a network file system.
 */
struct disk_irqs disk_irqs_find(const char *root, const char *folder, const struct cpuset *watched);
