/* The parts of a thread's finding that are about its owner. */
#pragma once

#include "diagnose/draft.h"
#include "diagnose/owner_plan.h"

/* Writes the finding for all threads of one owner; see diagnose/owner_merge.h. */
void owners_write_finding(struct draft *draft);
/* Writes the whole remedy and returns true, or writes nothing if the thread needs its own. */
bool owners_advise(struct draft *draft, const struct owner_plan *plan);
/* Follows a remedy for the thread itself, and says how to make that last. */
void owners_advise_lasting(struct draft *draft, const struct owner_plan *plan);
/* For threads that have exited. Returns false, with nothing written, if the owner is no help. */
bool owners_advise_after_exit(struct draft *draft, const struct owner_plan *plan);
