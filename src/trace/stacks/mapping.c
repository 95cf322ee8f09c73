/* Parses the kernel's lists and names of mappings. */
#include "trace/stacks/mapping.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#define LISTING_BYTE_LIMIT (1U << 20)
#define STACK_GROWTH (8U << 20)
#define DELETED " (deleted)"

bool mapping_set_name(struct mapping *mapping, const char *name)
{
	size_t length = strlen(name);

	if (name[0] != '/' || !mapping->inode) {
		/* A vDSO below 4 GB is the one for 32-bit programs. */
		bool is_vdso = str_equal(name, "[vdso]") && mapping->start > UINT32_MAX;

		mapping->kind = is_vdso ? MAPPING_VDSO : MAPPING_ANONYMOUS;
		return true;
	}
	if (length > strlen(DELETED) && str_equal(name + length - strlen(DELETED), DELETED))
		length -= strlen(DELETED);
	mapping->kind = MAPPING_FILE;
	mapping->path = strndup(name, length);
	return mapping->path;
}

/* Lines are "START-END rwxp OFFSET MAJOR:MINOR INODE NAME". */
static bool parse_line(const char *line, bool keeps_data, struct mapping *out)
{
	unsigned major, minor;
	char modes[5];
	int name_at = 0;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &out->start, &out->end, modes, &out->offset, &major, &minor, &out->inode,
		   &name_at) < 7 ||
	    !name_at || strlen(modes) != 4)
		return false;
	out->device = makedev(major, minor);
	if (modes[2] == 'x')
		return mapping_set_name(out, line + name_at);
	if (str_equal(line + name_at, "[stack]"))
		out->start -= MIN(out->start, STACK_GROWTH);
	out->kind = MAPPING_DATA;
	return keeps_data && modes[1] == 'w';
}

void mappings_parse(char *text, bool keeps_data, int64_t seen_ns, struct mapping **out,
		    size_t *count)
{
	size_t bytes = 0;
	uint64_t end = 0;

	*out = NULL;
	*count = 0;
	for (char *line; bytes < LISTING_BYTE_LIMIT && (line = strsep(&text, "\n"));) {
		struct mapping parsed = { .seen_ns = seen_ns };

		if (!parse_line(line, keeps_data, &parsed))
			continue;
		if (parsed.kind == MAPPING_DATA)
			parsed.start = MAX(parsed.start, end);

		/* The kernel lists a range twice if it changes between two of our reads. */
		bool is_in_order = parsed.start >= end && parsed.end > parsed.start;
		struct mapping *mapping = is_in_order ? ARRAY_PUSH(*out, *count) : NULL;
		if (!mapping) {
			free(parsed.path);
			continue;
		}
		*mapping = parsed;
		end = parsed.end;
		bytes += mappings_bytes(mapping, 1);
	}
}

size_t mappings_bytes(const struct mapping *mappings, size_t count)
{
	size_t bytes = count * sizeof(*mappings);

	FOR_EACH(mapping, mappings, count)
		bytes += mapping->path ? strlen(mapping->path) + 1 : 0;
	return bytes;
}

void mappings_free(struct mapping *mappings, size_t count)
{
	FOR_EACH(mapping, mappings, count)
		free(mapping->path);
	free(mappings);
}
