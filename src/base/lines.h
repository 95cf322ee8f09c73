/* Writes text so that no reader gets half a line, in which a number could read as another. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/*
 * Writes one or more of the first lines, and returns their size in bytes, or a negated errno. A
 * regular file gets all the lines, and a line that a full disk cuts short is removed again. Any
 * other file gets as many as a pipe accepts atomically, so no other writer can split them.
 */
ssize_t lines_write_some(int fd, bool is_file, const char *lines, size_t length);
