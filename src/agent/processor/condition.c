/* Binds the names in a condition to the parts of a message. */

#include "agent/processor/condition.h"

#include <string.h>

#include "base/duration.h"
#include "base/text.h"

enum part {
	TAGS,
	META,
	FIELDS,
	ANY,
	NAME,
	TYPE,
	TIME
};

struct value field_value(const struct message_field *field)
{
	switch (field ? (int)field->type : -1) {
	case FIELD_FLOAT:
		return FLOAT(field->real);
	case FIELD_INT:
		return INT(field->integer);
	case FIELD_UINT:
		return field->natural > INT64_MAX ? FLOAT((double)field->natural)
						  : INT(field->integer);
	case FIELD_BOOL:
		return BOOL(field->truth);
	case FIELD_STRING:
		return value_of_text(field->text);
	default:
		return NIL;
	}
}

/* cc-metric-collector's conditions write type-id as typeid, so both spellings find the tag. */
static struct value look_up_pair(const void *pairs, const char *key)
{
	const char *text = pairs_get(pairs, key);

	if (text)
		return value_of_text(text);

	bool is_subtype = *key == 's';
	const char *rest = str_after(key + is_subtype, "typeid");
	if (!rest || *rest)
		return NIL;
	return value_of_text(pairs_get(pairs, is_subtype ? "stype-id" : "type-id"));
}

static struct value look_up_field(const void *message, const char *key)
{
	return field_value(message_field(message, key));
}

static struct value find(const struct message *message, enum part part, const char *key)
{
	struct value value = NIL;

	if (part == TAGS || part == ANY)
		value = look_up_pair(&message->tags, key);
	if (part == META || (part == ANY && value.type == TYPE_NIL))
		value = look_up_pair(&message->meta, key);
	if (part == FIELDS || (part == ANY && value.type == TYPE_NIL))
		value = look_up_field(message, key);
	return value;
}

/* The low byte of `number` is the part, and the rest is where in the name the key starts. */
static struct value get_member(struct expr_run *run, const struct expr_binding *self,
			       UNUSED const struct value *arguments, UNUSED size_t count)
{
	return find(run->subject, self->number & 0xff, self->name + (self->number >> 8));
}

static struct value get_part(struct expr_run *run, const struct expr_binding *self,
			     UNUSED const struct value *arguments, UNUSED size_t count)
{
	const struct message *message = run->subject;

	switch (self->number) {
	case NAME:
		return value_of_text(message->name);
	case TYPE:
		return value_of_text(message_type_names[message_type(message)]);
	case TIME:
		return INT(message->time_ns / (int64_t)NS_PER_S);
	case FIELDS:
		return (struct value){ TYPE_MAP, .lookup = look_up_field, .map = message };
	default:
		return (struct value){ TYPE_MAP, .lookup = look_up_pair,
				       .map = self->number == TAGS ? &message->tags
								   : &message->meta };
	}
}

static struct value call_get(struct expr_run *run, const struct expr_binding *self,
			     const struct value *arguments, UNUSED size_t count)
{
	return arguments->type == TYPE_TEXT ? find(run->subject, self->number, arguments->text)
					    : expr_fail(run, "a key must be a text");
}

static struct value call_has(struct expr_run *run, const struct expr_binding *self,
			     const struct value *arguments, size_t count)
{
	return BOOL(call_get(run, self, arguments, count).type != TYPE_NIL);
}

static bool bind_method(const char *name, struct expr_binding *out)
{
	static const struct expr_binding methods[] = {
		{ get_part, 0, 0, NAME, .name = "Name" },
		{ call_has, 1, 1, TAGS, .name = "HasTag" },
		{ call_has, 1, 1, META, .name = "HasMeta" },
		{ call_has, 1, 1, FIELDS, .name = "HasField" },
		{ call_get, 1, 1, TAGS, .name = "GetTag" },
		{ call_get, 1, 1, META, .name = "GetMeta" },
		{ call_get, 1, 1, FIELDS, .name = "GetField" },
	};
	static const char *const objects[] = { "msg.", "message.", "metric." };

	FOR_EACH(object, objects, ARRAY_SIZE(objects)) {
		const char *method = str_after(name, *object);

		if (!method)
			continue;
		FOR_EACH(known, methods, ARRAY_SIZE(methods))
			if (str_equal(known->name, method)) {
				*out = *known;
				return true;
			}
	}
	return false;
}

/* Any other dash is a minus, any other dot a member, and a colon is that of a choice. */
static bool is_key(const char *key)
{
	return *key && (!key[strcspn(key, ".-:")] || str_has_word("type-id stype-id", key));
}

static bool bind_part(const char *name, struct expr_binding *out)
{
	static const struct {
		const char *word;
		enum part part;
	} words[] = { { "name", NAME },	     { "messagetype", TYPE }, { "msgtype", TYPE },
		      { "timestamp", TIME }, { "time", TIME },	      { "tag", TAGS },
		      { "tags", TAGS },	     { "meta", META },	      { "field", FIELDS },
		      { "fields", FIELDS } };

	FOR_EACH(known, words, ARRAY_SIZE(words)) {
		const char *rest = str_after(name, known->word);

		if (rest && !*rest)
			*out = (struct expr_binding){ get_part, .number = known->part };
		else if (rest && known->part < ANY && strchr("._", *rest) && is_key(rest + 1))
			*out = (struct expr_binding){ get_member,
						      .number = known->part | (rest + 1 - name)
										      << 8 };
		else
			continue;
		return true;
	}
	*out = (struct expr_binding){ get_member, .number = FIELDS };
	return str_has_word("value event log control query", name);
}

struct binding_context {
	const struct condition_names *names;
	const struct config_node *node;
};

/* A bare word is a tag that may be missing, so a typo in `name` or `value` would go unnoticed. */
static void warn_of_typo(const struct config_node *node, const char *word)
{
	FOR_EACH(meant, ((const char *const[]){ "name", "value" }), 2) {
		size_t length = strlen(*meant);

		if (text_distance(word, *meant) <= 1 ||
		    (strlen(word) == length && strspn(*meant, word) == length))
			node_warn(node,
				  "%.20s is read as a tag, meta key or field; did you mean %s?",
				  word, *meant);
	}
}

static bool bind(void *context, const char *name, bool is_call, struct expr_binding *out)
{
	const struct binding_context *given = context;
	const struct condition_names *names = given->names;

	if (is_call)
		return bind_method(name, out) ||
		       (names->scope && scope_bind(names->scope, name, true, out));
	if ((names->constants && constant_bind(names->constants, name, out)) ||
	    bind_part(name, out) ||
	    (names->more && names->more->bind(names->more->context, name, false, out)))
		return true;
	/* A message's own host name comes before the machine's. */
	if (names->scope && !str_equal(name, "hostname") &&
	    scope_bind(names->scope, name, false, out))
		return true;
	*out = (struct expr_binding){ get_member, .number = ANY };
	if (!is_key(name) || str_has_word("msg message metric", name))
		return false;
	warn_of_typo(given->node, name);
	return true;
}

int condition_compile(struct condition *out, const struct config_node *node, const char *text,
		      const struct condition_names *names, struct error *err)
{
	const char *word = text + strspn(text, " "),
		   *rest = str_after(word, "*") ?: str_after(word, "true");

	*out = (struct condition){ node };
	if (rest && !rest[strspn(rest, " ")])
		return 0;

	int rc = expr_compile(
		text, &(struct expr_names){ bind, &(struct binding_context){ names, node } },
		&out->expr, err);
	return rc < 0 ? node_wrap(node, err, rc) : 0;
}

bool condition_test(struct condition *condition, const struct message *message,
		    uint64_t *failure_count)
{
	bool holds;
	const char *fault = expr_test(condition->expr, message, &holds);

	*failure_count += fault != NULL;
	if (fault && !condition->has_warned && !atomic_exchange(&condition->has_warned, true))
		node_warn(condition->node, "counts as false for %.80s: %s", message->name, fault);
	return holds;
}
