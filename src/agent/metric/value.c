/* Converts and compares the values of the expression language. */

#include "agent/metric/value.h"

#include <math.h>
#include <string.h>

struct value value_as_number(struct value value)
{
	int64_t integer;
	char *end;

	if (value.type == TYPE_INT || value.type == TYPE_FLOAT)
		return value;
	if (value.type != TYPE_TEXT || value.text[strspn(value.text, "0123456789+-.eE")])
		return NIL;
	if (parse_i64(value.text, INT64_MIN, INT64_MAX, &integer))
		return INT(integer);

	double real = strtod(value.text, &end);
	return end != value.text && !*end && isfinite(real) ? FLOAT(real) : NIL;
}

double value_real(struct value number)
{
	return number.type == TYPE_INT ? (double)number.integer : number.real;
}

bool value_compare(struct value a, struct value b, int *order)
{
	if (a.type == TYPE_TEXT && b.type == TYPE_TEXT) {
		*order = strcmp(a.text, b.text);
		return true;
	}
	a = value_as_number(a);
	b = value_as_number(b);
	if (a.type == TYPE_NIL || b.type == TYPE_NIL)
		return false;
	*order = a.type == TYPE_INT && b.type == TYPE_INT ? COMPARE(a.integer, b.integer)
							  : COMPARE(value_real(a), value_real(b));
	return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): lists nest no deeper than their expression */
bool value_equal(struct value a, struct value b)
{
	int order;

	if (value_compare(a, b, &order))
		return order == 0;
	if (a.type != b.type)
		return false;
	if (a.type == TYPE_BOOL)
		return a.truth == b.truth;
	if (a.type == TYPE_MAP)
		return a.map == b.map;
	if (a.type != TYPE_LIST)
		return true;
	if (a.count != b.count)
		return false;
	for (size_t i = 0; i < a.count; i++)
		if (!value_equal(a.items[i], b.items[i]))
			return false;
	return true;
}
