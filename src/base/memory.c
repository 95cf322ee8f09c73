/* Allocates for the growing containers, and keeps a failure until it is reported. */
#include "base/memory.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

static atomic_int unreported_error;

void memory_note_error(void)
{
	unreported_error = -ENOMEM;
}

void *memory_resize(void *old, size_t count, size_t size)
{
	void *resized = reallocarray(old, count, size);

	if (!resized)
		memory_note_error();
	return resized;
}

int memory_take_error(void)
{
	return atomic_exchange(&unreported_error, 0);
}
