/* The engines. Adding one takes a folder here, and a row in table.c. */
#pragma once

#include "noise/stream/engine.h"

/* NULL if no engine has that name. */
const struct noise_engine *noise_engine_named(const char *name);
/* The first engine that has the trait. Each trait has one. */
const struct noise_engine *noise_engine_with(enum noise_trait trait);
