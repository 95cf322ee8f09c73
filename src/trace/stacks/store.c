/* Keeps named stacks in two hash tables and a list by age. */
#include "trace/stacks/store.h"

#include <assert.h>
#include <errno.h>
#include <utlist.h>

#include "base/hash.h"

#define BYTE_LIMIT (8U << 20)

struct stored_stack {
	UT_hash_handle hh, names_hh;
	struct stored_stack *prev, *next;
	uint32_t id;
	size_t size; /* of the key */
	char key[];  /* a byte with the number of kernel frames, and then the names */
};

struct stored_alias {
	UT_hash_handle hh;
	uint32_t id, target;
};

static void forget(struct stack_store *store, struct stored_stack *stack)
{
	assert(store->by_id && store->by_names);
	HASH_DELETE(hh, store->by_id, stack);
	HASH_DELETE(names_hh, store->by_names, stack);
	DL_DELETE(store->by_age, stack);
	store->bytes -= sizeof(*stack) + stack->size;
	free(stack);
}

static void forget_alias(struct stack_store *store, struct stored_alias *alias)
{
	HASH_DEL(store->aliases, alias);
	free(alias);
}

static void mark_used(struct stack_store *store, struct stored_stack *stack)
{
	DL_DELETE(store->by_age, stack);
	DL_APPEND(store->by_age, stack);
}

static bool insert(struct stack_store *store, struct stored_stack *stack)
{
	HASH_ADD(hh, store->by_id, id, sizeof(stack->id), stack);
	if (!HASH_WAS_ADDED(stack))
		return false;
	HASH_ADD(names_hh, store->by_names, key, stack->size, stack);
	if (!stack->names_hh.tbl) {
		HASH_DELETE(hh, store->by_id, stack);
		return false;
	}
	DL_APPEND(store->by_age, stack);
	store->bytes += sizeof(*stack) + stack->size;
	return true;
}

uint32_t stack_store_add(struct stack_store *store, uint32_t id, const struct buf *names,
			 size_t kernel_count)
{
	AUTO_FREE struct stored_stack *stack = calloc(1, sizeof(*stack) + 1 + names->length);
	struct stored_stack *equal;

	if (!stack)
		return 0;
	stack->id = id;
	stack->size = 1 + names->length;
	stack->key[0] = (char)kernel_count;
	memcpy(stack->key + 1, buf_str(names), names->length);

	HASH_FIND(names_hh, store->by_names, stack->key, stack->size, equal);
	if (equal) {
		mark_used(store, equal);
		return equal->id;
	}
	while (store->by_age &&
	       (HASH_COUNT(store->by_id) >= STACK_STORE_LIMIT || store->bytes > BYTE_LIMIT))
		forget(store, store->by_age);
	if (!insert(store, stack))
		return 0;
	(void)MOVE(stack);
	return id;
}

void stack_store_alias(struct stack_store *store, uint32_t id, uint32_t target)
{
	struct stored_alias *alias = target ? calloc(1, sizeof(*alias)) : NULL;

	if (!alias)
		return;
	if (HASH_COUNT(store->aliases) >= STACK_STORE_LIMIT)
		forget_alias(store, store->aliases);
	alias->id = id;
	alias->target = target;
	HASH_ADD(hh, store->aliases, id, sizeof(id), alias);
	if (!HASH_WAS_ADDED(alias))
		free(alias);
}

static struct stored_stack *find(struct stack_store *store, uint32_t id)
{
	struct stored_alias *alias;
	struct stored_stack *stack;

	HASH_FIND(hh, store->aliases, &id, sizeof(id), alias);
	if (alias)
		id = alias->target;
	HASH_FIND(hh, store->by_id, &id, sizeof(id), stack);
	if (stack)
		mark_used(store, stack);
	return stack;
}

uint32_t stack_store_keep(struct stack_store *store, uint32_t id)
{
	const struct stored_stack *stack = find(store, id);

	return stack ? stack->id : 0;
}

int stack_store_frames(struct stack_store *store, uint32_t id, struct frames *out)
{
	const struct stored_stack *stack = find(store, id);

	*out = (struct frames){ 0 };
	if (!stack)
		return 0;
	out->kernel_count = (unsigned char)stack->key[0];
	for (size_t at = 1; at < stack->size; at += strlen(stack->key + at) + 1)
		if (frames_add(out, stack->key + at) < 0) {
			frames_free(out);
			return -ENOMEM;
		}
	return 0;
}

void stack_store_free(struct stack_store *store)
{
	while (store->by_age)
		forget(store, store->by_age);
	while (store->aliases)
		forget_alias(store, store->aliases);
}
