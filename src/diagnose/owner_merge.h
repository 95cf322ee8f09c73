/* Makes one finding of an owner's threads, where each of them would get the same remedy. */
#pragma once

#include "diagnose/candidate.h"
#include "diagnose/context.h"

/* The list is only shortened, so this cannot fail. */
void owner_merge_candidates(struct candidate_list *list, const struct diagnose_context *context);
