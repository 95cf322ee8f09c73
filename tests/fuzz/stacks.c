/*
 * Nothing that a watched process can choose makes naming its stack fail: its ELF files, their
 * symbols, its perf map, or the names of its mappings. Each parser gets the whole input.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "trace/stacks/address_space.h"
#include "trace/stacks/binary.h"
#include "trace/stacks/demangle.h"
#include "trace/stacks/perf_map.h"

#define NAME_LIMIT (4U << 20)
#define ADDRESSES 16

static void check_name(const char *symbol)
{
	AUTO_BUF struct buf name = { 0 };

	demangle(symbol, &name);
	REQUIRE(name.length < NAME_LIMIT + strlen(symbol) && !name.length == !*symbol);
}

/* The input also serves as the stack. */
static void unwind_at(const struct binary *binary, uint64_t address, const uint8_t *data,
		      size_t size)
{
	struct stack_table_sample sample = { .user_stack = data, .user_stack_size = size };
	struct unwind_state state;

	sample.registers[STACK_REGISTER_FP] = 64;
	unwind_start(&state, &sample);
	if (binary->cfi)
		cfi_step(binary->cfi, address, &state);
	unwind_by_frame_pointer(&state);
	eh_frame_function_start(&binary->index, address);
}

static void check_binary(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("input", 0);
	struct binary binary = { 0 };
	uint64_t address;

	REQUIRE(write(fd, data, size) == (ssize_t)size);
	binary_read(fd, "/input", NULL, 0, &binary);
	binary_address(&binary, size / 2, &address);
	FOR_EACH(entry, binary.symbols.entries, MIN(binary.symbols.count, ADDRESSES)) {
		const char *name = symbols_name(&binary.symbols, entry);

		REQUIRE(symbols_find(&binary.symbols, entry->start) == name);
		check_name(name);
		unwind_at(&binary, entry->start + entry->size - 1, data, size);
	}
	binary_free(&binary);
}

static void check_perf_map(const char *text, size_t size)
{
	struct perf_map map = { 0 };
	size_t used = perf_map_add(&map, text, size / 2);

	used += perf_map_add(&map, text + used, size - used);
	REQUIRE(used <= size && !memchr(text + used, '\n', size - used));
	FOR_EACH(entry, map.symbols.entries, MIN(map.symbols.count, ADDRESSES))
		REQUIRE(perf_map_find(&map, entry->start));
	perf_map_free(&map);
}

static void check_listing(char *text)
{
	struct mapping *mappings;
	size_t count;
	uint64_t end = 0;

	mappings_parse(text, true, 0, &mappings, &count);
	FOR_EACH(mapping, mappings, count) {
		REQUIRE(mapping->start >= end && mapping->end > mapping->start);
		REQUIRE(mapping->kind == MAPPING_FILE ? mapping->path[0] == '/' : !mapping->path);
		end = mapping->end;
	}
	mappings_free(mappings, count);
}

static void check_records(const char *bytes, size_t size)
{
	struct address_spaces spaces = { 0 };
	const struct perf_event_header *header;

	for (size_t at = 0; size - at >= sizeof(*header); at += header->size) {
		struct side_band_record record;

		header = (const void *)(bytes + at);
		if (!header->size || header->size % 8 || header->size > size - at)
			break;
		if (side_band_parse(header, &record) <= 0)
			continue;
		address_spaces_apply(&spaces, &record);
		free(record.mapping.path);

		struct address_space *space =
			address_spaces_at(&spaces, record.pid, record.time_ns);
		if (space) {
			address_spaces_find(&spaces, space, record.time_ns, record.mapping.start);
			address_spaces_unlisted(&spaces, space);
		}
	}
	address_spaces_free(&spaces);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = fuzz_text(data, size);

	if (str_after(text, ELFMAG))
		check_binary(data, size);
	check_name(text);
	check_perf_map(text, size);
	check_records(text, size);
	check_listing(text);
	return 0;
}
