/* Looks up addresses in /proc/kallsyms. */
#include "host/kallsyms.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/kfile.h"

static int compare_address(const void *a, const void *b)
{
	return COMPARE(((const struct kallsyms_symbol *)a)->address,
		       ((const struct kallsyms_symbol *)b)->address);
}

struct kallsyms_symbol *kallsyms_find(struct kallsyms_symbol *symbols, size_t count,
				      uint64_t address)
{
	struct kallsyms_symbol key = { .address = address };

	return count ? bsearch(&key, symbols, count, sizeof(key), compare_address) : NULL;
}

size_t kallsyms_resolve(const char *root, struct kallsyms_symbol *symbols, size_t count)
{
	AUTO_CLOSE int fd = count ? kfile_open(root, O_RDONLY, "/proc/kallsyms") : -1;
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	size_t named = 0;
	char line[1024];

	ARRAY_SORT(symbols, count, compare_address);
	if (!file)
		return 0;
	(void)MOVE_FD(fd);
	/* Lines are "ADDRESS TYPE NAME", perhaps with a tab and a module. */
	while (named < count && fgets(line, sizeof(line), file)) {
		char *rest;
		struct kallsyms_symbol *symbol =
			kallsyms_find(symbols, count, strtoull(line, &rest, 16));

		if (!symbol || symbol->name[0] || strlen(rest) < 4)
			continue;
		rest += 3;
		/* Section markers share an address with the first function in the section. */
		if (str_after(rest, "__") && strstr(rest, "_text_"))
			continue;
		STR_FORMAT(symbol->name, "%.*s", (int)strcspn(rest, "\t\n"), rest);
		named++;
	}
	fclose(file);
	return named;
}
