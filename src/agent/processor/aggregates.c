/* Collects the values that match each aggregate's condition, and evaluates its function on them. */

#include "agent/processor/aggregates.h"

#include <string.h>

#include "base/duration.h"

#define COPY "<copy>"

/* The values that a name in a function refers to. */
struct list {
	char *name; /* "values", "metrics", or that of a metric */
	struct value *items;
	size_t count;
};

struct copy {
	const struct config_node *node; /* a member of tags or meta */
	bool is_meta;
	char *text; /* from the last match */
};

struct aggregate {
	const struct aggregates *owner;
	const char *name;
	const struct config_node *when, *function, *tags, *meta;
	struct condition condition;
	struct expr *expr;
	struct list *lists;
	size_t list_count;
	struct copy *copies;
	size_t copy_count;
	bool has_match, has_warned;
	bool is_incomplete; /* memory ran out in this interval */
};

struct aggregates {
	struct scope *scope;
	int64_t times_ns[2]; /* of the interval */
	size_t count;
	struct aggregate items[];
};

static struct value get_time(UNUSED struct expr_run *run, const struct expr_binding *self,
			     UNUSED const struct value *arguments, UNUSED size_t count)
{
	return INT(*(const int64_t *)self->data / (int64_t)NS_PER_S);
}

static bool bind_time(void *context, const char *name, UNUSED bool is_call,
		      struct expr_binding *out)
{
	const struct aggregate *aggregate = context;

	*out = (struct expr_binding){ get_time, .data = &aggregate->owner->times_ns[*name == 'e'] };
	return str_has_word("starttime endtime", name);
}

static struct value get_list(struct expr_run *run, const struct expr_binding *self,
			     UNUSED const struct value *arguments, UNUSED size_t count)
{
	const struct list *list = &((const struct aggregate *)run->subject)->lists[self->number];

	if (!list->count)
		return expr_fail(run, "no metric of a name that it uses has matched");
	return (struct value){ TYPE_LIST, .items = list->items, .count = list->count };
}

static bool bind_function(void *context, const char *name, bool is_call, struct expr_binding *out)
{
	struct aggregate *aggregate = context;
	size_t index = 0;

	if (scope_bind(aggregate->owner->scope, name, is_call, out) ||
	    (!is_call && bind_time(context, name, false, out)))
		return true;
	if (is_call || name[strcspn(name, ".-:")])
		return false;
	while (index < aggregate->list_count && !str_equal(aggregate->lists[index].name, name))
		index++;
	*out = (struct expr_binding){ get_list, .number = index };
	if (index < aggregate->list_count)
		return true;

	AUTO_FREE char *copy = strdup(name);
	struct list *list = copy ? ARRAY_PUSH(aggregate->lists, aggregate->list_count) : NULL;
	if (list)
		list->name = MOVE(copy);
	return list;
}

static int read_aggregate(struct aggregate *aggregate, const struct config_node *node,
			  struct error *err)
{
	static const struct option_row rows[] = {
		{ "name", option_name, offsetof(struct aggregate, name), true },
		{ "if", option_text_node, offsetof(struct aggregate, when), true },
		{ "function", option_text_node, offsetof(struct aggregate, function), true },
		{ "tags", option_pairs, offsetof(struct aggregate, tags) },
		{ "meta", option_pairs, offsetof(struct aggregate, meta) },
		{ 0 },
	};
	struct condition_names names = { .scope = aggregate->owner->scope,
					 .more = &(struct expr_names){ bind_time, aggregate } };
	int rc = options_read(node, rows, aggregate, err);

	if (rc < 0)
		return rc;
	rc = condition_compile(&aggregate->condition, aggregate->when, aggregate->when->text,
			       &names, err);

	if (rc < 0)
		return rc;
	rc = expr_compile(aggregate->function->text,
			  &(struct expr_names){ bind_function, aggregate }, &aggregate->expr, err);
	if (rc < 0)
		return node_wrap(aggregate->function, err, rc);
	for (int is_meta = 0; is_meta < 2; is_meta++)
		NODE_FOR_EACH(pair, is_meta ? aggregate->meta : aggregate->tags) {
			struct copy *copy = ARRAY_PUSH(aggregate->copies, aggregate->copy_count);

			if (!copy)
				return error_no_memory(err);
			*copy = (struct copy){ pair, is_meta };
		}
	return 0;
}

DEFINE_AUTO(struct aggregates *, aggregates_free)

int aggregates_new(const struct config_node *list, struct scope *scope, struct aggregates **out,
		   struct error *err)
{
	size_t size = sizeof(struct aggregates) + list->count * sizeof(struct aggregate);
	AUTO(aggregates_free) struct aggregates *aggregates = calloc(1, size);

	if (!aggregates)
		return error_no_memory(err);
	aggregates->scope = scope;
	NODE_FOR_EACH(node, list) {
		struct aggregate *aggregate = &aggregates->items[aggregates->count++];

		aggregate->owner = aggregates;

		int rc = read_aggregate(aggregate, node, err);
		if (rc < 0)
			return rc;
	}
	*out = MOVE(aggregates);
	return 0;
}

void aggregates_begin(struct aggregates *aggregates, int64_t start_ns, int64_t end_ns)
{
	aggregates->times_ns[0] = start_ns;
	aggregates->times_ns[1] = end_ns;
	FOR_EACH(aggregate, aggregates->items, aggregates->count) {
		FOR_EACH(list, aggregate->lists, aggregate->list_count) {
			FOR_EACH(item, list->items, list->count)
				if (item->type == TYPE_TEXT)
					free((char *)item->text);
			free(MOVE(list->items));
			list->count = 0;
		}
		FOR_EACH(copy, aggregate->copies, aggregate->copy_count)
			free(MOVE(copy->text));
		aggregate->has_match = aggregate->is_incomplete = false;
	}
}

static void take(struct aggregate *aggregate, const struct message *message, struct value value)
{
	aggregate->has_match = true;
	FOR_EACH(list, aggregate->lists, aggregate->list_count) {
		bool has_names = str_equal(list->name, "metrics");

		if (!has_names && !str_equal(list->name, "values") &&
		    !str_equal(list->name, message->name))
			continue;

		struct value *item = ARRAY_PUSH(list->items, list->count);
		if (item)
			*item = has_names ? value_of_text(strdup(message->name)) : value;
		aggregate->is_incomplete |= !item;
	}
	FOR_EACH(copy, aggregate->copies, aggregate->copy_count) {
		const char *text =
			pairs_get(copy->is_meta ? &message->meta : &message->tags, copy->node->key);

		if (!str_equal(copy->node->text, COPY) || !text ||
		    (copy->text && str_equal(copy->text, text)))
			continue;
		free(copy->text);
		copy->text = strdup(text);
		aggregate->is_incomplete |= !copy->text;
	}
}

void aggregates_take(struct aggregates *aggregates, const struct message *message,
		     uint64_t *failure_count)
{
	struct value value = field_value(message_field(message, "value"));

	if (value.type != TYPE_INT && value.type != TYPE_FLOAT)
		return;
	FOR_EACH(aggregate, aggregates->items, aggregates->count)
		if (condition_holds(&aggregate->condition, message, failure_count))
			take(aggregate, message, value);
}

void aggregates_send(struct aggregates *aggregates, struct message_emitter *out,
		     uint64_t *failure_count)
{
	FOR_EACH(aggregate, aggregates->items, aggregates->count) {
		struct message message;
		struct value value;

		if (!aggregate->has_match)
			continue;

		const char *fault = aggregate->is_incomplete
					    ? "out of memory"
					    : expr_value(aggregate->expr, aggregate, &value);
		if (fault) {
			if (!aggregate->has_warned)
				node_warn(aggregate->function, "%s has no value: %s",
					  aggregate->name, fault);
			aggregate->has_warned = true;
			++*failure_count;
			continue;
		}
		message_start(&message, aggregate->name, aggregates->times_ns[0]);
		FOR_EACH(copy, aggregate->copies, aggregate->copy_count) {
			const char *text =
				str_equal(copy->node->text, COPY) ? copy->text : copy->node->text;

			if (text && copy->is_meta)
				message_set_meta(&message, copy->node->key, text);
			else if (text)
				message_set_tag(&message, copy->node->key, text);
		}
		message_set_field(&message, value.type == TYPE_INT ? VALUE_INT(value.integer)
								   : VALUE_FLOAT(value.real));
		out->emit(out, &message);
	}
}

void aggregates_free(struct aggregates *aggregates)
{
	if (!aggregates)
		return;
	aggregates_begin(aggregates, 0, 0);
	FOR_EACH(aggregate, aggregates->items, aggregates->count) {
		FOR_EACH(list, aggregate->lists, aggregate->list_count)
			free(list->name);
		free(aggregate->lists);
		free(aggregate->copies);
		expr_free(aggregate->condition.expr);
		expr_free(aggregate->expr);
	}
	free(aggregates);
}
