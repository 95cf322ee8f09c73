/* What a source of events gives to trace/stacks/table.h. */
#pragma once

#include "host/tasks.h"

#define STACK_TABLE_KERNEL_DEPTH 48
#define STACK_TABLE_USER_BYTES 8192
#define STACK_TABLE_REGISTERS 33

/* DWARF's numbers of the registers that unwinding starts from. */
#if defined(__aarch64__)
enum {
	STACK_REGISTER_FP = 29,
	STACK_REGISTER_SP = 31,
	STACK_REGISTER_PC = 32
};
#else
enum {
	STACK_REGISTER_FP = 6,
	STACK_REGISTER_SP = 7,
	STACK_REGISTER_PC = 16
};
#endif

/* A stack as the kernel has captured it. The table copies what it needs. */
struct stack_table_sample {
	uint64_t time_ns;    /* on NOISE_CLOCK */
	struct task_ids ids; /* of the thread whose stack it is */
	pid_t host_pid;	     /* its process, on the host; 0 if it is not known */
	/*
	 * Return addresses, innermost first. The table strips the frames of tracing itself. If
	 * `is_of_interrupted` is set, it also strips those of the interrupt that took the sample.
	 * Otherwise it ends a stack at an interrupt's entry, as the thread below is innocent.
	 */
	const uint64_t *kernel;
	size_t kernel_count;
	bool is_of_interrupted;

	bool has_user_part;
	/* In DWARF's numbering. On arm64 the program counter is number 32, and on x86-64 16. */
	uint64_t registers[STACK_TABLE_REGISTERS];
	const void *user_stack; /* memory from the stack pointer upwards */
	size_t user_stack_size;
};
