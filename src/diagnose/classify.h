/* Sorts the causes of a run into candidates, by the rule that has a remedy for them. */
#pragma once

#include "diagnose/candidate.h"
#include "diagnose/context.h"

/*
 * Adds what took time from `cpus` in the context's run. A cause of a kind that no rule knows is
 * passed over. Returns 0 or -ENOMEM.
 */
int classify_noise(struct candidate_list *list, const struct diagnose_context *context,
		   const struct cpuset *cpus);
