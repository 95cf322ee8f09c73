/* A sorted list of functions. */
#include "trace/stacks/symbols.h"

bool symbols_add(struct symbols *symbols, uint64_t start, uint32_t size, const char *name,
		 size_t length)
{
	uint32_t at = (uint32_t)symbols->names.length;

	buf_add(&symbols->names, name, length);
	buf_add(&symbols->names, "", 1);
	if (symbols->names.failed)
		return false;

	struct symbols_entry *entry = ARRAY_PUSH(symbols->entries, symbols->count);
	if (entry)
		*entry = (struct symbols_entry){ start, size, at };
	return entry;
}

static int compare_entries(const void *left, const void *right)
{
	const struct symbols_entry *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->name, b->name);
}

void symbols_sort(struct symbols *symbols)
{
	ARRAY_SORT(symbols->entries, symbols->count, compare_entries);
}

size_t symbols_count_up_to(const struct symbols *symbols, size_t count, uint64_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symbols->entries[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const char *symbols_find(const struct symbols *symbols, uint64_t address)
{
	size_t count = symbols_count_up_to(symbols, symbols->count, address);

	if (!count || !symbols_entry_holds(&symbols->entries[count - 1], address))
		return NULL;
	return symbols_name(symbols, &symbols->entries[count - 1]);
}

size_t symbols_bytes(const struct symbols *symbols)
{
	return symbols->count * sizeof(*symbols->entries) + symbols->names.length;
}

void symbols_free(struct symbols *symbols)
{
	free(symbols->entries);
	buf_free(&symbols->names);
	*symbols = (struct symbols){ 0 };
}
