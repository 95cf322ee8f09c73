/* Copies, compares and frees the frames of a stack. */

#include "trace/stacks/frames.h"

#include <errno.h>
#include <string.h>

int frames_add(struct frames *frames, const char *name)
{
	char *copy = strdup(name);
	struct frames_entry *entry = copy ? ARRAY_PUSH(frames->entries, frames->count) : NULL;

	if (!entry) {
		free(copy);
		return -ENOMEM;
	}
	entry->name = copy;
	return 0;
}

int frames_duplicate(struct frames *copy, const struct frames *frames)
{
	*copy = (struct frames){ .kernel_count = frames->kernel_count };
	FOR_EACH(entry, frames->entries, frames->count)
		if (frames_add(copy, entry->name) < 0) {
			frames_free(copy);
			return -ENOMEM;
		}
	return 0;
}

bool frames_equal(const struct frames *a, const struct frames *b)
{
	if (a->count != b->count || a->kernel_count != b->kernel_count)
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (!str_equal(a->entries[i].name, b->entries[i].name))
			return false;
	return true;
}

void frames_free(struct frames *frames)
{
	FOR_EACH(entry, frames->entries, frames->count)
		free(entry->name);
	free(frames->entries);
	*frames = (struct frames){ 0 };
}
