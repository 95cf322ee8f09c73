/* Who decides which CPU an IRQ goes to. */
#pragma once

#include "base/kfile.h"

enum irq_kind {
	IRQ_MOVABLE, /* the user, through /proc/irq */
	IRQ_MANAGED, /* the kernel, which spreads a device's queues over the CPUs */
	IRQ_FIXED,   /* nobody: it is a CPU's own, or its controller cannot steer it */
};

/* The folders of all IRQs, like "/proc/irq/41", by number. */
struct kfile_list irq_list(const char *root);
/* The CPUs to which the IRQ is delivered now. Returns 0 or a negated errno. */
int irq_read_effective(const char *root, int irq, struct cpuset *out);
/* Whether that is the name of the interrupt of each CPU's own timer. */
bool irq_is_local_timer(const char *name);
/* `name` is that of its handler. */
enum irq_kind irq_kind_of(const char *root, int irq, const char *name);
