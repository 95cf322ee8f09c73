/* The per-CPU counts of /proc/interrupts and /proc/softirqs. Any user can read them. */
#pragma once

#include "base/cpuset.h"

struct interrupt_row {
	char label[16]; /* "41", "LOC", "NET_RX" */
	char name[48];	/* "virtio3-rx", "Local timer interrupts"; the label if there is no other */
	bool is_soft;
	uint32_t *counts; /* one for each member of `cpus` below, ascending */
};

struct interrupts {
	struct cpuset cpus;
	struct interrupt_row *rows;
	size_t count;
};

/* Replaces `out` with the counts of `cpus`. On failure it is left empty. */
int interrupts_read(const char *root, const struct cpuset *cpus, struct interrupts *out);
void interrupts_free(struct interrupts *table);

/* The row of `table` that counts the same source as row `index` of `other`, or NULL. */
const struct interrupt_row *interrupts_match(const struct interrupts *table,
					     const struct interrupts *other, size_t index);
