/*
 * Turns the raw stacks that a source has captured into named frames, and gives each a small id
 * that events can carry. The table is bounded, and it keeps no copy of a stack's memory.
 *
 * Unwinding and naming read files, which may be slow or hang. A thread of the table does that work,
 * so no function here waits long for it. All of them may be called from any one thread at a time.
 */
#pragma once

#include "base/error.h"
#include "host/host.h"
#include "host/tasks.h"
#include "trace/stacks/frames.h"

#define STACK_TABLE_KERNEL_DEPTH 48
#define STACK_TABLE_USER_BYTES 8192
#define STACK_TABLE_REGISTERS 33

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

struct stack_table;

/* The caller must already run on the housekeeping CPUs, which the table's thread inherits. */
int stack_table_open(const struct host *host, const struct task_view *tasks,
		     struct stack_table **out, struct error *err);
/* Does not wait for a thread that hangs. Accepts NULL. */
void stack_table_close(struct stack_table *table);

/* Call it at each poll, before the sources are drained. It follows the processes' mappings. */
void stack_table_poll(struct stack_table *table);
/*
 * Returns the stack's id, or 0 if it was skipped. Samples with the same frames usually get the same
 * id, but a reader of the frames must still merge equal stacks.
 */
uint32_t stack_table_add(struct stack_table *table, const struct stack_table_sample *sample);
/* A source reports the stacks that it did not take, for lack of budget or of room. */
void stack_table_count_skipped(struct stack_table *table, uint64_t count);
/* How many stacks the sources and the table have skipped. */
uint64_t stack_table_skipped(const struct stack_table *table);

/* Waits until the stacks added so far have their names, but no longer than `limit_ns`. */
void stack_table_settle(struct stack_table *table, uint64_t limit_ns);
/* Copies a stack's frames to `out`, which is left empty if there are none. 0 or -ENOMEM. */
int stack_table_frames(struct stack_table *table, uint32_t id, struct frames *out);
/* Why user frames are missing or unnamed and how to get them, or "". */
const char *stack_table_limit_note(const struct stack_table *table);
