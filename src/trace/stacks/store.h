/*
 * The named stacks, by id. Equal stacks share their frames. The store is bounded, and forgets what
 * was least recently used. The caller does the locking. Start from `{ 0 }`.
 */
#pragma once

#include "base/buf.h"
#include "trace/stacks/frames.h"

#define STACK_STORE_LIMIT 16384

struct stack_store {
	struct stored_stack *by_id, *by_names, *by_age;
	struct stored_alias *aliases; /* oldest first */
	size_t bytes;
};

/*
 * `names` holds the frames, innermost first and each with its NUL. Returns the id of an equal stack
 * if there is one, and else stores the stack under `id` and returns that. 0 if memory ran out.
 */
uint32_t stack_store_add(struct stack_store *store, uint32_t id, const struct buf *names,
			 size_t kernel_count);
/* Makes `id` another name for the stored stack `target`, which may be 0 for no frames. */
void stack_store_alias(struct stack_store *store, uint32_t id, uint32_t target);
/* Marks a stack as used, and returns the id under which it is stored, or 0. */
uint32_t stack_store_keep(struct stack_store *store, uint32_t id);
/* As stack_table_frames. */
int stack_store_frames(struct stack_store *store, uint32_t id, struct frames *out);
void stack_store_free(struct stack_store *store);
