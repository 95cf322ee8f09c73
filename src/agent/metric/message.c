/* Keeps a message's tags, meta keys and fields in sorted arrays. */

#include "agent/metric/message.h"

#include <string.h>

const char *const message_type_names[] = {
	"metric", "event", "log", "control", "query", "unknown"
};
const char *const message_type_fields[] = { "value", "event", "log", "control", "query" };

void message_start(struct message *message, const char *name, int64_t time_ns)
{
	message->name = name;
	message->time_ns = time_ns;
	message->is_overfull = false;
	message->tags.count = message->meta.count = message->field_count = message->kept_bytes = 0;
}

static void copy_pairs(struct message_pairs *to, const struct message_pairs *from)
{
	to->count = from->count;
	memcpy(to->items, from->items, from->count * sizeof(from->items[0]));
}

void message_copy(struct message *to, const struct message *from)
{
	message_start(to, from->name, from->time_ns);
	to->is_overfull = from->is_overfull;
	copy_pairs(&to->tags, &from->tags);
	copy_pairs(&to->meta, &from->meta);
	to->field_count = from->field_count;
	memcpy(to->fields, from->fields, from->field_count * sizeof(from->fields[0]));
}

/*
 * Finds or makes the slot for `key` in a sorted array, or returns NULL if the array is full. Each
 * element starts with a pointer to its key.
 */
static void *make_room(void *array, size_t *count, size_t limit, size_t size, const char *key)
{
	char *end = (char *)array + *count * size, *at = end;

	/* The search starts at the end, as keys mostly arrive in order. */
	for (; at != array; at -= size) {
		const char *other = *(const char **)(at - size);
		int order = (unsigned char)*other - (unsigned char)*key;

		if (order == 0)
			order = strcmp(other, key);

		if (order == 0)
			return at - size;
		if (order < 0)
			break;
	}
	if (*count == limit)
		return NULL;
	if (at != end)
		memmove(at + size, at, end - at);
	++*count;
	return at;
}

static bool set_pair(struct message_pairs *pairs, const char *key, const char *value)
{
	struct message_pair *pair =
		make_room(pairs->items, &pairs->count, PAIR_LIMIT, sizeof(*pair), key);

	if (pair)
		*pair = (struct message_pair){ key, value };
	return pair;
}

void message_set_tag(struct message *message, const char *key, const char *value)
{
	message->is_overfull |= !set_pair(&message->tags, key, value);
}

void message_set_meta(struct message *message, const char *key, const char *value)
{
	message->is_overfull |= !set_pair(&message->meta, key, value);
}

void message_set_field(struct message *message, struct message_field field)
{
	struct message_field *place = make_room(message->fields, &message->field_count, FIELD_LIMIT,
						sizeof(field), field.key);

	if (place)
		*place = field;
	message->is_overfull |= !place;
}

const char *message_keep(struct message *message, const char *text)
{
	size_t size = strlen(text) + 1;

	message->is_overfull |= size > sizeof(message->kept) - message->kept_bytes;
	if (message->is_overfull)
		return "";
	message->kept_bytes += size;
	return memcpy(message->kept + message->kept_bytes - size, text, size);
}

const struct message_field *message_field(const struct message *message, const char *key)
{
	FOR_EACH(field, message->fields, message->field_count)
		if (field->key[0] == key[0] && strcmp(field->key, key) == 0)
			return field;
	return NULL;
}

void message_remove_field(struct message *message, const char *key)
{
	struct message_field *field = (struct message_field *)message_field(message, key);

	if (field)
		memmove(field, field + 1,
			(message->fields + --message->field_count - field) * sizeof(*field));
}

enum message_type message_type(const struct message *message)
{
	enum message_type type = 0;

	while (type < MESSAGE_UNKNOWN && !message_field(message, message_type_fields[type]))
		type++;
	return type;
}

const char *pairs_get(const struct message_pairs *pairs, const char *key)
{
	FOR_EACH(pair, pairs->items, pairs->count)
		if (pair->key[0] == key[0] && strcmp(pair->key, key) == 0)
			return pair->value;
	return NULL;
}

void pairs_remove(struct message_pairs *pairs, const char *key)
{
	size_t kept = 0;

	FOR_EACH(pair, pairs->items, pairs->count)
		if (pair->key[0] != key[0] || strcmp(pair->key, key) != 0)
			pairs->items[kept++] = *pair;
	pairs->count = kept;
}
