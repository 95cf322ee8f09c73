/* The values of the expression language. They own nothing. */
#pragma once

#include "base/util.h"

enum value_type {
	TYPE_NIL,
	TYPE_BOOL,
	TYPE_INT,
	TYPE_FLOAT,
	TYPE_TEXT,
	TYPE_LIST,
	TYPE_MAP
};

struct value {
	enum value_type type;
	union {
		bool truth;
		int64_t integer;
		double real;
		const char *text;
		struct {
			const struct value *items;
			size_t count;
		};
		struct {
			/* Gives nil for a key that it lacks. */
			struct value (*lookup)(const void *map, const char *key);
			const void *map;
		};
	};
};

#define NIL ((struct value){ TYPE_NIL })
#define BOOL(x) ((struct value){ TYPE_BOOL, .truth = (x) })
#define INT(x) ((struct value){ TYPE_INT, .integer = (x) })
#define FLOAT(x) ((struct value){ TYPE_FLOAT, .real = (x) })

static inline struct value value_of_text(const char *text)
{
	return (struct value){ text ? TYPE_TEXT : TYPE_NIL, .text = text };
}

/* An int or a float; also from a text that is a number, as tags are. Otherwise nil. */
struct value value_as_number(struct value value);
/* Of an int or a float. */
double value_real(struct value number);
/* Returns false if the two have no order. */
bool value_compare(struct value a, struct value b, int *order);
bool value_equal(struct value a, struct value b);
