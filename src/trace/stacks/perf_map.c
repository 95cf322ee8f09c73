/* Parses a perf map, and finds the latest function at an address. */
#include "trace/stacks/perf_map.h"

#include <ctype.h>
#include <string.h>

#define BYTE_LIMIT (16U << 20)
#define UNSORTED_LIMIT 1024
#define FUNCTION_LIMIT (4U << 20)
#define NAME_LIMIT 256
/* How many of the functions before an address are looked at. */
#define OVERLAP_LIMIT 16384

/* Reads a hexadecimal number, perhaps with "0x", and the blank after it. */
static bool scan_hex(const char **cursor, const char *end, uint64_t *out)
{
	const char *at = *cursor;
	int digits = 0;

	if (end - at > 2 && at[0] == '0' && at[1] == 'x')
		at += 2;
	for (*out = 0; at < end && isxdigit((unsigned char)*at) && digits < 16; at++, digits++)
		*out = *out << 4 | (*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
	if (!digits || at == end || *at != ' ')
		return false;
	*cursor = at + 1;
	return true;
}

static void sort(struct perf_map *map)
{
	symbols_sort(&map->symbols);
	map->sorted_count = map->symbols.count;
}

static int compare_ages(const void *a, const void *b)
{
	return COMPARE(((const struct symbols_entry *)a)->name,
		       ((const struct symbols_entry *)b)->name);
}

static void drop_older_half(struct perf_map *map)
{
	struct symbols old = map->symbols;

	map->symbols = (struct symbols){ 0 };
	map->sorted_count = 0;
	ARRAY_SORT(old.entries, old.count, compare_ages);
	FOR_EACH(entry, old.entries + old.count / 2, old.count - old.count / 2) {
		const char *name = symbols_name(&old, entry);

		symbols_add(&map->symbols, entry->start, entry->size, name, strlen(name));
	}
	symbols_free(&old);
}

static void add_line(struct perf_map *map, const char *at, const char *end)
{
	uint64_t start, size;

	if (!scan_hex(&at, end, &start) || !scan_hex(&at, end, &size) || !size ||
	    size > FUNCTION_LIMIT || at == end || !*at)
		return;
	if (symbols_bytes(&map->symbols) > BYTE_LIMIT)
		drop_older_half(map);
	map->largest = MAX(map->largest, size);
	/* Without this line, an older one would name its code. */
	if (!symbols_add(&map->symbols, start, size, at, strnlen(at, MIN(end - at, NAME_LIMIT))))
		perf_map_free(map);
}

size_t perf_map_add(struct perf_map *map, const char *text, size_t length)
{
	size_t used = 0;

	for (const char *end; used < length && (end = memchr(text + used, '\n', length - used));
	     used = end + 1 - text)
		add_line(map, text + used, end);
	if (map->symbols.count - map->sorted_count > UNSORTED_LIMIT)
		sort(map);
	return used;
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
	const struct symbols_entry *entries = map->symbols.entries, *latest = NULL;

	for (size_t i = map->symbols.count; i-- > map->sorted_count;)
		if (symbols_entry_holds(&entries[i], address))
			return symbols_name(&map->symbols, &entries[i]);

	size_t count = symbols_count_up_to(&map->symbols, map->sorted_count, address);
	for (size_t i = count; i-- > count - MIN(count, OVERLAP_LIMIT);) {
		if (address - entries[i].start >= map->largest)
			break;
		/* Names are stored in the order of the file. */
		if (symbols_entry_holds(&entries[i], address) &&
		    (!latest || entries[i].name > latest->name))
			latest = &entries[i];
	}
	return latest ? symbols_name(&map->symbols, latest) : NULL;
}

void perf_map_free(struct perf_map *map)
{
	symbols_free(&map->symbols);
	*map = (struct perf_map){ 0 };
}
