/* From what an engine has measured to a whole result. */
#pragma once

#include "diagnose/result.h"
#include "noise/engine.h"

struct conclusion {
	const struct noise_setup *setup;
	const struct noise_engine *engine;
	const struct cpuset *probed;
	bool is_survey;
	bool was_stopped; /* by the observer, which has then seen what it wanted */
};

/* Marks the CPUs that were not really seen, names functions, and draws the findings. */
int conclude(struct result *result, const struct conclusion *run);
