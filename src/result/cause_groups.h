/*
 * Sums many similar threads as one cause. There are two kinds of group: the short-lived threads
 * that one parent has started under one name, and the live threads of a pool.
 */
#pragma once

#include "result/cause.h"

/* From this many on, exited threads are summed as a job that forks, and not listed one by one. */
#define CAUSE_SHORT_LIVED_GROUP 4

/* Replaces the causes of each group by their sum. Returns 0 or -ENOMEM. */
int cause_groups_sum(struct cause_table *table);
/* Whether the cause is a pool, and the thread is a member of it. */
bool cause_pool_has(const struct cause *cause, const struct cause_id *id);
void cause_pool_remove(struct cause *pool, const struct cause_id *id);
