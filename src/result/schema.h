/* A struct described as a table of JSON keys, so that one description both writes and reads it. */
#pragma once

#include <json.h>

#include "base/error.h"

enum schema_field_type {
	SCHEMA_END,
	SCHEMA_U64,
	SCHEMA_INT,
	SCHEMA_DOUBLE,
	SCHEMA_OPTIONAL_DOUBLE, /* a struct result_optional_double; left out unless it is known */
	SCHEMA_BOOL,
	SCHEMA_CHARS,  /* a char array; longer text is cut */
	SCHEMA_STRING, /* an owned char pointer */
	SCHEMA_ENUM,   /* written as one of `names`; see also FIELD_OPEN_ENUM */
	SCHEMA_GROUP,  /* `fields`, of a member struct, as an object of their own */
	SCHEMA_INLINE, /* `fields`, of a member struct, in this same object */
	SCHEMA_LIST,   /* an owned array, of objects with `fields` */
	SCHEMA_ROWS,   /* the same, each as a bare array of its values */
	SCHEMA_VALUES, /* the same, each as its only value */
	SCHEMA_MAP,    /* the same, as one object: the first field is a key, the second its value */
	SCHEMA_CONVERTED, /* keys of this same object that `write` and `read` convert */
};

/* The words that a file used for open enums, and that this release does not know. */
struct schema_words {
	char **words; /* in the order of reading, with repeats */
	size_t count;
};

struct schema_reader {
	struct schema_words *unrecognised; /* owns the words; it must outlive the records */
	struct error *err;
};

struct schema_field {
	const char *key;
	enum schema_field_type type;
	size_t offset, size; /* for an array: of its pointer, and of one element */
	size_t count_offset;
	const struct schema_field *fields; /* ends with SCHEMA_END */
	const char *const *names;	   /* ends with NULL */
	bool optional;			   /* left out when 0 or empty, and may be missing */
	/*
	 * Whether the record has this key; NULL means always. A reader asks once the fields before
	 * this one have been read.
	 */
	bool (*applies)(const void *record, const struct schema_field *field);

	/* For FIELD_OPEN_ENUM. */
	bool is_open;
	unsigned unrecognised_value;
	size_t word_offset;

	/* For SCHEMA_CONVERTED. `read` must leave no allocation of its own in the record. */
	int (*write)(const void *record, json_object *object);
	int (*read)(const struct schema_reader *reader, json_object *object, void *record);
};

#define FIELD(owner, member, name, kind, ...)                                     \
	{                                                                         \
		.key = (name), .type = (kind), .offset = offsetof(owner, member), \
		.size = sizeof(__typeof__(((owner *)0)->member)), __VA_ARGS__     \
	}
/* A field whose key is the name of its member. */
#define FIELD_KEY(owner, member, kind, ...) FIELD(owner, member, #member, kind, __VA_ARGS__)
#define FIELD_ARRAY(owner, member, count, name, kind, element_fields, ...)                     \
	{                                                                                      \
		.key = (name), .type = (kind), .offset = offsetof(owner, member),              \
		.size = sizeof(*((owner *)0)->member), .count_offset = offsetof(owner, count), \
		.fields = (element_fields), __VA_ARGS__                                        \
	}
/*
 * An enum to which a later release may add values. A word that is not in `known_names` reads as
 * `unrecognised`, and the `const char *` member `word` points at it, so that it can be shown and
 * written again.
 */
#define FIELD_OPEN_ENUM(owner, member, name, known_names, unrecognised, word, ...)        \
	FIELD(owner, member, name, SCHEMA_ENUM, .names = (known_names), .is_open = true,  \
	      .unrecognised_value = (unrecognised), .word_offset = offsetof(owner, word), \
	      __VA_ARGS__)

/* The member of `type` at `offset` in a record. */
#define SCHEMA_MEMBER(type, record, offset) (*(__typeof__(type) *)((char *)(record) + (offset)))

#define SCHEMA_STYLE \
	(JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE)

DEFINE_AUTO(json_object *, json_object_put)

/* Adds the record's keys to `object`. Text that is not UTF-8 has its stray bytes escaped. */
int schema_write(const struct schema_field *fields, const void *record, json_object *object);
/* The object's text, which lasts as long as the object; NULL if memory ran out. */
const char *schema_to_text(json_object *object, int style);
/* Whether the field is an owned array. */
bool schema_is_array(const struct schema_field *field);

/*
 * Fills a zeroed record, and ignores keys that the table lacks. After a failure the record owns
 * no memory.
 */
int schema_read(const struct schema_reader *reader, const struct schema_field *fields,
		json_object *object, void *record);
void schema_words_free(struct schema_words *words);
