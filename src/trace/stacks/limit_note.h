/* The reasons why frames are missing or have no names. */
#pragma once

#include "base/util.h"

enum stack_limit {
	STACK_LIMIT_KALLSYMS = 1 << 0,
	STACK_LIMIT_LIBDW = 1 << 1,
	STACK_LIMIT_PTRACE = 1 << 2,
	STACK_LIMIT_NAMESPACE = 1 << 3,
	STACK_LIMIT_SLOW_FILE = 1 << 4,
	STACK_LIMIT_REPLACED = 1 << 5,
	STACK_LIMIT_NOT_FOLLOWED = 1 << 6,
	STACK_LIMIT_UNSETTLED = 1 << 7,
};

/* Words a set of them, with their remedies. What does not fit is left out whole. */
void stack_limits_describe(unsigned limits, char *text, size_t size);
