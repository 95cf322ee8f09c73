/* One stall while it is being put together from its parts. Times count from the start of the run.
 */
#pragma once

#include "noise/stalls/part.h"

#define EPISODE_PARTS 6
#define EPISODE_LINKS (EPISODE_PARTS + STALL_REASONS + STALL_CHAIN_DEPTH)

/* Start from `{ 0 }`. */
struct episode {
	bool is_open;
	uint64_t start_ns, end_ns;
	uint64_t inside_ns;  /* the time of shorter stalls within it, which were counted already */
	uint64_t guessed_ns; /* at the ends of a sampled call */
	bool is_sampled, is_unfinished;
	struct stall_part parts[EPISODE_PARTS]; /* the largest */
	size_t part_count;
	uint64_t rest_ns[STALL_REASONS]; /* of the parts that found no room */
	uint64_t ran_ns;		 /* the thread's time in its own code, at `end_ns` */
	struct stall_chain *chain;	 /* of its longest wait; it is kept for the next episode */

	/* For joining: how the latest part ended, and what a burst of faults has taken so far. */
	bool ends_in_interrupt;
	uint64_t lock_address;
	uint64_t fault_ns, short_pauses_ns, long_pauses_ns;
	uint64_t entry_pauses_ns; /* those beside interrupts */
	uint64_t pauses_since_fault_ns;
};

void episode_open(struct episode *episode, uint64_t at_ns, uint64_t ran_ns);
/* Adds the part's time to a like part, or else as a new one. It moves neither end. */
void episode_add(struct episode *episode, const struct stall_part *part);
/* Adds the parts of `from`, and closes that. It moves neither end. */
void episode_merge(struct episode *episode, struct episode *from);
/* The part that gives the stall its reason; NULL if it has none. */
const struct stall_part *episode_leader(const struct episode *episode);
/* Fills in all but the names that a file must give. `links` has room for EPISODE_LINKS. */
struct stall episode_to_stall(const struct episode *episode, struct stall_link *links);
void episode_free(struct episode *episode);
