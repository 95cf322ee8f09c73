/*
 * Warns where two series would share one slot in cc-metric-store, which reads only some tags. It
 * looks at a run's first messages alone, and then costs nothing.
 */
#pragma once

#include "agent/metric/message.h"

struct overwrites;

/* NULL if memory ran out. */
struct overwrites *overwrites_new(const char *sink);
/* From any thread. */
void overwrites_check(struct overwrites *overwrites, const struct message *message);
void overwrites_free(struct overwrites *overwrites);
