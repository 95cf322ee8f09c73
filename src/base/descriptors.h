/* Helps a process that holds thousands of descriptors, as for counters on every CPU. */
#pragma once

#include "base/util.h"

/* Raises our limit on open files so that `count` more fit, as far as we may. */
void descriptors_reserve(size_t count);
/* How many more files can be opened; it stops counting at `enough`. */
size_t descriptors_available(size_t enough);
/* The limit on open files. */
size_t descriptors_limit(void);
/*
 * Moves `fd` to a number of 1024 or more, if the limit allows, and returns the new descriptor. A
 * program that loads us as a plugin may use select(), which needs the low numbers.
 */
int descriptors_move_high(int fd);
/* Whether keeping `fd` open leaves room for sockets and other files. */
bool descriptors_can_spare(int fd);
