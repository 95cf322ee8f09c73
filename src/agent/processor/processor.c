/* From a configuration to rules. */

#include <string.h>

#include "agent/processor/rules.h"

/* In the order of `legacy_stages`. */
const struct option_row processor_legacy_options[] = {
	{ "add_tags" },	       { "delete_tags" },
	{ "drop_metrics" },    { "drop_metrics_if" },
	{ "rename_metrics" },  { "change_unit_prefix" },
	{ "normalize_units" }, { 0 },
};
static const char *const legacy_stages[] = { "add_tag",	      "delete_tag", "drop_by_name",
					     "drop_if",	      "rename",	    "change_unit_prefix",
					     "normalize_unit" };

struct reading {
	struct processor *processor;
	struct condition_names names;
	const struct rule_stage *stage;
	bool is_legacy;
	const struct config_node *sources[STAGES]; /* of each stage's first rules */
};

static const struct rule_stage *find_stage(const char *name)
{
	FOR_EACH(stage, stages, STAGES)
		if (!strcasecmp(stage->name, name) || !strcasecmp(stage->key, name))
			return stage;
	return NULL;
}

/* `condition` is the text of `node`, or its key; NULL if the rule has none. */
static int add_rule(struct reading *reading, struct rule rule, const struct config_node *node,
		    const char *condition, struct error *err)
{
	struct rules *rules = &reading->processor->rules[reading->stage - stages];
	struct rule *added = ARRAY_PUSH(rules->items, rules->count);

	if (!added)
		return error_no_memory(err);
	*added = rule;
	added->order = rules->count;
	added->condition.node = node;
	return condition
		       ? condition_compile(&added->condition, node, condition, &reading->names, err)
		       : 0;
}

static int read_text(struct reading *reading, const struct config_node *node, struct error *err)
{
	enum rule_action action = reading->stage->action;
	bool is_type = false;

	FOR_EACH(name, message_type_names, MESSAGE_UNKNOWN)
		is_type |= strcasecmp(*name, node->text) == 0;
	if (action == DROP_TYPED && !is_type)
		return node_fail(node, err, "'%.40s' is none of metric, event, log and control",
				 node->text);
	return add_rule(reading,
			(struct rule){ .name = action == DROP_NAMED ? node->text : NULL,
				       .value = node->text },
			node, action == DROP_IF ? node->text : NULL, err);
}

static int read_change(struct reading *reading, const struct config_node *node, struct error *err)
{
	struct change {
		const struct config_node *condition;
		const char *key, *value;
	} change = { 0 };
	const struct rule_stage *stage = reading->stage;
	const struct option_row rows[] = {
		{ "if", option_text_node, offsetof(struct change, condition), true },
		{ "key", option_name, offsetof(struct change, key), true },
		{ "value", stage->action == DELETE ? NULL : option_text,
		  offsetof(struct change, value), stage->action == ADD },
		{ 0 },
	};
	int rc = options_read(node, rows, &change, err);

	if (rc < 0 || !change.key || !change.condition)
		return rc;
	if (stage->action == DELETE && stage->from == IN_FIELDS &&
	    str_has_word("value event log control", change.key))
		return node_fail(node, err,
				 "the field %s gives a message its type, and cannot be deleted",
				 change.key);
	if (stage->action == MOVE_KEY && (!change.value || !*change.value))
		change.value = change.key;
	return add_rule(reading, (struct rule){ .key = change.key, .value = change.value },
			change.condition, change.condition->text, err);
}

static int read_pair(struct reading *reading, const struct config_node *node, struct error *err)
{
	enum rule_action action = reading->stage->action;
	bool is_named = action == RENAME_NAMED || reading->is_legacy;
	struct rule rule = { .name = is_named ? node->key : NULL, .value = node->text };

	if (action == CHANGE_PREFIX && !(rule.prefix = prefix_parse(node->text)))
		return node_fail(node, err,
				 "'%.40s' is no prefix; there are K to Y, Ki to Yi, m, u and n",
				 node->text);
	if (action != CHANGE_PREFIX && !node->text[0])
		return node_fail(node, err, "the new name is empty");
	return add_rule(reading, rule, node, is_named ? NULL : node->key, err);
}

static int read_stage(struct reading *reading, const struct rule_stage *stage,
		      const struct config_node *node, struct error *err)
{
	bool is_on = false;
	int rc = 0;

	reading->stage = stage;
	if (!node || (!node->text && !node->count))
		return 0;
	reading->sources[stage - stages] = reading->sources[stage - stages] ?: node;
	if (stage->action == NORMALIZE) {
		rc = option_switch(node, &is_on, err);
		return is_on ? add_rule(reading, (struct rule){ 0 }, node, NULL, err) : rc;
	}
	if (stage->action <= DROP_IF) {
		rc = option_texts(node, &node, err);
		for (size_t i = 0; rc == 0 && i < texts_count(node); i++)
			rc = read_text(reading, texts_at(node, i), err);
		return rc;
	}

	bool is_list = stage->action <= MOVE_KEY;
	rc = (is_list ? option_list : option_pairs)(node, &node, err);
	NODE_FOR_EACH(item, node)
		rc = rc ?: (is_list ? read_change : read_pair)(reading, item, err);
	return rc;
}

struct given {
	const struct config_node *stages[STAGES], *order, *constants;
};

static int read_given(const struct config_node *rules, struct given *given, struct error *err)
{
	struct option_row rows[STAGES + 3] = {
		[STAGES] = { "stage_order", option_texts, offsetof(struct given, order) },
		{ "add_base_env", option_object, offsetof(struct given, constants) },
	};

	for (size_t i = 0; i < STAGES; i++)
		rows[i] = (struct option_row){ stages[i].key, option_node,
					       i * sizeof(const struct config_node *) };
	return rules ? options_read(rules, rows, given, err) : 0;
}

static int add_step(struct processor *processor, const struct rule_stage *stage, struct error *err)
{
	if (!processor->rules[stage - stages].count)
		return 0;

	const struct rule_stage **step = ARRAY_PUSH(processor->order, processor->order_count);
	if (!step)
		return error_no_memory(err);
	*step = stage;
	return 0;
}

static int read_order(const struct reading *reading, const struct config_node *order,
		      struct error *err)
{
	bool runs[STAGES] = { 0 };
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < (texts_count(order) ?: STAGES); i++) {
		const struct rule_stage *stage =
			texts_count(order) ? find_stage(texts_at(order, i)->text) : &stages[i];

		if (!stage) {
			struct option_spelling spelling = { texts_at(order, i)->text };

			FOR_EACH(known, stages, STAGES)
				spelling_offer(&spelling, known->name);
			return node_fail(texts_at(order, i), err, "there is no such stage%s",
					 spelling.hint);
		}
		runs[stage - stages] = true;
		rc = add_step(reading->processor, stage, err);
	}
	for (size_t i = 0; rc == 0 && i < STAGES; i++)
		if (!runs[i] && reading->sources[i])
			node_warn(reading->sources[i], "never runs, as stage_order lacks %s",
				  stages[i].name);
		else if (!runs[i]) /* meta_as_tags alone */
			rc = add_step(reading->processor, &stages[i], err);
	return rc;
}

static int compare_named(const void *left, const void *right)
{
	const struct rule *a = left, *b = right;

	return strcmp(a->name, b->name) ?: COMPARE(a->order, b->order);
}

/* Of two rules for one name, the first counts; but within one object the last, as in JSON. */
static void sort_named(struct rules *rules)
{
	size_t kept = 0;

	ARRAY_SORT(rules->items, rules->count, compare_named);
	FOR_EACH(rule, rules->items, rules->count) {
		struct rule *last = kept ? &rules->items[kept - 1] : NULL;

		if (!last || !str_equal(last->name, rule->name))
			rules->items[kept++] = *rule;
		else if (last->condition.node->parent == rule->condition.node->parent)
			*last = *rule;
	}
	rules->count = kept;
}

DEFINE_AUTO(struct processor *, processor_free)

int processor_new(const struct processor_request *request, struct processor **out,
		  struct error *err)
{
	AUTO(processor_free) struct processor *processor = calloc(1, sizeof(*processor));
	struct given given = { 0 };

	if (!processor)
		return error_no_memory(err);

	struct reading reading = { processor, { &processor->constants, request->scope } };
	int rc = read_given(request->rules, &given, err);
	if (rc == 0 && given.constants && constant_read(&processor->constants, given.constants) < 0)
		return error_no_memory(err);
	for (size_t i = 0; i < STAGES; i++)
		rc = rc ?: read_stage(&reading, &stages[i], given.stages[i], err);
	reading.is_legacy = true;
	for (size_t i = 0; i < ARRAY_SIZE(legacy_stages); i++)
		rc = rc
			     ?: read_stage(&reading, find_stage(legacy_stages[i]),
					   node_find(request->legacy,
						     processor_legacy_options[i].keys),
					   err);
	reading.stage = find_stage("move_meta_to_tags");
	if (request->group_tag)
		rc = rc
			     ?: add_rule(&reading,
					 (struct rule){ .key = "group",
							.value = request->group_tag },
					 NULL, NULL, err);
	for (size_t i = 0; i < texts_count(request->meta_as_tags); i++) {
		const char *key = texts_at(request->meta_as_tags, i)->text;

		rc = rc
			     ?: add_rule(&reading, (struct rule){ .key = key, .value = key }, NULL,
					 NULL, err);
	}
	if (request->has_all_meta_as_tags)
		rc = rc ?: add_rule(&reading, (struct rule){ 0 }, NULL, NULL, err);
	FOR_EACH(stage, stages, STAGES)
		if (stage->action == DROP_NAMED || stage->action == RENAME_NAMED)
			sort_named(&processor->rules[stage - stages]);
	rc = rc ?: read_order(&reading, given.order, err);
	*out = rc == 0 && processor->order_count ? MOVE(processor) : NULL;
	return rc;
}

size_t processor_rule_count(const struct processor *processor)
{
	size_t count = 0;

	FOR_EACH(rules, processor ? processor->rules : NULL, STAGES)
		count += rules->count;
	return count;
}

void processor_free(struct processor *processor)
{
	if (!processor)
		return;
	FOR_EACH(rules, processor->rules, STAGES) {
		FOR_EACH(rule, rules->items, rules->count)
			expr_free(rule->condition.expr);
		free(rules->items);
	}
	constant_free(&processor->constants);
	free(processor->order);
	free(processor);
}
