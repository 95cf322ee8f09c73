/* The list of a run's candidates. */

#include "diagnose/candidate.h"

void candidate_list_free(struct candidate_list *list)
{
	free(list->candidates);
}

static bool keys_equal(const struct candidate_key *a, const struct candidate_key *b)
{
	if (a->owner && b->owner ? !owner_equal(a->owner, b->owner) : a->owner != b->owner)
		return false;
	return a->rule == b->rule && a->tid == b->tid && a->irq == b->irq &&
	       str_equal(a->name, b->name);
}

struct candidate *candidate_list_get(struct candidate_list *list, struct candidate_key key)
{
	FOR_EACH(known, list->candidates, list->count)
		if (keys_equal(&known->key, &key))
			return known;

	struct candidate *candidate = ARRAY_PUSH(list->candidates, list->count);
	if (candidate)
		candidate->key = key;
	return candidate;
}

static int compare_weights(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return COMPARE(second->weight_ns, first->weight_ns);
}

void candidate_list_rank(struct candidate_list *list)
{
	ARRAY_SORT(list->candidates, list->count, compare_weights);
}
