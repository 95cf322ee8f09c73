/* The table of engines. */

#include "noise/engines/table.h"

#include <assert.h>

extern const struct noise_engine probe_engine, osnoise_engine, passive_engine;

static const struct noise_engine *const engines[] = {
	&probe_engine,
	&osnoise_engine,
	&passive_engine,
};

const struct noise_engine *noise_engine_named(const char *name)
{
	FOR_EACH(engine, engines, ARRAY_SIZE(engines))
		if (str_equal((*engine)->name, name))
			return *engine;
	return NULL;
}

const struct noise_engine *noise_engine_with(enum noise_trait trait)
{
	FOR_EACH(engine, engines, ARRAY_SIZE(engines))
		if (noise_engine_has(*engine, trait))
			return *engine;
	assert(!"no engine has that trait");
	return NULL;
}
