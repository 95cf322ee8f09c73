/* Fills a CPU's table of causes while measuring. The table stays bounded, whatever is added. */
#pragma once

#include "result/cause.h"

/*
 * Finds or adds a cause. The pointer is valid until the next call. If memory ran out, it is NULL
 * and cause_table_rank fails.
 */
struct cause *cause_table_get(struct cause_table *table, const struct cause_id *id);
/* NULL if the cause is not in the table, or is a thread that has exited. */
struct cause *cause_table_find(struct cause_table *table, const struct cause_id *id);
/* A thread has exited. A later thread with the same number will be another cause. */
void cause_table_end_thread(struct cause_table *table, const struct cause_id *id);
/* Counts a gap that the cause has led, and that has passed the run's limit by `excess_ns`. */
void cause_table_add_excess(struct cause_table *table, const struct cause_id *id,
			    uint64_t excess_ns);
/*
 * Sums the threads of each group (result/cause_groups.h), and sorts causes and details by time,
 * largest first. Returns -ENOMEM if memory has ever run out, as time is then missing.
 */
int cause_table_rank(struct cause_table *table);
/*
 * For a ranked table, once the run has ended: finds the names of owners for which there was no time
 * while measuring. It reads files.
 */
void cause_table_name_owners(struct cause_table *table, struct owner_table *owners);
