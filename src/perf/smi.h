/*
 * The count of system management interrupts, from the msr PMU. Opening and reading the counter both
 * interrupt its CPU, so both belong outside a measurement.
 */
#pragma once

#include "base/error.h"

/* Returns a descriptor that counts from now, or a negated errno. */
int smi_open(const char *root, int cpu, struct error *err);
int smi_read(int fd, uint64_t *out);
