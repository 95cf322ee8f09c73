/* A call stack, as the names of its functions. */
#pragma once

#include "base/util.h"

struct frames_entry {
	/* A function, or "file+0xOFFSET" if it has no symbol. Any user can choose this text. */
	char *name;
};

/* Start from `{ 0 }`. */
struct frames {
	struct frames_entry *entries; /* innermost first */
	size_t count;
	/* So many of the innermost are the kernel's. In a file, it may be more than `count`. */
	uint64_t kernel_count;
};

/* Adds a frame that is further out than the others. Returns 0 or -ENOMEM. */
int frames_add(struct frames *frames, const char *name);
/* `copy` is overwritten. Returns 0, or -ENOMEM and an empty copy. */
int frames_duplicate(struct frames *copy, const struct frames *frames);
bool frames_equal(const struct frames *a, const struct frames *b);
/* Leaves the frames empty. */
void frames_free(struct frames *frames);
