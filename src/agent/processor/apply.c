/* The table of stages, and what each does to a message. This runs for every message. */

#include <string.h>

#include "agent/metric/encode.h"
#include "agent/processor/rules.h"

const struct rule_stage stages[STAGES] = {
	{ "drop_by_name", "drop_messages", DROP_NAMED },
	{ "drop_by_type", "drop_by_message_type", DROP_TYPED },
	{ "drop_if", "drop_messages_if", DROP_IF },
	{ "add_tag", "add_tags_if", ADD, .to = IN_TAGS },
	{ "delete_tag", "delete_tags_if", DELETE, IN_TAGS },
	{ "move_tag_to_meta", "move_tag_to_meta_if", MOVE_KEY, IN_TAGS, IN_META },
	{ "move_tag_to_fields", "move_tag_to_field_if", MOVE_KEY, IN_TAGS, IN_FIELDS },
	{ "add_meta", "add_meta_if", ADD, .to = IN_META },
	{ "delete_meta", "delete_meta_if", DELETE, IN_META },
	{ "move_meta_to_tags", "move_meta_to_tag_if", MOVE_KEY, IN_META, IN_TAGS },
	{ "move_meta_to_fields", "move_meta_to_field_if", MOVE_KEY, IN_META, IN_FIELDS },
	{ "add_field", "add_field_if", ADD, .to = IN_FIELDS },
	{ "delete_field", "delete_field_if", DELETE, IN_FIELDS },
	{ "move_field_to_tags", "move_field_to_tag_if", MOVE_KEY, IN_FIELDS, IN_TAGS },
	{ "move_field_to_meta", "move_field_to_meta_if", MOVE_KEY, IN_FIELDS, IN_META },
	{ "rename", "rename_messages", RENAME_NAMED },
	{ "rename_if", "rename_messages_if", RENAME_IF },
	{ "change_unit_prefix", "change_unit_prefix", CHANGE_PREFIX },
	{ "normalize_unit", "normalize_units", NORMALIZE },
};

static void put(struct message *message, enum rule_place place, const char *key, const char *text)
{
	if (place == IN_FIELDS)
		message_set_field(message,
				  (struct message_field){ key, FIELD_STRING, .text = text });
	else if (place == IN_TAGS)
		message_set_tag(message, key, text);
	else
		message_set_meta(message, key, text);
}

static void take_out(struct message *message, enum rule_place place, const char *key)
{
	if (place == IN_FIELDS)
		message_remove_field(message, key);
	else
		pairs_remove(place == IN_TAGS ? &message->tags : &message->meta, key);
}

/* Returns NULL if the message has no such key in that place. */
static const char *get_text(struct message *message, enum rule_place place, const char *key)
{
	if (place != IN_FIELDS)
		return pairs_get(place == IN_TAGS ? &message->tags : &message->meta, key);

	const struct message_field *field = message_field(message, key);
	return field ? field_text(message, field) : NULL;
}

/* A rule without a key moves all the meta keys. */
static void move(struct message *message, const struct rule_stage *stage, const struct rule *rule)
{
	if (!rule->key) {
		FOR_EACH(meta, message->meta.items, message->meta.count)
			put(message, stage->to, meta->key, meta->value);
		message->meta.count = 0;
		return;
	}

	const char *text = get_text(message, stage->from, rule->key);
	if (text) {
		take_out(message, stage->from, rule->key);
		put(message, stage->to, rule->value, text);
	}
}

static void rename_to(struct message *message, const char *name)
{
	message_set_meta(message, "oldname", message->name);
	message->name = name;
}

static bool scale(struct message_field *value, const struct unit_prefix *from,
		  const struct unit_prefix *to)
{
	bool is_negative = value->type == FIELD_INT && value->integer < 0;
	uint64_t size = is_negative ? -value->natural : value->natural;

	if (value->type == FIELD_FLOAT) {
		value->real = prefix_convert(value->real, from, to);
		return true;
	}
	if (!prefix_convert_whole(&size, from, to,
				  value->type == FIELD_INT ? INT64_MAX : UINT64_MAX))
		return false;
	value->natural = is_negative ? -size : size;
	return true;
}

/* Without a prefix, the unit is only normalised. Returns false if the scaled value overflows. */
static bool change_unit(struct message *message, const struct unit_prefix *prefix)
{
	struct message_field *value = (struct message_field *)message_field(message, "value");
	const char *in_meta = pairs_get(&message->meta, "unit"),
		   *text = in_meta ?: pairs_get(&message->tags, "unit");
	char normal[UNIT_SIZE];
	struct unit unit;

	if (!value || !text || !unit_parse(text, &unit))
		return true;
	if (prefix && value->type <= FIELD_UINT && unit_takes_prefix(&unit)) {
		if (!scale(value, unit.prefix, prefix))
			return false;
		unit.prefix = prefix;
	}
	unit_format(&unit, normal);
	put(message, in_meta ? IN_META : IN_TAGS, "unit", message_keep(message, normal));
	return true;
}

static const struct rule *find_named(const struct rules *rules, const char *name)
{
	for (size_t low = 0, high = rules->count; low < high;) {
		const struct rule *middle = &rules->items[(low + high) / 2];
		int order = (unsigned char)*name - (unsigned char)*middle->name;

		if (order == 0)
			order = strcmp(name, middle->name);
		if (order == 0)
			return middle;
		if (order < 0)
			high = middle - rules->items;
		else
			low = middle - rules->items + 1;
	}
	return NULL;
}

static bool apply_rule(const struct rule_stage *stage, const struct rule *rule,
		       struct message *message, uint64_t *failure_count)
{
	switch (stage->action) {
	case DROP_TYPED:
		return strcasecmp(rule->value, message_type_names[message_type(message)]) != 0;
	case DROP_IF:
		return false;
	case ADD:
		put(message, stage->to, rule->key, rule->value);
		break;
	case DELETE:
		take_out(message, stage->from, rule->key);
		break;
	case MOVE_KEY:
		move(message, stage, rule);
		break;
	case RENAME_IF:
		rename_to(message, rule->value);
		break;
	default:
		*failure_count += !change_unit(message, rule->prefix);
	}
	return true;
}

static inline bool apply(struct processor *processor, struct message *message, bool runs_all_stages,
			 uint64_t *failure_count)
{
	bool is_kept = true;

	if (!processor)
		return true;
	FOR_EACH(step, processor->order, processor->order_count) {
		const struct rule_stage *stage = *step;
		const struct rules *rules = &processor->rules[stage - stages];

		if (stage->action == DROP_NAMED || stage->action == RENAME_NAMED) {
			const struct rule *rule = find_named(rules, message->name);

			if (rule && stage->action == DROP_NAMED)
				is_kept = false;
			else if (rule)
				rename_to(message, rule->value);
		} else {
			FOR_EACH(rule, rules->items, rules->count)
				if ((is_kept || runs_all_stages) &&
				    (!rule->name || str_equal(rule->name, message->name)) &&
				    condition_holds(&rule->condition, message, failure_count))
					is_kept &= apply_rule(stage, rule, message, failure_count);
		}
		if (!is_kept && !runs_all_stages)
			break;
	}
	return is_kept;
}

bool processor_apply(struct processor *processor, struct message *message, uint64_t *failure_count)
{
	return apply(processor, message, false, failure_count);
}

bool processor_apply_all(struct processor *processor, struct message *message,
			 uint64_t *failure_count)
{
	return apply(processor, message, true, failure_count);
}
