/* Takes each group of peers in turn, and then sums the causes and the owners over all nodes. */
#include "result/fleet/summary.h"

#include <string.h>

#include "result/file.h"
#include "result/fleet/outliers.h"
#include "result/fleet/traits.h"

static void set_values(struct words *words, struct fleet_node *node)
{
	double worst_share = -1;

	FOR_EACH(cpu, node->cpus, node->cpu_count)
		if (fleet_cpu_share(cpu) > worst_share) {
			worst_share = fleet_cpu_share(cpu);
			node->worst_cpu = cpu->cpu;
		}
	node->values[FLEET_SHARE] =
		OPTIONAL_DOUBLE((double)node->noise_ns / (double)node->runtime_ns);
	node->values[FLEET_WORST_CPU] = OPTIONAL_DOUBLE(worst_share);
	node->values[FLEET_LONGEST] = OPTIONAL_DOUBLE((double)node->max_ns);
	if (node->clock_count > 0)
		node->values[FLEET_CLOCK] = OPTIONAL_DOUBLE(node->clock_sum_hz / node->clock_count);
	if (node->amount_count)
		node->leading_cause = fleet_culprit_label(words, node->amounts->culprit);
	node->longest_cause = fleet_culprit_label(words, node->longest_culprit);
}

static int by_group(const void *left, const void *right)
{
	const struct fleet_node *a = left, *b = right;

	return COMPARE(a->peers, b->peers) ?: strverscmp(a->name, b->name);
}

static int judge_groups(struct fleet *fleet)
{
	AUTO_FREE struct traits_tally *tallies = words_new_array(fleet->words, sizeof(*tallies));
	struct fleet_node *nodes = fleet->nodes;

	if (!tallies)
		return -ENOMEM;
	ARRAY_SORT(fleet->nodes, fleet->count, by_group);
	FOR_EACH(group, fleet->groups, fleet->group_count) {
		if (outliers_find(fleet->words, group, nodes) < 0)
			return -ENOMEM;
		if (nodes->is_judged &&
		    traits_compare(fleet->words, nodes, group->count, tallies) < 0)
			return -ENOMEM;
		fleet->judged_count += nodes->is_judged ? group->count : 0;
		fleet->outlier_count += group->outliers;
		nodes += group->count;
	}
	return 0;
}

static int rarest_first(const void *left, const void *right)
{
	const struct fleet_remark *a = left, *b = right;

	return COMPARE(a->count, b->count) ?: strcmp(a->text, b->text);
}

static int list_oddities(struct fleet *fleet)
{
	struct words *words = fleet->words;

	fleet->oddities = words_new_array(words, sizeof(*fleet->oddities));
	if (!fleet->oddities)
		return -ENOMEM;
	FOR_EACH(node, fleet->nodes, fleet->count)
		FOR_EACH(difference, node->differences,
			 node->is_outlier ? 0 : node->difference_count)
			fleet_remark_add(&fleet->oddities[difference->index], difference->text,
					 node);
	fleet->oddity_count = fleet_remarks_pack(fleet->oddities, words->count + 1);
	ARRAY_SORT(fleet->oddities, fleet->oddity_count, rarest_first);
	return 0;
}

static int largest_first(const void *left, const void *right)
{
	const struct fleet_sum *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns) ?: strcmp(a->name, b->name) ?: strcmp(a->kind, b->kind);
}

/* Sums the words of one type, which are causes or owners. */
static int sum_up(const struct fleet *fleet, enum words_type type, struct fleet_sum **out,
		  size_t *count)
{
	AUTO_FREE struct tally {
		size_t place; /* in `out`, counted from 1 */
		const struct fleet_node *last_node;
	} *tallies = words_new_array(fleet->words, sizeof(*tallies));

	if (!tallies)
		return -ENOMEM;
	FOR_EACH(node, fleet->nodes, fleet->count)
		FOR_EACH(amount, node->amounts, node->amount_count) {
			const struct words_entry *word =
				type == WORD_CAUSE ? amount->culprit.cause : amount->culprit.owner;
			if (!word)
				continue;

			struct tally *tally = &tallies[word->index];
			if (!tally->place && !ARRAY_PUSH(*out, *count))
				return -ENOMEM;
			tally->place = tally->place ?: *count;

			struct fleet_sum *sum = &(*out)[tally->place - 1];
			*sum = (struct fleet_sum){ word->kind,
						   word->text,
						   sum->hosts + (tally->last_node != node),
						   fleet_plus(sum->count, amount->count),
						   fleet_plus(sum->total_ns, amount->total_ns),
						   MAX(sum->max_ns, amount->max_ns) };
			tally->last_node = node;
		}
	ARRAY_SORT(*out, *count, largest_first);
	*count = MIN(*count, FLEET_SUM_LIMIT);
	return 0;
}

static int worst_first(const void *left, const void *right)
{
	const struct fleet_node *a = left, *b = right;

	if (a->is_outlier != b->is_outlier)
		return COMPARE(b->is_outlier, a->is_outlier);
	if (a->excess != b->excess)
		return COMPARE(b->excess, a->excess);
	return COMPARE(b->values[FLEET_SHARE].value, a->values[FLEET_SHARE].value)
		       ?: by_group(a, b);
}

int summary_make(struct fleet *fleet)
{
	FOR_EACH(node, fleet->nodes, fleet->count) {
		set_values(fleet->words, node);
		fleet->noise_ns = fleet_plus(fleet->noise_ns, node->noise_ns);
	}
	if (judge_groups(fleet) < 0 || list_oddities(fleet) < 0 ||
	    sum_up(fleet, WORD_CAUSE, &fleet->causes, &fleet->cause_count) < 0 ||
	    sum_up(fleet, WORD_OWNER, &fleet->owners, &fleet->owner_count) < 0)
		return -ENOMEM;
	ARRAY_SORT(fleet->nodes, fleet->count, worst_first);
	return fleet->words->failed ? -ENOMEM : 0;
}

static const struct schema_field difference_fields[] = {
	FIELD_KEY(struct fleet_difference, text, SCHEMA_STRING), { 0 }
};

static bool has_earlier(const void *record, UNUSED const struct schema_field *field)
{
	return ((const struct fleet_node *)record)->earlier.node;
}

static const struct schema_field earlier_fields[] = {
	FIELD_KEY(struct fleet_earlier, noise_share, SCHEMA_DOUBLE),
	FIELD_KEY(struct fleet_earlier, max_ns, SCHEMA_U64),
	FIELD(struct fleet_earlier, is_outlier, "outlier", SCHEMA_BOOL),
	{ 0 },
};

static const struct schema_field node_fields[] = {
	FIELD_KEY(struct fleet_node, name, SCHEMA_STRING),
	FIELD_KEY(struct fleet_node, files, SCHEMA_U64),
	FIELD(struct fleet_node, values[FLEET_SHARE], "noise_share", SCHEMA_OPTIONAL_DOUBLE),
	FIELD_KEY(struct fleet_node, max_ns, SCHEMA_U64),
	FIELD(struct fleet_node, is_outlier, "outlier", SCHEMA_BOOL),
	FIELD_ARRAY(struct fleet_node, differences, difference_count, "differs", SCHEMA_VALUES,
		    difference_fields),
	FIELD(struct fleet_node, is_judged, "judged", SCHEMA_BOOL),
	FIELD(struct fleet_node, peers, "group", SCHEMA_U64),
	FIELD_KEY(struct fleet_node, file, SCHEMA_STRING),
	FIELD_KEY(struct fleet_node, worst_cpu, SCHEMA_INT),
	FIELD(struct fleet_node, values[FLEET_WORST_CPU], "worst_cpu_share",
	      SCHEMA_OPTIONAL_DOUBLE),
	FIELD(struct fleet_node, values[FLEET_CLOCK], "frequency_hz", SCHEMA_OPTIONAL_DOUBLE),
	FIELD_KEY(struct fleet_node, leading_cause, SCHEMA_STRING, .optional = true),
	FIELD(struct fleet_node, longest_cause, "longest_gap_cause", SCHEMA_STRING,
	      .optional = true),
	FIELD(struct fleet_node, occupant, "occupied", SCHEMA_STRING, .optional = true),
	FIELD_KEY(struct fleet_node, victim, SCHEMA_STRING, .optional = true),
	FIELD(struct fleet_node, earlier, "before", SCHEMA_GROUP, .fields = earlier_fields,
	      .applies = has_earlier),
	{ 0 },
};

static const struct schema_field group_fields[] = {
	FIELD_KEY(struct fleet_group, cpu_model, SCHEMA_STRING),
	FIELD_KEY(struct fleet_group, method, SCHEMA_STRING),
	FIELD(struct fleet_group, count, "hosts", SCHEMA_U64),
	FIELD_KEY(struct fleet_group, outliers, SCHEMA_U64),
	FIELD(struct fleet_group, typical[FLEET_SHARE], "median_noise_share",
	      SCHEMA_OPTIONAL_DOUBLE),
	{ 0 },
};

static const struct schema_field sum_fields[] = {
	FIELD_KEY(struct fleet_sum, kind, SCHEMA_STRING),
	FIELD_KEY(struct fleet_sum, name, SCHEMA_STRING),
	FIELD_KEY(struct fleet_sum, hosts, SCHEMA_U64),
	FIELD_KEY(struct fleet_sum, count, SCHEMA_U64),
	FIELD_KEY(struct fleet_sum, total_ns, SCHEMA_U64),
	FIELD_KEY(struct fleet_sum, max_ns, SCHEMA_U64),
	{ 0 },
};

static const struct schema_field fleet_fields[] = {
	FIELD_ARRAY(struct fleet, nodes, count, "hosts", SCHEMA_LIST, node_fields),
	FIELD_ARRAY(struct fleet, groups, group_count, "groups", SCHEMA_LIST, group_fields),
	FIELD_ARRAY(struct fleet, causes, cause_count, "causes", SCHEMA_LIST, sum_fields),
	FIELD_ARRAY(struct fleet, owners, owner_count, "owners", SCHEMA_LIST, sum_fields),
	FIELD_ARRAY(struct fleet, unread.files, unread.count, "unread", SCHEMA_LIST,
		    many_unread_fields),
	{ 0 },
};

int summary_to_json(const struct fleet *fleet, struct buf *out)
{
	return result_write_json(SUMMARY_FORMAT, SUMMARY_VERSION, fleet_fields, fleet, out);
}
