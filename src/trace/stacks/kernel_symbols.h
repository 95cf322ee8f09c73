/* The kernel's functions, from /proc/kallsyms. It is read when the first address is looked up. */
#pragma once

#include "trace/stacks/symbols.h"

/* Start from `{ .root = ROOT }`. */
struct kernel_symbols {
	const char *root;
	struct symbols symbols; /* empty if the kernel hides the addresses */
	uint64_t core_start, core_end;
	struct buf modules; /* their names and addresses when the symbols were read */
	uint64_t checked_ns;
};

/* Reads the symbols if they are missing or out of date. False if there are none to be had. */
bool kernel_symbols_prepare(struct kernel_symbols *kernel, const uint64_t *addresses, size_t count);
/* NULL for an address in no function. The name lasts until the next kernel_symbols_prepare. */
const char *kernel_symbols_find(const struct kernel_symbols *kernel, uint64_t address);
void kernel_symbols_free(struct kernel_symbols *kernel);
