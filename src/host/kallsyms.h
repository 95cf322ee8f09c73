/* Names for the addresses of kernel functions. */
#pragma once

#include "base/util.h"

struct kallsyms_symbol {
	uint64_t address;
	char name[48]; /* "" if it was not found */
};

/*
 * Sorts `symbols` by address and names those that start a function, in one pass over
 * /proc/kallsyms that keeps nothing else. Returns how many were named; the kernel hides
 * addresses from users without CAP_SYSLOG, and from all under kernel.kptr_restrict=2.
 */
size_t kallsyms_resolve(const char *root, struct kallsyms_symbol *symbols, size_t count);
/* Finds an address in an array that kallsyms_resolve has sorted. NULL if it is not there. */
struct kallsyms_symbol *kallsyms_find(struct kallsyms_symbol *symbols, size_t count,
				      uint64_t address);
