/* Matches the nodes of two fleets, and then their causes and traits. */
#include "result/fleet/change.h"

#include <math.h>
#include <string.h>

void change_free(struct change *change)
{
	free(change->nodes);
	free(change->causes);
	free(change->gained);
	free(change->lost);
}

static int match_nodes(const struct fleet *before, struct fleet *after, struct change *change)
{
	AUTO_FREE const struct fleet_node **unmatched =
		words_new_array(after->words, sizeof(void *));

	change->nodes = calloc(after->count, sizeof(void *));
	if (!unmatched || !change->nodes)
		return -ENOMEM;
	FOR_EACH(node, before->nodes, before->count)
		unmatched[node->key->index] = node;
	FOR_EACH(node, after->nodes, after->count) {
		const struct fleet_node *old = MOVE(unmatched[node->key->index]);

		if (!old) {
			fleet_remark_add(&change->only_after, "", node);
			continue;
		}
		node->earlier = (struct fleet_earlier){ old, old->values[FLEET_SHARE].value,
							old->max_ns, old->is_outlier };
		change->nodes[change->count++] = node;
		if (node->is_outlier && !old->is_outlier)
			fleet_remark_add(&change->new_outliers, "", node);
		if (old->is_outlier && node->is_judged && !node->is_outlier)
			fleet_remark_add(&change->former_outliers, "", node);
	}
	FOR_EACH(node, before->nodes, before->count)
		if (unmatched[node->key->index])
			fleet_remark_add(&change->only_before, "", node);
	return 0;
}

static double change_of_node(const struct fleet_node *node)
{
	return fabs(node->values[FLEET_SHARE].value - node->earlier.noise_share);
}

static int most_changed_node_first(const void *left, const void *right)
{
	const struct fleet_node *a = *(const struct fleet_node *const *)left;
	const struct fleet_node *b = *(const struct fleet_node *const *)right;

	return COMPARE(change_of_node(b), change_of_node(a)) ?: strverscmp(a->name, b->name);
}

static int find_medians(struct change *change)
{
	AUTO_FREE double *shares = calloc(change->count, sizeof(*shares));

	if (!shares)
		return -ENOMEM;
	for (size_t i = 0; i < change->count; i++)
		shares[i] = change->nodes[i]->earlier.noise_share;
	change->median_before = fleet_median(shares, change->count);
	for (size_t i = 0; i < change->count; i++)
		shares[i] = change->nodes[i]->values[FLEET_SHARE].value;
	change->median_after = fleet_median(shares, change->count);
	return 0;
}

static int most_changed_cause_first(const void *left, const void *right)
{
	const struct change_cause *a = left, *b = right;

	return COMPARE(fabs(b->after - b->before), fabs(a->after - a->before))
		       ?: COMPARE(a->cause->index, b->cause->index);
}

/* Each node weighs the same, so that a longer run of some nodes does not pass for a change. */
static void add_causes(struct change *change, const struct fleet_node *node, bool is_after)
{
	FOR_EACH(amount, node->amounts, node->amount_count) {
		struct change_cause *cause = &change->causes[amount->culprit.cause->index];
		double share = (double)amount->total_ns / (double)node->runtime_ns;

		cause->cause = amount->culprit.cause;
		*(is_after ? &cause->after : &cause->before) += share / (double)change->count;
	}
}

static int match_causes(const struct words *words, struct change *change)
{
	change->causes = words_new_array(words, sizeof(*change->causes));
	if (!change->causes)
		return -ENOMEM;
	FOR_EACH(node, change->nodes, change->count) {
		add_causes(change, (*node)->earlier.node, false);
		add_causes(change, *node, true);
	}
	FOR_EACH(cause, change->causes, words->count + 1)
		if (cause->cause)
			change->causes[change->cause_count++] = *cause;
	ARRAY_SORT(change->causes, change->cause_count, most_changed_cause_first);
	return 0;
}

static void add_extra_traits(struct fleet_remark *remarks, const struct fleet_node *node,
			     const struct fleet_node *other)
{
	FOR_EACH(trait, node->traits, node->trait_count) {
		bool is_shared = false;

		FOR_EACH(others, other->traits, other->trait_count)
			is_shared |= *others == *trait;
		if (!is_shared)
			fleet_remark_add(&remarks[(*trait)->index], (*trait)->text, node);
	}
}

static int most_frequent_first(const void *left, const void *right)
{
	const struct fleet_remark *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: strcmp(a->text, b->text);
}

static int match_traits(const struct words *words, struct change *change)
{
	change->gained = words_new_array(words, sizeof(*change->gained));
	change->lost = words_new_array(words, sizeof(*change->lost));
	if (!change->gained || !change->lost)
		return -ENOMEM;
	FOR_EACH(node, change->nodes, change->count) {
		add_extra_traits(change->gained, *node, (*node)->earlier.node);
		add_extra_traits(change->lost, (*node)->earlier.node, *node);
	}
	change->gained_count = fleet_remarks_pack(change->gained, words->count + 1);
	change->lost_count = fleet_remarks_pack(change->lost, words->count + 1);
	ARRAY_SORT(change->gained, change->gained_count, most_frequent_first);
	ARRAY_SORT(change->lost, change->lost_count, most_frequent_first);
	return 0;
}

int change_between(const struct fleet *before, struct fleet *after, struct change *out,
		   struct error *err)
{
	AUTO_CHANGE struct change change = { 0 };

	if (match_nodes(before, after, &change) < 0)
		return error_no_memory(err);
	if (!change.count)
		return error_set(err, ENOENT,
				 "--compare: no node is in both sets of results with the same CPU "
				 "model, engine and threshold");
	if (find_medians(&change) < 0 || match_causes(after->words, &change) < 0 ||
	    match_traits(after->words, &change) < 0)
		return error_no_memory(err);
	qsort(change.nodes, change.count, sizeof(void *), most_changed_node_first);
	*out = change;
	change = (struct change){ 0 };
	return 0;
}
