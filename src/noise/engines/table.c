/* The table of engines. */

#include "noise/engines/table.h"

#include <assert.h>

extern const struct noise_engine probe_engine, osnoise_engine, passive_engine, latency_engine,
	timerlat_engine;

const struct noise_engine *const noise_engines[] = {
	&probe_engine, &osnoise_engine, &passive_engine, &latency_engine, &timerlat_engine,
};
const size_t noise_engine_count = ARRAY_SIZE(noise_engines);

const struct noise_engine *noise_engine_named(const char *name)
{
	FOR_EACH(engine, noise_engines, noise_engine_count)
		if (str_equal((*engine)->name, name))
			return *engine;
	return NULL;
}

const struct noise_engine *noise_engine_with(unsigned traits)
{
	FOR_EACH(engine, noise_engines, noise_engine_count)
		if (((*engine)->traits & traits) == traits)
			return *engine;
	assert(!"no engine has these traits");
	return NULL;
}
