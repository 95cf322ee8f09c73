/* Compiles the rules of a configuration into a processor. */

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
	if (!condition)
		return 0;
	return condition_compile(&added->condition, node, condition, &reading->names, err);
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

typedef int item_reader(struct reading *reading, const struct config_node *node, struct error *err);

/* Checks the form of `node` with `check`, and makes a rule of each of its items. */
static int read_items(struct reading *reading, const struct config_node *node, option_reader *check,
		      item_reader *read_item, struct error *err)
{
	int rc = check(node, &node, err);

	if (rc < 0)
		return rc;
	/* A single text counts as a list of one. */
	if (node->text)
		return read_item(reading, node, err);
	NODE_FOR_EACH(item, node) {
		rc = read_item(reading, item, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int read_normalize(struct reading *reading, const struct config_node *node,
			  struct error *err)
{
	bool is_on = false;
	int rc = option_switch(node, &is_on, err);

	if (rc < 0 || !is_on)
		return rc;
	return add_rule(reading, (struct rule){ 0 }, node, NULL, err);
}

static int read_stage(struct reading *reading, const struct rule_stage *stage,
		      const struct config_node *node, struct error *err)
{
	reading->stage = stage;
	if (!node || (!node->text && !node->count))
		return 0;
	if (!reading->sources[stage - stages])
		reading->sources[stage - stages] = node;
	switch (stage->action) {
	case DROP_NAMED:
	case DROP_TYPED:
	case DROP_IF:
		return read_items(reading, node, option_texts, read_text, err);
	case ADD:
	case DELETE:
	case MOVE_KEY:
		return read_items(reading, node, option_list, read_change, err);
	case NORMALIZE:
		return read_normalize(reading, node, err);
	default:
		return read_items(reading, node, option_pairs, read_pair, err);
	}
}

/* The keys of process_messages. */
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

static int fail_for_stage(const struct config_node *name, struct error *err)
{
	struct config_spelling spelling = { name->text };

	FOR_EACH(known, stages, STAGES)
		spelling_offer(&spelling, known->name);
	return node_fail(name, err, "there is no such stage%s", spelling.hint);
}

static int read_order(const struct reading *reading, const struct config_node *order,
		      struct error *err)
{
	bool runs[STAGES] = { 0 };
	int rc;

	for (size_t i = 0; i < (texts_count(order) ?: STAGES); i++) {
		const struct rule_stage *stage =
			texts_count(order) ? find_stage(texts_at(order, i)->text) : &stages[i];

		if (!stage)
			return fail_for_stage(texts_at(order, i), err);
		runs[stage - stages] = true;
		rc = add_step(reading->processor, stage, err);
		if (rc < 0)
			return rc;
	}
	for (size_t i = 0; i < STAGES; i++) {
		if (runs[i])
			continue;
		if (reading->sources[i]) {
			node_warn(reading->sources[i], "never runs, as stage_order lacks %s",
				  stages[i].name);
			continue;
		}
		/* Rules that come only from a sink's meta_as_tags run in any case. */
		rc = add_step(reading->processor, &stages[i], err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int compare_named(const void *left, const void *right)
{
	const struct rule *a = left, *b = right;
	int order = strcmp(a->name, b->name);

	return order ? order : COMPARE(a->order, b->order);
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

/* Within a stage, the rules of process_messages come before those of the router's older keys. */
static int read_stages(struct reading *reading, const struct given *given,
		       const struct config_node *legacy, struct error *err)
{
	for (size_t i = 0; i < STAGES; i++) {
		int rc = read_stage(reading, &stages[i], given->stages[i], err);

		if (rc < 0)
			return rc;
	}
	reading->is_legacy = true;
	for (size_t i = 0; i < ARRAY_SIZE(legacy_stages); i++) {
		const struct config_node *node =
			node_find(legacy, processor_legacy_options[i].keys);
		int rc = read_stage(reading, find_stage(legacy_stages[i]), node, err);

		if (rc < 0)
			return rc;
	}
	return 0;
}

static int add_meta_to_tag(struct reading *reading, const char *key, const char *tag,
			   struct error *err)
{
	reading->stage = find_stage("move_meta_to_tags");
	return add_rule(reading, (struct rule){ .key = key, .value = tag }, NULL, NULL, err);
}

static int add_meta_as_tags(struct reading *reading, const struct processor_request *request,
			    struct error *err)
{
	if (request->group_tag) {
		int rc = add_meta_to_tag(reading, "group", request->group_tag, err);

		if (rc < 0)
			return rc;
	}
	for (size_t i = 0; i < texts_count(request->meta_as_tags); i++) {
		const char *key = texts_at(request->meta_as_tags, i)->text;
		int rc = add_meta_to_tag(reading, key, key, err);

		if (rc < 0)
			return rc;
	}
	return request->has_all_meta_as_tags ? add_meta_to_tag(reading, NULL, NULL, err) : 0;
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
	if (rc < 0)
		return rc;
	if (given.constants) {
		rc = constant_read(&processor->constants, given.constants, err);
		if (rc < 0)
			return rc;
	}
	rc = read_stages(&reading, &given, request->legacy, err);
	if (rc < 0)
		return rc;
	rc = add_meta_as_tags(&reading, request, err);
	if (rc < 0)
		return rc;
	FOR_EACH(stage, stages, STAGES)
		if (stage->action == DROP_NAMED || stage->action == RENAME_NAMED)
			sort_named(&processor->rules[stage - stages]);
	rc = read_order(&reading, given.order, err);
	if (rc < 0)
		return rc;
	*out = processor->order_count ? MOVE(processor) : NULL;
	return 0;
}

size_t processor_rule_count(const struct processor *processor)
{
	size_t count = 0;

	if (!processor)
		return 0;
	FOR_EACH(rules, processor->rules, STAGES)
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
