/* The functions that every expression has. */
#include <math.h>
#include <string.h>

#include "agent/metric/aggregate.h"
#include "agent/metric/expr_tree.h"

enum unary {
	TO_INT,
	TO_FLOAT,
	ABSOLUTE,
	LENGTH
};

static struct value length_of(struct expr_run *run, struct value value)
{
	int64_t letters = 0;

	if (value.type == TYPE_LIST)
		return INT((int64_t)value.count);
	if (value.type != TYPE_TEXT)
		return expr_fail(run, "len needs a text or a list");
	for (const char *at = value.text; *at; at++)
		letters += (*at & 0xc0) != 0x80;
	return INT(letters);
}

static struct value call_unary(struct expr_run *run, const struct expr_binding *self,
			       const struct value *arguments, UNUSED size_t count)
{
	struct value number = value_as_number(arguments[0]);

	if (self->number == LENGTH)
		return length_of(run, arguments[0]);
	if (number.type == TYPE_NIL)
		return expr_fail(run, "int, float and abs need a number");

	double real = value_real(number);
	if (self->number == ABSOLUTE)
		return real < 0 ? expr_apply(run, OP_SUBTRACT, INT(0), number) : number;
	if (self->number == TO_FLOAT)
		return FLOAT(real);
	if (number.type == TYPE_INT)
		return number;
	return fabs(real) < 0x1p63 ? INT((int64_t)real) : FLOAT(real);
}

/* The sum, least or greatest of integers is an integer. Nil for anything else. */
static struct value fold_integers(enum metric_aggregation how, const struct value *items,
				  size_t count)
{
	int64_t result = count ? items->integer : 0;

	FOR_EACH(item, items, count) {
		if (item->type != TYPE_INT || how > AGGREGATE_MAX)
			return NIL;
		if (how != AGGREGATE_SUM)
			result = how == AGGREGATE_MIN ? MIN(result, item->integer)
						      : MAX(result, item->integer);
		else if (item > items && __builtin_add_overflow(result, item->integer, &result))
			return NIL;
	}
	return count ? INT(result) : NIL;
}

/* Of one list, or of the arguments. */
static struct value call_aggregate(struct expr_run *run, const struct expr_binding *self,
				   const struct value *arguments, size_t count)
{
	if (count == 1 && arguments->type == TYPE_LIST) {
		count = arguments->count;
		arguments = arguments->items;
	}

	struct value whole = fold_integers(self->number, arguments, count);
	if (whole.type != TYPE_NIL)
		return whole;

	AUTO_FREE double *numbers = count ? malloc(count * sizeof(*numbers)) : NULL;
	if (!numbers)
		return expr_fail(run, count ? "out of memory" : "the list is empty");
	for (size_t i = 0; i < count; i++) {
		struct value number = value_as_number(arguments[i]);

		if (number.type == TYPE_NIL)
			return expr_fail(run, "sum, min, max, mean and median need numbers");
		numbers[i] = value_real(number);
	}

	double result = aggregate(self->number, numbers, count);
	return isfinite(result) ? FLOAT(result)
				: expr_fail(run, "the result is not a finite number");
}

static struct value call_in(struct expr_run *run, UNUSED const struct expr_binding *self,
			    const struct value *arguments, UNUSED size_t count)
{
	return expr_apply(run, OP_IN, arguments[0], arguments[1]);
}

bool expr_find_function(const char *name, struct expr_binding *out)
{
	static const struct expr_binding functions[] = {
		{ call_unary, 1, 1, TO_INT, .name = "int" },
		{ call_unary, 1, 1, TO_FLOAT, .name = "float" },
		{ call_unary, 1, 1, ABSOLUTE, .name = "abs" },
		{ call_unary, 1, 1, LENGTH, .name = "len" },
		{ call_in, 2, 2, .name = "in" },
	};
	enum metric_aggregation how;

	FOR_EACH(function, functions, ARRAY_SIZE(functions))
		if (str_equal(name, function->name)) {
			*out = *function;
			return true;
		}
	if (!aggregation_parse(name, &how))
		return false;
	*out = (struct expr_binding){ call_aggregate, 1, EXPR_ARGUMENT_LIMIT, how };
	return true;
}
