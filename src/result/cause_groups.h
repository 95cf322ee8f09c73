/*
 * Sums many similar threads as one cause. There are three kinds of group: the live threads of a
 * pool, all short-lived threads of one owner, and, where the owner says too little, the short-lived
 * threads that one parent has started under one name. No group has threads of two owners.
 */
#pragma once

#include "result/cause.h"

/* From this many on, exited threads are summed as a job that forks, and not listed one by one. */
#define CAUSE_SHORT_LIVED_GROUP 4
/* Stands for the list of their names, where that would differ from run to run. */
#define CAUSE_SHORT_LIVED_NAME "(short-lived processes)"

/* Replaces the causes of each group by their sum. Returns 0 or -ENOMEM. */
int cause_groups_sum(struct cause_table *table);
/*
 * Whether the cause sums short-lived threads of a known owner. If their names differ, its name is a
 * list such as "sh, sed, ...".
 */
bool cause_is_owners_sum(const struct cause *cause);
/* Whether it is such a sum, and has a list for its name. */
bool cause_name_is_list(const struct cause *cause);
/* Whether `name` is the cause's name, or is in its list of names. */
bool cause_has_name(const struct cause *cause, const char *name);
/* Whether the cause is a pool, and the thread is a member of it. */
bool cause_pool_has(const struct cause *cause, const struct cause_id *id);
void cause_pool_remove(struct cause *pool, const struct cause_id *id);
