/* Weighs and orders a cause's stacks, once the run has ended. */
#pragma once

#include "result/cause.h"

/*
 * A run that is shorter than a tick is sampled only by chance, and otherwise has just the stack in
 * which it went to sleep. This gives the time of such runs to the samples that hit runs like them.
 */
void cause_stacks_share_sleeps(struct cause *cause);
/* Sorts the stacks as struct cause describes. */
void cause_stacks_sort(struct cause *cause);
