/* Turns one sample into the names of its frames. It may wait for files, so it needs a thread. */
#pragma once

#include "base/buf.h"
#include "host/host.h"
#include "trace/stacks/sample.h"

struct stack_namer;

/* NULL if memory ran out. The namer copies what it needs, as it may outlive its caller. */
struct stack_namer *stack_namer_new(const struct host *host, const struct task_view *tasks);
void stack_namer_free(struct stack_namer *namer);

/*
 * Appends the frames to `names`, innermost first and each with its NUL. Returns how many of them
 * are the kernel's.
 */
size_t stack_namer_name(struct stack_namer *namer, const struct stack_table_sample *sample,
			struct buf *names);
/* Which of enum stack_limit have been met so far. */
unsigned stack_namer_limits(const struct stack_namer *namer);

/* Whether stack_namer_follow has much to read. Any thread may ask. */
bool stack_namer_is_behind(struct stack_namer *namer);
/* See side_band_note_hotplug. Any thread may call it. */
void stack_namer_note_hotplug(struct stack_namer *namer);
/* Reads what has happened to processes. Returns how soon to do so again, or 0 if there is time. */
uint64_t stack_namer_follow(struct stack_namer *namer);
