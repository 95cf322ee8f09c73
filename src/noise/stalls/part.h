/* A stretch of one thread's time that has one reason. It is a struct stall_link while measuring. */
#pragma once

#include "result/stall.h"

struct stall_part {
	enum stall_reason reason;
	const char *name; /* a constant, or NULL */
	uint64_t duration_ns;
	uint64_t address;
	bool is_in_fault; /* `address` is a fault's, and not a lock's */
	uint32_t stack, other_stack;
	char device[32];
	struct stall_party other;
	bool is_inversion;
};

/* What a thread that the victim waited for was doing meanwhile, and so on. */
#define STALL_CHAIN_DEPTH 4

struct stall_chain {
	struct stall_part parts[STALL_CHAIN_DEPTH]; /* each is of the `other` of the one before */
	size_t count;
	pid_t first_tid;  /* the host tid of the thread that has the first part */
	uint64_t wait_ns; /* the length of the victim's wait that it explains */
};
