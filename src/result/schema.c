/* Writing a record as JSON, by its table. */
#include "result/schema.h"

#include <assert.h>
#include <string.h>

#include "base/text.h"
#include "result/noise.h"

/* The recursion follows the tables, so the input cannot deepen it. */
/* NOLINTBEGIN(misc-no-recursion) */

bool schema_is_array(const struct schema_field *field)
{
	return field->type == SCHEMA_LIST || field->type == SCHEMA_ROWS ||
	       field->type == SCHEMA_VALUES || field->type == SCHEMA_MAP;
}

static bool is_empty(const struct schema_field *field, const void *record)
{
	const char *place = (const char *)record + field->offset;

	if (schema_is_array(field))
		return SCHEMA_MEMBER(const size_t, record, field->count_offset) == 0;
	if (field->type == SCHEMA_OPTIONAL_DOUBLE)
		return !SCHEMA_MEMBER(const struct result_optional_double, record, field->offset)
				.is_known;
	if (field->type == SCHEMA_GROUP || field->type == SCHEMA_INLINE) {
		for (const struct schema_field *member = field->fields; member->type; member++)
			if (!is_empty(member, place))
				return false;
		return true;
	}
	if (field->type == SCHEMA_CHARS)
		return !place[0];
	for (size_t i = 0; i < field->size; i++)
		if (place[i])
			return false;
	return true;
}

/* json-c escapes only what JSON demands, but a result may be printed on a terminal. */
static json_object *new_text(const char *text)
{
	AUTO_BUF struct buf clean = { 0 }, quoted = { 0 };

	text_add_utf8(&clean, text ? text : "");
	if (clean.failed)
		return NULL;

	AUTO(json_object_put) json_object *string = json_object_new_string(buf_str(&clean));
	if (!string || !text_has_control(buf_str(&clean)))
		return MOVE(string);
	text_add_json(&quoted, buf_str(&clean));

	char *escaped = buf_take(&quoted);
	if (!escaped)
		return NULL;
	json_object_set_serializer(string, json_object_userdata_to_json_string, escaped,
				   json_object_free_userdata);
	return MOVE(string);
}

/* Without memory, json-c may leave out parts and return the rest. Only errno shows that. */
const char *schema_to_text(json_object *object, int style)
{
	errno = 0;

	const char *text = json_object_to_json_string_ext(object, style);
	return errno == ENOMEM ? NULL : text;
}

static json_object *new_double(double value)
{
	char digits[32];

	STR_FORMAT(digits, "%.15g", value);
	return json_object_new_double_s(value, digits);
}

/* Takes over `value`, which is NULL if memory ran out. A NULL key appends to an array. */
static int put(json_object *parent, const char *key, json_object *value)
{
	if (!value)
		return -ENOMEM;

	int rc = key ? json_object_object_add(parent, key, value)
		     : json_object_array_add(parent, value);
	if (rc != 0) {
		json_object_put(value);
		return -ENOMEM;
	}
	return 0;
}

static json_object *write_value(const struct schema_field *field, const void *record);

static json_object *write_object(const struct schema_field *fields, const void *record)
{
	AUTO(json_object_put) json_object *object = json_object_new_object();

	if (!object || schema_write(fields, record, object) < 0)
		return NULL;
	return MOVE(object);
}

static json_object *write_row(const struct schema_field *cells, const void *record)
{
	AUTO(json_object_put) json_object *row = json_object_new_array();

	if (!row)
		return NULL;
	for (const struct schema_field *cell = cells; cell->type; cell++)
		if (put(row, NULL, write_value(cell, record)) < 0)
			return NULL;
	return MOVE(row);
}

static int put_element(const struct schema_field *field, json_object *array, const char *element)
{
	switch (field->type) {
	case SCHEMA_MAP:
		return put(array, element + field->fields[0].offset,
			   write_value(&field->fields[1], element));
	case SCHEMA_VALUES:
		return put(array, NULL, write_value(field->fields, element));
	case SCHEMA_ROWS:
		return put(array, NULL, write_row(field->fields, element));
	default:
		return put(array, NULL, write_object(field->fields, element));
	}
}

/* Returns an array that prints as `array` does, but on one line. */
static json_object *flatten(json_object *array)
{
	const char *text = schema_to_text(array, JSON_C_TO_STRING_PLAIN);

	if (!text)
		return NULL;

	AUTO_FREE char *copy = strdup(text);
	AUTO(json_object_put) json_object *flat = json_object_new_array();
	if (!copy || !flat)
		return NULL;
	json_object_set_serializer(flat, json_object_userdata_to_json_string, MOVE(copy),
				   json_object_free_userdata);
	return MOVE(flat);
}

static json_object *write_array(const struct schema_field *field, const void *record)
{
	const char *elements = SCHEMA_MEMBER(const char *const, record, field->offset);
	size_t count = SCHEMA_MEMBER(const size_t, record, field->count_offset);
	bool holds_numbers = field->type == SCHEMA_ROWS ||
			     (field->type == SCHEMA_VALUES && field->fields->type == SCHEMA_U64);
	AUTO(json_object_put)
	json_object *array =
		field->type == SCHEMA_MAP ? json_object_new_object() : json_object_new_array();

	if (!array)
		return NULL;
	for (size_t i = 0; i < count; i++)
		if (put_element(field, array, elements + i * field->size) < 0)
			return NULL;
	return holds_numbers ? flatten(array) : MOVE(array);
}

static json_object *write_enum(const struct schema_field *field, const void *record)
{
	unsigned value = SCHEMA_MEMBER(const unsigned, record, field->offset);

	if (field->is_open && value == field->unrecognised_value)
		return new_text(SCHEMA_MEMBER(const char *const, record, field->word_offset));
	return new_text(field->names[value]);
}

static json_object *write_value(const struct schema_field *field, const void *record)
{
	switch (field->type) {
	case SCHEMA_U64:
		return json_object_new_uint64(SCHEMA_MEMBER(const uint64_t, record, field->offset));
	case SCHEMA_INT:
		return json_object_new_int(SCHEMA_MEMBER(const int, record, field->offset));
	case SCHEMA_DOUBLE:
	case SCHEMA_OPTIONAL_DOUBLE:
		return new_double(SCHEMA_MEMBER(const double, record, field->offset));
	case SCHEMA_BOOL:
		return json_object_new_boolean(SCHEMA_MEMBER(const bool, record, field->offset));
	case SCHEMA_CHARS:
		return new_text((const char *)record + field->offset);
	case SCHEMA_STRING:
		return new_text(SCHEMA_MEMBER(const char *const, record, field->offset));
	case SCHEMA_ENUM:
		return write_enum(field, record);
	case SCHEMA_GROUP:
		return write_object(field->fields, (const char *)record + field->offset);
	default:
		assert(schema_is_array(field));
		return write_array(field, record);
	}
}

static int write_field(const struct schema_field *field, const void *record, json_object *object)
{
	if (field->applies && !field->applies(record, field))
		return 0;
	if (field->type == SCHEMA_CONVERTED)
		return field->write(record, object);
	if (field->type == SCHEMA_INLINE)
		return schema_write(field->fields, (const char *)record + field->offset, object);
	if (field->optional && is_empty(field, record))
		return 0;
	return put(object, field->key, write_value(field, record));
}

int schema_write(const struct schema_field *fields, const void *record, json_object *object)
{
	for (const struct schema_field *field = fields; field->type; field++) {
		int rc = write_field(field, record, object);

		if (rc < 0)
			return rc;
	}
	return 0;
}

/* NOLINTEND(misc-no-recursion) */
