/*
 * A trait is a fact about how a node is set up: its kernel, a boot option, a failed check. Its text
 * completes the words "it has". A node has at most one trait on each subject.
 */
#pragma once

#include "result/fleet/fleet.h"

/* What the nodes of one group have on each subject. It is an array with a tally for each word. */
struct traits_tally {
	size_t holders;
	const struct words_entry
		*usual; /* for a subject: the trait that most nodes have, or NULL */
	const struct fleet_node *last_holder;
};

/* These return 0 or -ENOMEM. */

/* Replaces the traits of a draft (result/fleet/draft.h) by those of the result. */
int traits_read(struct words *words, struct fleet_node *node, const struct result *result);
/*
 * Adds to each node's differences how it departs from most of the others. Nothing is said on a
 * subject on which they disagree, such as the boot option that names the root disk. `tallies` is
 * zeroed, and is left so.
 */
int traits_compare(struct words *words, struct fleet_node *nodes, size_t count,
		   struct traits_tally *tallies);
