/*
 * Warns where two series would share one slot in cc-metric-store, which reads only some tags. It
 * checks only the first messages after a start, and then costs nothing.
 */
#pragma once

#include "agent/metric/message.h"

struct overwrites;

/* Returns NULL if memory ran out. */
struct overwrites *overwrites_new(const char *sink);
/* From any thread. */
void overwrites_check(struct overwrites *overwrites, const struct message *message);
void overwrites_free(struct overwrites *overwrites);
