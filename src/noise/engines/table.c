/* The table of engines. */

#include "noise/engines/table.h"

#include <assert.h>

extern const struct noise_engine probe_engine, osnoise_engine, passive_engine;

const struct noise_engine *const noise_engines[] = {
	&probe_engine,
	&osnoise_engine,
	&passive_engine,
};
const size_t noise_engine_count = ARRAY_SIZE(noise_engines);

const struct noise_engine *noise_engine_named(const char *name)
{
	FOR_EACH(engine, noise_engines, noise_engine_count)
		if (str_equal((*engine)->name, name))
			return *engine;
	return NULL;
}

const struct noise_engine *noise_engine_with(enum noise_trait trait)
{
	FOR_EACH(engine, noise_engines, noise_engine_count)
		if (noise_engine_has(*engine, trait))
			return *engine;
	assert(!"no engine has that trait");
	return NULL;
}
