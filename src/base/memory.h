/*
 * The allocator of struct buf, ARRAY_PUSH and kfile_glob, with a last line of defence.
 *
 * A function that runs out of memory returns -ENOMEM. But many readers of /sys and /proc take any
 * failure for a missing file, and a text that is built for a message may come out short. So that
 * such a result never passes for a complete one, this module keeps its first failure until the
 * program asks for it: a command when it ends, and the agent in its main loop.
 */
#pragma once

#include <stddef.h>

/* Works like reallocarray, and keeps a failure for memory_take_error. */
void *memory_resize(void *old, size_t count, size_t size);
/* Keeps the failure of an allocation that a library has made for us. */
void memory_note_error(void);
/* Returns -ENOMEM if an allocation has failed on any thread since the last call, and else 0. */
int memory_take_error(void);
