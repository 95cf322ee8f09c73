/*
 * The engines. Adding one takes a folder here, a row in table.c, and a row in noise_method_of
 * (result/noise.c), which tells the readers of a result file what its numbers mean.
 */
#pragma once

#include "noise/stream/engine.h"

extern const struct noise_engine *const noise_engines[];
extern const size_t noise_engine_count;

/* NULL if no engine has that name. */
const struct noise_engine *noise_engine_named(const char *name);
/* The first engine that has all of the traits, which are of enum noise_trait. There must be one. */
const struct noise_engine *noise_engine_with(unsigned traits);
