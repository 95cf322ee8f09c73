/* Reading a record from JSON, by its table. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "result/noise.h"
#include "result/schema.h"

/* The recursion follows the tables, so the input cannot deepen it. */
/* NOLINTBEGIN(misc-no-recursion) */

static int read_object(const struct schema_reader *reader, const struct schema_field *fields,
		       json_object *object, void *record);
static int read_value(const struct schema_reader *reader, const struct schema_field *field,
		      json_object *value, void *record);

static int read_row(const struct schema_reader *reader, const struct schema_field *cells,
		    json_object *row, void *record)
{
	if (!json_object_is_type(row, json_type_array))
		return error_set(reader->err, EINVAL, "expected a list");
	for (size_t i = 0; cells[i].type; i++) {
		int rc = read_value(reader, &cells[i], json_object_array_get_idx(row, i), record);

		if (rc < 0)
			return rc;
	}
	return 0;
}

static int read_element(const struct schema_reader *reader, const struct schema_field *field,
			json_object *value, void *element)
{
	if (field->type == SCHEMA_VALUES)
		return read_value(reader, field->fields, value, element);
	if (field->type == SCHEMA_ROWS)
		return read_row(reader, field->fields, value, element);
	return read_object(reader, field->fields, value, element);
}

static char *push_element(const struct schema_field *field, void *record)
{
	return array_push(&SCHEMA_MEMBER(void *, record, field->offset),
			  &SCHEMA_MEMBER(size_t, record, field->count_offset), field->size);
}

static int read_list(const struct schema_reader *reader, const struct schema_field *field,
		     json_object *list, void *record)
{
	if (!json_object_is_type(list, json_type_array))
		return error_set(reader->err, EINVAL, "expected a list");
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		char *element = push_element(field, record);

		if (!element)
			return error_no_memory(reader->err);

		int rc = read_element(reader, field, json_object_array_get_idx(list, i), element);
		if (rc < 0)
			return error_wrap(reader->err, rc, "item %zu", i + 1);
	}
	return 0;
}

static int read_map(const struct schema_reader *reader, const struct schema_field *field,
		    json_object *map, void *record)
{
	if (!json_object_is_type(map, json_type_object))
		return error_set(reader->err, EINVAL, "expected an object");
	json_object_object_foreach(map, key, value)
	{
		char *element = push_element(field, record);

		if (!element)
			return error_no_memory(reader->err);
		str_copy(element + field->fields[0].offset, field->fields[0].size, key);

		int rc = read_value(reader, &field->fields[1], value, element);
		if (rc < 0)
			return error_wrap(reader->err, rc, "\"%s\"", key);
	}
	return 0;
}

static int read_double(const struct schema_field *field, json_object *value, void *record,
		       struct error *err)
{
	bool is_number = json_object_is_type(value, json_type_int) ||
			 json_object_is_type(value, json_type_double);
	double number = json_object_get_double(value);

	if (!is_number || !isfinite(number))
		return error_set(err, EINVAL, "expected a number");
	if (field->type == SCHEMA_OPTIONAL_DOUBLE)
		SCHEMA_MEMBER(struct result_optional_double, record, field->offset) =
			OPTIONAL_DOUBLE(number);
	else
		SCHEMA_MEMBER(double, record, field->offset) = number;
	return 0;
}

static int read_integer(const struct schema_field *field, json_object *value, void *record,
			struct error *err)
{
	bool is_whole = json_object_is_type(value, json_type_int);
	int64_t number = json_object_get_int64(value); /* saturates */

	if (field->type == SCHEMA_INT) {
		if (!is_whole || number < INT_MIN || number > INT_MAX)
			return error_set(err, EINVAL, "expected a whole number of 32 bits");
		SCHEMA_MEMBER(int, record, field->offset) = (int)number;
		return 0;
	}
	if (!is_whole || number < 0 || number == INT64_MAX)
		return error_set(err, EINVAL, "expected a whole number from 0 to 2^63 - 2");
	SCHEMA_MEMBER(uint64_t, record, field->offset) = number;
	return 0;
}

static int read_text(const struct schema_field *field, json_object *value, void *record,
		     struct error *err)
{
	if (!json_object_is_type(value, json_type_string))
		return error_set(err, EINVAL, "expected a string");

	const char *text = json_object_get_string(value);
	if (field->type == SCHEMA_CHARS) {
		str_copy((char *)record + field->offset, field->size, text);
		return 0;
	}

	char *copy = strdup(text);
	if (!copy)
		return error_no_memory(err);
	SCHEMA_MEMBER(char *, record, field->offset) = copy;
	return 0;
}

/* Returns the list's own copy of the word, or NULL if memory ran out. */
static const char *keep_word(struct schema_words *list, const char *word)
{
	AUTO_FREE char *copy = strdup(word);

	if (!copy)
		return NULL;

	char **slot = ARRAY_PUSH(list->words, list->count);
	if (!slot)
		return NULL;
	*slot = MOVE(copy);
	return *slot;
}

static int read_enum(const struct schema_reader *reader, const struct schema_field *field,
		     json_object *value, void *record)
{
	if (!json_object_is_type(value, json_type_string))
		return error_set(reader->err, EINVAL, "expected a string");

	/* A word that was cut at a NUL could be taken for a known one. */
	const char *word = json_object_get_string(value);
	if (strlen(word) != (size_t)json_object_get_string_len(value))
		return error_set(reader->err, EINVAL, "expected a word without a NUL character");
	for (unsigned i = 0; field->names[i]; i++) {
		if (str_equal(field->names[i], word)) {
			SCHEMA_MEMBER(unsigned, record, field->offset) = i;
			return 0;
		}
	}
	if (!field->is_open || !*word)
		return error_set(reader->err, EINVAL, "'%.40s' is not a valid value", word);

	const char *kept = keep_word(reader->unrecognised, word);
	if (!kept)
		return error_no_memory(reader->err);
	SCHEMA_MEMBER(unsigned, record, field->offset) = field->unrecognised_value;
	SCHEMA_MEMBER(const char *, record, field->word_offset) = kept;
	return 0;
}

static int read_value(const struct schema_reader *reader, const struct schema_field *field,
		      json_object *value, void *record)
{
	switch (field->type) {
	case SCHEMA_U64:
	case SCHEMA_INT:
		return read_integer(field, value, record, reader->err);
	case SCHEMA_DOUBLE:
	case SCHEMA_OPTIONAL_DOUBLE:
		return read_double(field, value, record, reader->err);
	case SCHEMA_BOOL:
		if (!json_object_is_type(value, json_type_boolean))
			return error_set(reader->err, EINVAL, "expected true or false");
		SCHEMA_MEMBER(bool, record, field->offset) = json_object_get_boolean(value);
		return 0;
	case SCHEMA_CHARS:
	case SCHEMA_STRING:
		return read_text(field, value, record, reader->err);
	case SCHEMA_ENUM:
		return read_enum(reader, field, value, record);
	case SCHEMA_GROUP:
		return read_object(reader, field->fields, value, (char *)record + field->offset);
	case SCHEMA_MAP:
		return read_map(reader, field, value, record);
	default:
		assert(schema_is_array(field));
		return read_list(reader, field, value, record);
	}
}

static int read_field(const struct schema_reader *reader, const struct schema_field *field,
		      json_object *object, void *record)
{
	json_object *value;

	if (field->type == SCHEMA_CONVERTED)
		return field->read(reader, object, record);
	if (field->type == SCHEMA_INLINE)
		return read_object(reader, field->fields, object, (char *)record + field->offset);
	if (!json_object_object_get_ex(object, field->key, &value)) {
		if (field->optional || (field->applies && !field->applies(record, field)))
			return 0;
		return error_set(reader->err, EINVAL, "\"%s\" is missing", field->key);
	}

	int rc = read_value(reader, field, value, record);
	if (rc < 0)
		return error_wrap(reader->err, rc, "\"%s\"", field->key);
	return 0;
}

static int read_object(const struct schema_reader *reader, const struct schema_field *fields,
		       json_object *object, void *record)
{
	if (!json_object_is_type(object, json_type_object))
		return error_set(reader->err, EINVAL, "expected an object");
	for (const struct schema_field *field = fields; field->type; field++) {
		int rc = read_field(reader, field, object, record);

		if (rc < 0)
			return rc;
	}
	return 0;
}

/* Frees the strings and arrays that reading has put into a record. */
static void free_members(const struct schema_field *fields, void *record)
{
	for (const struct schema_field *field = fields; field->type; field++) {
		if (field->type == SCHEMA_GROUP || field->type == SCHEMA_INLINE) {
			free_members(field->fields, (char *)record + field->offset);
		} else if (field->type == SCHEMA_STRING) {
			free(MOVE(SCHEMA_MEMBER(char *, record, field->offset)));
		} else if (schema_is_array(field)) {
			char *elements = MOVE(SCHEMA_MEMBER(void *, record, field->offset));
			size_t *count = &SCHEMA_MEMBER(size_t, record, field->count_offset);

			for (size_t i = 0; i < *count; i++)
				free_members(field->fields, elements + i * field->size);
			free(elements);
			*count = 0;
		}
	}
}

/* NOLINTEND(misc-no-recursion) */

int schema_read(const struct schema_reader *reader, const struct schema_field *fields,
		json_object *object, void *record)
{
	int rc = read_object(reader, fields, object, record);

	if (rc < 0)
		free_members(fields, record);
	return rc;
}

void schema_words_free(struct schema_words *words)
{
	FOR_EACH(word, words->words, words->count)
		free(*word);
	free(words->words);
	*words = (struct schema_words){ 0 };
}
