#include "result/schema.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "result/noise.h"

/* The recursion follows the tables, so the input cannot deepen it. */
/* NOLINTBEGIN(misc-no-recursion) */

#define AT(type, record, offset) (*(__typeof__(type) *)((char *)(record) + (offset)))

static bool is_array(const struct schema_field *field)
{
	return field->type >= SCHEMA_LIST;
}

static bool is_empty(const struct schema_field *field, const void *record)
{
	const char *place = (const char *)record + field->offset;

	if (is_array(field))
		return AT(const size_t, record, field->count_offset) == 0;
	if (field->type == SCHEMA_OPTIONAL_DOUBLE)
		return !AT(const struct result_optional_double, record, field->offset).is_known;
	if (field->type == SCHEMA_GROUP) {
		for (const struct schema_field *member = field->fields; member->type; member++)
			if (!is_empty(member, place))
				return false;
		return true;
	}
	for (size_t i = 0; i < (field->type == SCHEMA_CHARS ? 1 : field->size); i++)
		if (place[i])
			return false;
	return true;
}

/* json-c escapes only what JSON demands, but a result may be printed on a terminal. */
static json_object *new_text(const char *text)
{
	AUTO_BUF struct buf clean = { 0 }, quoted = { 0 };

	text_add_utf8(&clean, text ? text : "");

	AUTO(json_object_put)
	json_object *string = clean.failed ? NULL : json_object_new_string(buf_str(&clean));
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

/* json-c may leave out what it has no memory for, and return the rest. */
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

/* Takes `value`, which is NULL if it could not be made. A NULL key appends to an array. */
static int put(json_object *parent, const char *key, json_object *value)
{
	if (value && (key ? json_object_object_add(parent, key, value)
			  : json_object_array_add(parent, value)) == 0)
		return 0;
	json_object_put(value);
	return -ENOMEM;
}

static json_object *write_value(const struct schema_field *field, const void *record);

static json_object *write_element(const struct schema_field *field, const void *element)
{
	if (field->type == SCHEMA_VALUES)
		return write_value(field->fields, element);

	bool is_row = field->type == SCHEMA_ROWS;
	AUTO(json_object_put)
	json_object *out = is_row ? json_object_new_array() : json_object_new_object();
	int rc = !out ? -ENOMEM : is_row ? 0 : schema_write(field->fields, element, out);

	for (const struct schema_field *cell = field->fields; is_row && rc == 0 && cell->type;
	     cell++)
		rc = put(out, NULL, write_value(cell, element));
	return rc == 0 ? MOVE(out) : NULL;
}

/* Long lists of numbers stay on one line. */
static json_object *flatten(json_object *array)
{
	const char *text = schema_to_text(array, JSON_C_TO_STRING_PLAIN);
	char *copy = text ? strdup(text) : NULL;
	json_object *flat = copy ? json_object_new_array() : NULL;

	if (flat)
		json_object_set_serializer(flat, json_object_userdata_to_json_string, copy,
					   json_object_free_userdata);
	else
		free(copy);
	return flat;
}

static json_object *write_array(const struct schema_field *field, const void *record)
{
	bool is_map = field->type == SCHEMA_MAP;
	AUTO(json_object_put)
	json_object *out = is_map ? json_object_new_object() : json_object_new_array();
	const char *elements = AT(const char *const, record, field->offset);

	for (size_t i = 0; out && i < AT(const size_t, record, field->count_offset); i++) {
		const char *element = elements + i * field->size;
		int rc = is_map ? put(out, element + field->fields[0].offset,
				      write_value(&field->fields[1], element))
				: put(out, NULL, write_element(field, element));
		if (rc < 0)
			return NULL;
	}
	return out && field->type == SCHEMA_ROWS ? flatten(out) : MOVE(out);
}

static json_object *write_value(const struct schema_field *field, const void *record)
{
	switch (field->type) {
	case SCHEMA_U64:
		return json_object_new_uint64(AT(const uint64_t, record, field->offset));
	case SCHEMA_INT:
		return json_object_new_int(AT(const int, record, field->offset));
	case SCHEMA_DOUBLE:
	case SCHEMA_OPTIONAL_DOUBLE:
		return new_double(AT(const double, record, field->offset));
	case SCHEMA_BOOL:
		return json_object_new_boolean(AT(const bool, record, field->offset));
	case SCHEMA_CHARS:
		return new_text((const char *)record + field->offset);
	case SCHEMA_STRING:
		return new_text(AT(const char *const, record, field->offset));
	case SCHEMA_ENUM:
		return new_text(field->names[AT(const unsigned, record, field->offset)]);
	case SCHEMA_GROUP:
		return write_element(field, (const char *)record + field->offset);
	default:
		return write_array(field, record);
	}
}

int schema_write(const struct schema_field *fields, const void *record, json_object *object)
{
	int rc = 0;

	for (const struct schema_field *field = fields; rc == 0 && field->type; field++) {
		if (field->applies && !field->applies(record, field))
			continue;
		if (field->type == SCHEMA_INLINE)
			rc = schema_write(field->fields, (const char *)record + field->offset,
					  object);
		else if (!field->optional || !is_empty(field, record))
			rc = put(object, field->key, write_value(field, record));
	}
	return rc;
}

static int expect(json_object *value, json_type type, const char *words, struct error *err)
{
	return json_object_is_type(value, type) ? 0 : error_set(err, EINVAL, "expected %s", words);
}

static int read_value(const struct schema_field *field, json_object *value, void *record,
		      struct error *err);

static int read_element(const struct schema_field *field, json_object *value, void *element,
			struct error *err)
{
	if (field->type == SCHEMA_VALUES)
		return read_value(field->fields, value, element, err);
	if (field->type != SCHEMA_ROWS)
		return schema_read(field->fields, value, element, err);

	int rc = expect(value, json_type_array, "a list", err);
	for (size_t i = 0; rc == 0 && field->fields[i].type; i++)
		rc = read_value(&field->fields[i], json_object_array_get_idx(value, i), element,
				err);
	return rc;
}

static char *push_element(const struct schema_field *field, void *record)
{
	return array_push(&AT(void *, record, field->offset),
			  &AT(size_t, record, field->count_offset), field->size);
}

static int read_list(const struct schema_field *field, json_object *list, void *record,
		     struct error *err)
{
	int rc = expect(list, json_type_array, "a list", err);

	for (size_t i = 0; rc == 0 && i < json_object_array_length(list); i++) {
		char *element = push_element(field, record);

		if (!element)
			return error_no_memory(err);
		rc = read_element(field, json_object_array_get_idx(list, i), element, err);
		if (rc < 0)
			error_prefix(err, "item %zu", i + 1);
	}
	return rc;
}

static int read_map(const struct schema_field *field, json_object *map, void *record,
		    struct error *err)
{
	int rc = expect(map, json_type_object, "an object", err);

	if (rc < 0)
		return rc;
	json_object_object_foreach(map, key, value)
	{
		char *element = push_element(field, record);

		if (!element)
			return error_no_memory(err);
		str_copy(element + field->fields[0].offset, field->fields[0].size, key);
		rc = read_value(&field->fields[1], value, element, err);
		if (rc < 0)
			return error_wrap(err, rc, "\"%s\"", key);
	}
	return 0;
}

static int read_number(const struct schema_field *field, json_object *value, void *record,
		       struct error *err)
{
	bool is_whole = json_object_is_type(value, json_type_int);
	int64_t whole = json_object_get_int64(value); /* saturates */
	double real = json_object_get_double(value);

	if (field->type == SCHEMA_OPTIONAL_DOUBLE)
		AT(struct result_optional_double, record, field->offset).is_known = true;
	if (field->type == SCHEMA_DOUBLE || field->type == SCHEMA_OPTIONAL_DOUBLE) {
		if ((!is_whole && !json_object_is_type(value, json_type_double)) || !isfinite(real))
			return error_set(err, EINVAL, "expected a number");
		AT(double, record, field->offset) = real;
	} else if (field->type == SCHEMA_INT) {
		if (!is_whole || whole < INT_MIN || whole > INT_MAX)
			return error_set(err, EINVAL, "expected a whole number of 32 bits");
		AT(int, record, field->offset) = (int)whole;
	} else {
		if (!is_whole || whole < 0 || whole == INT64_MAX)
			return error_set(err, EINVAL, "expected a whole number from 0 to 2^63 - 2");
		AT(uint64_t, record, field->offset) = whole;
	}
	return 0;
}

static int read_text(const struct schema_field *field, json_object *value, void *record,
		     struct error *err)
{
	if (expect(value, json_type_string, "a string", err) < 0)
		return -EINVAL;

	const char *text = json_object_get_string(value);
	if (field->type == SCHEMA_CHARS) {
		str_copy((char *)record + field->offset, field->size, text);
		return 0;
	}
	if (field->type == SCHEMA_STRING) {
		AT(char *, record, field->offset) = strdup(text);
		return AT(char *, record, field->offset) ? 0 : error_no_memory(err);
	}
	for (unsigned i = 0; field->names[i]; i++)
		if (str_equal(field->names[i], text)) {
			AT(unsigned, record, field->offset) = i;
			return 0;
		}
	return error_set(err, EINVAL, "'%.40s' is not a value that this version knows", text);
}

static int read_value(const struct schema_field *field, json_object *value, void *record,
		      struct error *err)
{
	switch (field->type) {
	case SCHEMA_U64:
	case SCHEMA_INT:
	case SCHEMA_DOUBLE:
	case SCHEMA_OPTIONAL_DOUBLE:
		return read_number(field, value, record, err);
	case SCHEMA_BOOL:
		AT(bool, record, field->offset) = json_object_get_boolean(value);
		return expect(value, json_type_boolean, "true or false", err);
	case SCHEMA_CHARS:
	case SCHEMA_STRING:
	case SCHEMA_ENUM:
		return read_text(field, value, record, err);
	case SCHEMA_GROUP:
		return schema_read(field->fields, value, (char *)record + field->offset, err);
	case SCHEMA_MAP:
		return read_map(field, value, record, err);
	default:
		return read_list(field, value, record, err);
	}
}

int schema_read(const struct schema_field *fields, json_object *object, void *record,
		struct error *err)
{
	int rc = expect(object, json_type_object, "an object", err);

	for (const struct schema_field *field = fields; rc == 0 && field->type; field++) {
		json_object *value;

		if (field->type == SCHEMA_INLINE) {
			rc = schema_read(field->fields, object, (char *)record + field->offset,
					 err);
		} else if (json_object_object_get_ex(object, field->key, &value)) {
			rc = read_value(field, value, record, err);
			if (rc < 0)
				error_prefix(err, "\"%s\"", field->key);
		} else if (!field->optional && (!field->applies || field->applies(record, field))) {
			rc = error_set(err, EINVAL, "\"%s\" is missing", field->key);
		}
	}
	return rc;
}

/* NOLINTEND(misc-no-recursion) */
