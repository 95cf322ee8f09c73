/* The line protocol's writer, with a fast path for short names that need no escaping. */

#include "agent/metric/encode.h"

#include <math.h>
#include <string.h>

#include "agent/metric/number.h"
#include "agent/metric/plain.h"
#include "base/text.h"

static void add_escaped(struct buf *out, const char *text, size_t length, const char *special)
{
	for (const char *end = text + length; text < end;) {
		size_t plain = MIN(strcspn(text, special), (size_t)(end - text));

		buf_add(out, text, plain);
		text += plain;
		if (text < end)
			buf_add(out, (char[]){ '\\', *text++ }, 2);
	}
}

static bool is_blank_name(const char *text)
{
	return !text[0] || (text[0] == '\\' && !text[strspn(text, "\\")]);
}

static void add_odd_name(struct buf *out, const char *text, const char *special)
{
	AUTO_BUF struct buf safe = { 0 };
	bool has_controls = false;

	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		has_controls |= *at < ' ' || *at == 0x7f;
	if (has_controls || !text_is_utf8(text)) {
		text_add_printable(&safe, text);
		out->failed |= safe.failed;
		text = buf_str(&safe);
	}

	size_t length = strlen(text);
	while (length && text[length - 1] == '\\')
		length--;
	add_escaped(out, text, length, special);
}

/* `lead` is 0 for none. */
static void add_name(struct buf *out, char lead, const char *text, const char *special)
{
	size_t count = 0;

	while (is_plain(text[count]))
		count++;
	buf_add(out, &lead, lead != 0);
	if (text[count])
		add_odd_name(out, text, special);
	else
		buf_add(out, text, count);
}

static inline void add_short_name(struct buf *out, char lead, const char *text, const char *special)
{
	size_t count = plain_may_step(text) && out->capacity - out->length > PLAIN_STEP + 2
			       ? plain_count(text)
			       : PLAIN_STEP;

	if (count == PLAIN_STEP || text[count]) {
		add_name(out, lead, text, special);
		return;
	}

	char *at = out->data + out->length;
	*at = lead;
	memcpy(at + (lead != 0), text, PLAIN_STEP);
	out->length += (lead != 0) + count;
}

static char *put_number(char *out, const struct message_field *field)
{
	switch (field->type) {
	case FIELD_FLOAT:
		return number_put_float(out, field->real);
	case FIELD_INT:
		return number_put_int(out, field->integer);
	case FIELD_UINT:
		return number_put_uint(out, field->natural);
	default:
		return stpcpy(out, field->truth ? "true" : "false");
	}
}

const char *field_text(struct message *message, const struct message_field *field)
{
	char text[NUMBER_SIZE];

	if (field->type == FIELD_STRING)
		return field->text;
	*put_number(text, field) = '\0';
	return message_keep(message, text);
}

static void add_value(struct buf *out, struct message_field field,
		      const struct metric_line_format *format)
{
	if (field.type == FIELD_STRING) {
		AUTO_BUF struct buf valid = { 0 };

		if (!text_is_utf8(field.text))
			text_add_utf8(&valid, field.text);
		buf_puts(out, "=\"");
		add_escaped(out, valid.data ?: field.text, valid.length ?: strlen(field.text),
			    "\"\\");
		buf_puts(out, "\"");
		return;
	}
	if (field.type == FIELD_UINT && format->has_no_uints)
		field = field.natural > INT64_MAX ? VALUE_FLOAT((double)field.natural)
						  : VALUE_INT(field.integer);

	char *at = buf_reserve(out, NUMBER_SIZE + 2);
	if (!at)
		return;
	*at = '=';
	at = put_number(at + 1, &field);
	*at = field.type == FIELD_INT ? 'i' : 'u';
	buf_end_at(out, at + (field.type == FIELD_INT || field.type == FIELD_UINT));
}

static const char *find_fault(const struct message *message)
{
	if (message->is_overfull)
		return "it has more than 256 tags, meta keys or fields";
	if (is_blank_name(message->name) || message->name[0] == '#')
		return "its name is empty, or starts with #";
	FOR_EACH(field, message->fields, message->field_count)
		if (is_blank_name(field->key))
			return "a field has no key";
		else if (field->type == FIELD_FLOAT && !isfinite(field->real))
			return "its value is not a finite number";
	return message->field_count ? NULL : "it has no field";
}

const char *line_encode(struct buf *out, const struct message *message,
			const struct metric_line_format *format)
{
	const char *fault = find_fault(message);

	if (fault)
		return fault;
	add_short_name(out, 0, message->name, ", ");
	FOR_EACH(tag, message->tags.items, message->tags.count) {
		if (is_blank_name(tag->key) || is_blank_name(tag->value))
			continue;
		add_short_name(out, ',', tag->key, ",= ");
		add_short_name(out, '=', tag->value, ",= ");
	}
	FOR_EACH(field, message->fields, message->field_count) {
		add_short_name(out, field == message->fields ? ' ' : ',', field->key, ",= ");
		add_value(out, *field, format);
	}

	char *at = buf_reserve(out, NUMBER_SIZE + 2);
	if (at) {
		*at = ' ';
		at = number_put_int(at + 1, message->time_ns / format->precision_ns);
		*at = '\n';
		buf_end_at(out, at + 1);
	}
	return NULL;
}
