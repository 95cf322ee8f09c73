/* Functions by address, as a file or a JIT lists them. Start from `{ 0 }`. */
#pragma once

#include "base/buf.h"

struct symbols_entry {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* where it starts in `names` */
};

struct symbols {
	struct symbols_entry *entries;
	size_t count;
	struct buf names;
};

/* Copies the first `length` bytes of the name. Returns false if memory ran out. */
bool symbols_add(struct symbols *symbols, uint64_t start, uint32_t size, const char *name,
		 size_t length);
/* Orders the entries by address, and those of one address as they were added. */
void symbols_sort(struct symbols *symbols);
/* How many of the first `count` entries, which are sorted, start at or before an address. */
size_t symbols_count_up_to(const struct symbols *symbols, size_t count, uint64_t address);
/* The function that holds an address, or NULL. The nearest one before it does not count. */
const char *symbols_find(const struct symbols *symbols, uint64_t address);

static inline const char *symbols_name(const struct symbols *symbols,
				       const struct symbols_entry *entry)
{
	return symbols->names.data + entry->name;
}

static inline bool symbols_entry_holds(const struct symbols_entry *entry, uint64_t address)
{
	return address >= entry->start && address - entry->start < entry->size;
}

size_t symbols_bytes(const struct symbols *symbols);
/* Leaves the list empty. */
void symbols_free(struct symbols *symbols);
