/* A struct described as a table of JSON keys, so that one description both writes and reads it. */
#pragma once

#include <json.h>

#include "base/error.h"

enum schema_field_type {
	SCHEMA_END,
	SCHEMA_U64,
	SCHEMA_INT,
	SCHEMA_DOUBLE,
	SCHEMA_OPTIONAL_DOUBLE, /* a struct result_optional_double; left out unless it is */
	SCHEMA_BOOL,
	SCHEMA_CHARS,  /* a char array; longer text is cut */
	SCHEMA_STRING, /* an owned char pointer */
	SCHEMA_ENUM,   /* written as one of `names` */
	SCHEMA_GROUP,  /* `fields`, of a member struct, as an object of their own */
	SCHEMA_INLINE, /* `fields`, of a member struct, in this same object */
	SCHEMA_LIST,   /* an owned array, of objects with `fields` */
	SCHEMA_ROWS,   /* the same, each as a bare array of its values */
	SCHEMA_VALUES, /* the same, each as its only value */
	SCHEMA_MAP,    /* the same, as one object: the first field is a key, the second its value */
};

struct schema_field {
	const char *key;
	enum schema_field_type type;
	size_t offset, size; /* for an array: of its pointer, and of one element */
	size_t count_offset;
	const struct schema_field *fields; /* ends with SCHEMA_END */
	const char *const *names;	   /* ends with NULL */
	bool optional;			   /* left out when 0 or empty, and may be missing */
	/* Asked at writing, and at reading once the fields before it are read. NULL is always. */
	bool (*applies)(const void *record, const struct schema_field *field);
};

#define FIELD(owner, member, name, kind, ...)                                     \
	{                                                                         \
		.key = (name), .type = (kind), .offset = offsetof(owner, member), \
		.size = sizeof(__typeof__(((owner *)0)->member)), __VA_ARGS__     \
	}
#define FIELD_ARRAY(owner, member, count, name, kind, element_fields, ...)                     \
	{                                                                                      \
		.key = (name), .type = (kind), .offset = offsetof(owner, member),              \
		.size = sizeof(*((owner *)0)->member), .count_offset = offsetof(owner, count), \
		.fields = (element_fields), __VA_ARGS__                                        \
	}

#define SCHEMA_STYLE \
	(JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE)

DEFINE_AUTO(json_object *, json_object_put)

/* Adds the record's keys to `object`. Text that is not UTF-8 has its stray bytes escaped. */
int schema_write(const struct schema_field *fields, const void *record, json_object *object);
/* The object's text, which lasts as long as the object; NULL if memory ran out. */
const char *schema_to_text(json_object *object, int style);
/* Fills a zeroed record, which owns what it got even after a failure. Unknown keys are passed. */
int schema_read(const struct schema_field *fields, json_object *object, void *record,
		struct error *err);
