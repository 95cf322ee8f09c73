/* The programs that outlive SIGKILL, as on a dead mount. More copies of one would only pile up. */
#pragma once

#include <sys/types.h>

void stuck_remember(const char *const *words, pid_t pid);
/* Reaps those that have ended since. Returns the pid of a stuck copy of that command, or 0. */
pid_t stuck_find(const char *const *words);
