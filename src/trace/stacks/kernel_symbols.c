/* Reads /proc/kallsyms, and reads it again when modules have come or gone. */
#include "trace/stacks/kernel_symbols.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/duration.h"
#include "base/kfile.h"

#define MODULE_CHECK_NS NS_PER_S
/* kallsyms has no sizes, so a function ends at the next symbol, or after so many bytes. */
#define FUNCTION_LIMIT (64U << 10)
#define PAGE_BYTES 4096

/* Lines are "NAME SIZE USERS ...  ADDRESS", and the users change all the time. */
static void read_modules(const char *root, struct buf *out)
{
	AUTO_BUF struct buf text = { 0 };

	kfile_read(root, &text, "/proc/modules");
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
		buf_printf(out, "%.*s%s\n", (int)strcspn(line, " "), line,
			   strstr(line, " 0x") ?: "");
}

/* Section markers share an address with the first function in the section. */
static bool is_marker(const char *name)
{
	return name[0] == '_' && (strstr(name, "_text_start") || strstr(name, "_text_end") ||
				  str_equal(name, "_text") || str_equal(name, "_stext"));
}

/* What the compiler puts before a function or into it, which is never a frame of its own. */
static bool is_padding(const char *name)
{
	return str_after(name, "__pfx_") || str_after(name, "__cfi_") || name[0] == '$' ||
	       str_after(name, ".L");
}

/* Lines are "ADDRESS TYPE NAME", perhaps with a tab and a module. */
static bool add_line(struct kernel_symbols *kernel, char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);

	if (!address || strlen(rest) < 4)
		return true;

	bool is_code = strchr("tTwW", rest[1]);
	char *name = rest + 3;
	size_t length = strcspn(name, "\t\n");
	bool is_in_module = name[length] == '\t';
	/* Programs and trampolines come and go, so their names would soon be wrong. */
	bool is_passing = strstr(name + length, "[bpf]") || strstr(name + length, "[__builtin__");

	name[length] = '\0';
	if (str_equal(name, "_stext"))
		kernel->core_start = address;
	if (str_equal(name, "_etext"))
		kernel->core_end = address;
	if (is_marker(name) || is_padding(name) || (!is_code && !is_in_module))
		return true;
	/* An entry without a size only ends the function before it. */
	if (!is_code || is_passing || address == kernel->core_end)
		return symbols_add(&kernel->symbols, address, 0, "", 0);
	return symbols_add(&kernel->symbols, address, FUNCTION_LIMIT, name, length);
}

/*
 * What follows a module's last function may be a BPF program that was loaded later. A module's code
 * ends with its page, though, so a function that no other follows closely ends there too.
 */
static void end_last_functions(struct symbols *symbols)
{
	for (size_t i = 0; i < symbols->count; i++) {
		struct symbols_entry *entry = &symbols->entries[i];

		if (entry->size &&
		    (i + 1 == symbols->count || entry[1].start - entry->start > FUNCTION_LIMIT))
			entry->size = PAGE_BYTES - entry->start % PAGE_BYTES;
	}
}

static void read_symbols(struct kernel_symbols *kernel)
{
	AUTO_CLOSE int fd = kfile_open(kernel->root, O_RDONLY, "/proc/kallsyms");
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	bool is_whole = true;
	char line[1024];

	symbols_free(&kernel->symbols);
	if (!file)
		return;
	(void)MOVE_FD(fd);
	while (is_whole && fgets(line, sizeof(line), file))
		is_whole = add_line(kernel, line);
	/* With a symbol missing, its addresses would get the name before it. */
	if (!is_whole || ferror(file))
		symbols_free(&kernel->symbols);
	fclose(file);
	symbols_sort(&kernel->symbols);
	end_last_functions(&kernel->symbols);
}

static bool is_all_in_core(const struct kernel_symbols *kernel, const uint64_t *addresses,
			   size_t count)
{
	FOR_EACH(address, addresses, count)
		if (*address < kernel->core_start || *address >= kernel->core_end)
			return false;
	return true;
}

bool kernel_symbols_prepare(struct kernel_symbols *kernel, const uint64_t *addresses, size_t count)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	bool is_first = !kernel->checked_ns;

	if (is_first || (kernel->symbols.count && now_ns - kernel->checked_ns > MODULE_CHECK_NS &&
			 !is_all_in_core(kernel, addresses, count))) {
		AUTO_BUF struct buf modules = { 0 };

		kernel->checked_ns = now_ns;
		read_modules(kernel->root, &modules);
		if (is_first || !str_equal(buf_str(&modules), buf_str(&kernel->modules))) {
			buf_clear(&kernel->modules);
			buf_puts(&kernel->modules, buf_str(&modules));
			read_symbols(kernel);
		}
	}
	return kernel->symbols.count;
}

const char *kernel_symbols_find(const struct kernel_symbols *kernel, uint64_t address)
{
	return symbols_find(&kernel->symbols, address);
}

void kernel_symbols_free(struct kernel_symbols *kernel)
{
	symbols_free(&kernel->symbols);
	buf_free(&kernel->modules);
}
