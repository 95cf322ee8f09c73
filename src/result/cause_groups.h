/*
 * Many threads of one kind are one cause: the short-lived threads that one parent has started under
 * one name, and the live threads of a pool.
 */
#pragma once

#include "result/cause.h"

/* So many ended threads are a job that forks, and not threads that are worth a line each. */
#define CAUSE_SHORT_LIVED_GROUP 4

void cause_groups_sum(struct cause_table *table);
/* Whether the cause is a pool, and that thread one of it. */
bool cause_pool_has(const struct cause *cause, const struct cause_id *id);
void cause_pool_remove(struct cause *pool, const struct cause_id *id);
void cause_pool_free(struct cause *cause);
