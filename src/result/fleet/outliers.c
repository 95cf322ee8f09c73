/*
 * Noise varies by factors, so each measure is compared as a logarithm. The median and the median
 * absolute deviation describe the peers, as neither is moved by the few nodes that are far off.
 * The deviation is that of the better half, so that a whole bad rack cannot widen it.
 */
#include "result/fleet/outliers.h"

#include <math.h>

#include "base/duration.h"
#include "base/text.h"

/* This turns a median absolute deviation into the standard deviation of a normal distribution. */
#define DEVIATIONS_PER_MAD 1.4826
/* A cause or an owner is named if it explains this much of what a node loses beyond its peers. */
#define LEAST_PART 0.2
#define NAMED_LIMIT 3

/* A node stands out if it is both `deviations` and the factor `ratio` away from the median. */
static const struct rule {
	double deviations, ratio;
	double floor; /* is added to every value, so that tiny ones are all alike */
	int sign;     /* -1 if a low value is bad */
} rules[FLEET_MEASURES] = {
	[FLEET_SHARE] = { 5, 2, 1e-5, 1 },
	/* These two are the largest of many, and so have a longer tail. */
	[FLEET_WORST_CPU] = { 6, 3, 1e-5, 1 },
	[FLEET_LONGEST] = { 6, 10, 1000, 1 },
	[FLEET_CLOCK] = { 5, 1.05, 0, -1 },
};

/* A word's median share among the peers. */
struct typical_share {
	const struct words_entry *word;
	double share;
};

struct peers {
	struct words *words;
	struct fleet_group *group;
	struct fleet_node *nodes;
	double *values; /* room for one of each node */
	struct typical_share *shares;
	size_t share_count;
};

static void set_limit(const struct peers *peers, enum fleet_measure measure)
{
	const struct rule *rule = &rules[measure];
	struct fleet_group *group = peers->group;
	size_t count = 0;

	FOR_EACH(node, peers->nodes, group->count)
		if (node->values[measure].is_known)
			peers->values[count++] = node->values[measure].value;
	if (!count)
		return;
	group->typical[measure] = OPTIONAL_DOUBLE(fleet_median(peers->values, count));
	if (count < FLEET_LEAST_PEERS)
		return;

	double middle = group->typical[measure].value + rule->floor;
	size_t half = (count + 1) / 2;
	double *better = peers->values + (rule->sign > 0 ? 0 : count - half);
	FOR_EACH(value, better, half)
		*value = fabs(log((*value + rule->floor) / middle));

	double deviation = DEVIATIONS_PER_MAD * fleet_median(better, half);
	double distance = MAX(rule->deviations * deviation, log(rule->ratio));
	group->limits[measure] = OPTIONAL_DOUBLE(middle * exp(rule->sign * distance) - rule->floor);
}

static bool stands_out(const struct fleet_group *group, const struct fleet_node *node,
		       enum fleet_measure measure)
{
	return node->values[measure].is_known && group->limits[measure].is_known &&
	       rules[measure].sign * (node->values[measure].value - group->limits[measure].value) >
		       0;
}

static double typical_share_of(struct peers *peers, const struct words_entry *word)
{
	size_t count = peers->group->count, without = 0;

	FOR_EACH(known, peers->shares, peers->share_count)
		if (known->word == word)
			return known->share;
	for (size_t i = 0; i < count && without <= count / 2; i++) {
		peers->values[i] = fleet_share_of(&peers->nodes[i], word);
		without += peers->values[i] == 0;
	}

	double share = without > count / 2 ? 0 : fleet_median(peers->values, count);
	struct typical_share *known = ARRAY_PUSH(peers->shares, peers->share_count);
	if (known)
		*known = (struct typical_share){ word, share };
	return share;
}

/* Returns how much of the node's time the word takes beyond its peers', if that is worth saying. */
static double notable_excess(struct peers *peers, const struct fleet_node *node,
			     const struct words_entry *word, double least)
{
	double share = word ? fleet_share_of(node, word) : 0;

	if (share < least)
		return 0;

	double excess = share - typical_share_of(peers, word);
	return excess < least ? 0 : excess;
}

static void name_taker(struct peers *peers, struct fleet_node *node, const struct words_entry *word,
		       const char *label)
{
	double typical = typical_share_of(peers, word);

	fleet_add_difference(peers->words, node,
			     "%s takes %s of its time, and %s on a typical peer", label,
			     text_percent(fleet_share_of(node, word)).text,
			     typical > 0 ? text_percent(typical).text : "none");
}

static bool is_among(const struct words_entry *const *named, size_t count,
		     const struct words_entry *word)
{
	FOR_EACH(each, named, count)
		if (*each == word)
			return true;
	return false;
}

/* An owner is named by itself only if its time is spread over causes too small to be named. */
static void name_causes(struct peers *peers, struct fleet_node *node, double excess)
{
	const struct words_entry *named[2 * NAMED_LIMIT];
	double least = LEAST_PART * excess;
	size_t count = 0;

	FOR_EACH(amount, node->amounts, node->amount_count) {
		struct fleet_culprit culprit = amount->culprit;

		if (count == ARRAY_SIZE(named) || is_among(named, count, culprit.cause) ||
		    !notable_excess(peers, node, culprit.cause, least))
			continue;
		/* The sum is that of all threads of this name, so the owner must have nearly all.
		 */
		if ((double)amount->total_ns / (double)node->runtime_ns <
		    0.9 * fleet_share_of(node, culprit.cause))
			culprit.owner = NULL;
		name_taker(peers, node, culprit.cause, fleet_culprit_label(peers->words, culprit));
		named[count++] = culprit.cause;
		named[count++] = culprit.owner;
	}
	FOR_EACH(amount, node->amounts, node->amount_count) {
		const struct words_entry *owner = amount->culprit.owner;

		if (count == ARRAY_SIZE(named) || is_among(named, count, owner) ||
		    !notable_excess(peers, node, owner, least))
			continue;
		name_taker(peers, node, owner, owner->text);
		named[count++] = owner;
	}
}

static double explain_share(struct peers *peers, struct fleet_node *node, double value,
			    double typical)
{
	fleet_add_difference(peers->words, node, "it loses %s of its time, and a typical peer %s",
			     text_percent(value).text, text_percent(typical).text);
	name_causes(peers, node, value - typical);
	return value - typical;
}

static double explain_worst_cpu(struct peers *peers, struct fleet_node *node, double value,
				double typical)
{
	bool is_like_the_others = value < 2 * node->values[FLEET_SHARE].value;
	const char *culprit = node->peak.cpu == node->worst_cpu
				      ? fleet_culprit_label(peers->words, node->peak.culprit)
				      : NULL;

	if (!is_like_the_others || !stands_out(peers->group, node, FLEET_SHARE))
		fleet_add_difference(
			peers->words, node,
			"its CPU %d loses %s%s%s, and the worst CPU of a typical peer %s",
			node->worst_cpu, text_percent(value).text,
			culprit ? ", first of all to " : "", culprit ?: "",
			text_percent(typical).text);
	return value - typical;
}

static double explain_longest(struct peers *peers, struct fleet_node *node, double value,
			      double typical)
{
	fleet_add_difference(
		peers->words, node, "its longest gap is %s%s%s, and that of a typical peer %s",
		duration_label(node->max_ns).text, node->longest_cause ? ", led by " : "",
		node->longest_cause ?: "", duration_label((uint64_t)typical).text);
	return (value - typical) / (double)MAX(MAX(node->duration_ns, node->max_ns), 1);
}

static double explain_clock(struct peers *peers, struct fleet_node *node, double value,
			    double typical)
{
	fleet_add_difference(peers->words, node,
			     "its clock is lower: %.2f GHz, and that of a typical peer %.2f GHz",
			     value / 1e9, typical / 1e9);
	return 1 - value / typical;
}

/* Each adds to the node's differences, and returns the share of time that the measure costs it. */
static double (*const explainers[FLEET_MEASURES])(struct peers *, struct fleet_node *, double value,
						  double typical) = {
	[FLEET_SHARE] = explain_share,
	[FLEET_WORST_CPU] = explain_worst_cpu,
	[FLEET_LONGEST] = explain_longest,
	[FLEET_CLOCK] = explain_clock,
};

int outliers_find(struct words *words, struct fleet_group *group, struct fleet_node *nodes)
{
	AUTO_FREE double *values = calloc(group->count, sizeof(*values));
	struct peers peers = { words, group, nodes, values };

	if (!values)
		return -ENOMEM;
	for (enum fleet_measure measure = 0; measure < FLEET_MEASURES; measure++)
		set_limit(&peers, measure);
	FOR_EACH(node, nodes, group->count) {
		node->is_judged = group->count >= FLEET_LEAST_PEERS;
		for (enum fleet_measure measure = 0; measure < FLEET_MEASURES; measure++) {
			if (!stands_out(group, node, measure))
				continue;

			double excess =
				explainers[measure](&peers, node, node->values[measure].value,
						    group->typical[measure].value);
			node->is_outlier = true;
			node->excess = MAX(node->excess, excess);
		}
		group->outliers += node->is_outlier;
	}
	free(peers.shares);
	return 0;
}
