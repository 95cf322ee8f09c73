/*
 * Turns the raw stacks that a source has captured into named frames, and gives each a small id
 * that events can carry. It keeps no copy of a stack's memory. It is bounded: when it is full, it
 * forgets the stacks that were least recently added or kept. An id is never given to another stack.
 *
 * Unwinding and naming read files, which may be slow or hang. A thread of the table does that work,
 * so no function here waits long for it. All of them may be called from any one thread at a time.
 */
#pragma once

#include "base/error.h"
#include "host/host.h"
#include "host/tasks.h"
#include "trace/stacks/frames.h"
#include "trace/stacks/sample.h"

struct stack_table;

/* The caller must already run on the housekeeping CPUs, which the table's thread inherits. */
int stack_table_open(const struct host *host, const struct task_view *tasks,
		     struct stack_table **out, struct error *err);
/* Does not wait for a thread that hangs. Accepts NULL. */
void stack_table_close(struct stack_table *table);

/* Call it at each poll, before the sources are drained. It follows the processes' mappings. */
void stack_table_poll(struct stack_table *table);
/* Call it when a CPU has come online. The next poll then follows the mappings there again. */
void stack_table_note_hotplug(struct stack_table *table);
/*
 * Returns the stack's id, or 0 if it was skipped. Samples with the same frames usually get the same
 * id, but a reader of the frames must still merge equal stacks.
 */
uint32_t stack_table_add(struct stack_table *table, const struct stack_table_sample *sample);
/*
 * Saves a stack from being forgotten, and returns the id to hold from now on. That is an earlier
 * stack's if the frames have proved equal, and 0 if the stack was forgotten or has no frames.
 */
uint32_t stack_table_keep(struct stack_table *table, uint32_t id);
/* True once each time that all ids which are held should be passed to stack_table_keep. */
bool stack_table_is_keep_due(struct stack_table *table);
/* A source reports the stacks that it did not take, for lack of budget or of room. */
void stack_table_count_skipped(struct stack_table *table, uint64_t count);
/* How many stacks the sources and the table have skipped. */
uint64_t stack_table_skipped(const struct stack_table *table);

/* Whether a stack still waits for its names. */
bool stack_table_is_pending(struct stack_table *table, uint32_t id);
/*
 * Waits until the stacks added so far have their names, but no longer than `limit_ns`. Until the
 * next call, those that are left count as skipped, and the limit note says so. Returns true if some
 * are left although the thread has been at work, so that it is slow and does not hang.
 */
bool stack_table_settle(struct stack_table *table, uint64_t limit_ns);
/* Copies a stack's frames to `out`, which is left empty if there are none. 0 or -ENOMEM. */
int stack_table_frames(struct stack_table *table, uint32_t id, struct frames *out);
/* Why user frames are missing or unnamed and how to get them, or "". */
const char *stack_table_limit_note(const struct stack_table *table);
