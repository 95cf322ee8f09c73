/* Turns configuration nodes into values of the expression language. */

#include "agent/processor/constant.h"

static const struct processor_constant *find_member(const struct processor_constant *object,
						    const char *key)
{
	const struct processor_constant *found = NULL;

	FOR_EACH(member, object->members, object->count)
		found = str_equal(member->key, key) ? member : found;
	return found;
}

static struct value look_up(const void *object, const char *key)
{
	const struct processor_constant *member = find_member(object, key);

	return member ? member->value : NIL;
}

/* NOLINTBEGIN(misc-no-recursion): a document's depth has a limit */
static struct value scalar_value(const struct config_node *node)
{
	switch (node->kind) {
	case NODE_BOOL:
		return BOOL(node->text[0] == 't');
	case NODE_NUMBER:
		return value_as_number(value_of_text(node->text));
	case NODE_STRING:
		return value_of_text(node->text);
	default:
		return NIL;
	}
}

int constant_read(struct processor_constant *out, const struct config_node *node, struct error *err)
{
	*out = (struct processor_constant){ node->key, scalar_value(node) };
	if (node->kind != NODE_LIST && node->kind != NODE_OBJECT)
		return 0;
	out->members = calloc(node->count + 1, sizeof(*out->members));
	out->items = calloc(node->count + 1, sizeof(*out->items));
	if (!out->members || !out->items) {
		constant_free(out);
		return error_no_memory(err);
	}
	NODE_FOR_EACH(item, node) {
		int rc = constant_read(&out->members[out->count++], item, err);

		if (rc < 0) {
			constant_free(out);
			return rc;
		}
		out->items[item->index] = out->members[item->index].value;
	}
	out->value = node->kind == NODE_LIST
			     ? (struct value){ TYPE_LIST, .items = out->items, .count = out->count }
			     : (struct value){ TYPE_MAP, .lookup = look_up, .map = out };
	return 0;
}

void constant_free(struct processor_constant *constant)
{
	FOR_EACH(member, constant->members, constant->count)
		constant_free(member);
	free(constant->members);
	free(constant->items);
	*constant = (struct processor_constant){ 0 };
}
/* NOLINTEND(misc-no-recursion) */

static struct value get_constant(UNUSED struct expr_run *run, const struct expr_binding *self,
				 UNUSED const struct value *arguments, UNUSED size_t count)
{
	return ((const struct processor_constant *)self->data)->value;
}

bool constant_bind(const struct processor_constant *object, const char *name,
		   struct expr_binding *out)
{
	*out = (struct expr_binding){ get_constant, .data = find_member(object, name) };
	return out->data;
}
