/* Evaluates a tree. After a fault everything is nil. */
#include <math.h>
#include <string.h>

#include "agent/metric/expr_tree.h"

struct value expr_fail(struct expr_run *run, const char *fault)
{
	run->fault = run->fault ?: fault;
	return NIL;
}

void *expr_allocate(struct expr_run *run, size_t size)
{
	size_t start = roundup(run->used, _Alignof(struct value));

	if (size > sizeof(run->scratch) - start) {
		expr_fail(run, "it builds more than 8 KiB of texts and lists");
		return NULL;
	}
	run->used = start + size;
	return run->scratch + start;
}

static struct value join(struct expr_run *run, const char *a, const char *b)
{
	size_t first = strlen(a), second = strlen(b);
	char *text = expr_allocate(run, first + second + 1);

	if (text)
		memcpy(mempcpy(text, a, first), b, second + 1);
	return value_of_text(text);
}

static bool is_whole(struct value number)
{
	return number.type == TYPE_INT || number.real == floor(number.real);
}

/* Integers stay integers until they overflow, but a quotient and a power are floats. */
static struct value calculate(struct expr_run *run, enum expr_operation operation, struct value a,
			      struct value b)
{
	if (a.type == TYPE_NIL || b.type == TYPE_NIL)
		return expr_fail(run, "arithmetic on something that is no number");

	bool are_ints = a.type == TYPE_INT && b.type == TYPE_INT;
	double x = value_real(a), y = value_real(b), real;
	int64_t integer = 0;
	if ((operation == OP_DIVIDE || operation == OP_REMAINDER) && y == 0)
		return expr_fail(run, "a division by zero");
	switch (operation) {
	case OP_ADD:
		are_ints = are_ints && !__builtin_add_overflow(a.integer, b.integer, &integer);
		real = x + y;
		break;
	case OP_SUBTRACT:
		are_ints = are_ints && !__builtin_sub_overflow(a.integer, b.integer, &integer);
		real = x - y;
		break;
	case OP_MULTIPLY:
		are_ints = are_ints && !__builtin_mul_overflow(a.integer, b.integer, &integer);
		real = x * y;
		break;
	case OP_REMAINDER:
		if (!is_whole(a) || !is_whole(b))
			return expr_fail(run, "% needs whole numbers");
		integer = are_ints && b.integer != -1 ? a.integer % b.integer : 0;
		real = fmod(x, y);
		break;
	default:
		are_ints = false;
		real = operation == OP_DIVIDE ? x / y : pow(x, y);
	}
	if (are_ints)
		return INT(integer);
	return isfinite(real) ? FLOAT(real) : expr_fail(run, "the result is not a finite number");
}

static struct value is_in(struct expr_run *run, struct value a, struct value b)
{
	if (b.type == TYPE_LIST) {
		FOR_EACH(item, b.items, b.count)
			if (value_equal(a, *item))
				return BOOL(true);
		return BOOL(false);
	}
	if (a.type == TYPE_NIL || b.type == TYPE_NIL)
		return BOOL(false);
	if (a.type == TYPE_TEXT && b.type == TYPE_MAP)
		return BOOL(b.lookup(b.map, a.text).type != TYPE_NIL);
	if (a.type == TYPE_TEXT && b.type == TYPE_TEXT)
		return BOOL(strstr(b.text, a.text) != NULL);
	return expr_fail(run, "in needs a list, a map or two texts");
}

static struct value test_texts(struct expr_run *run, enum expr_operation operation, struct value a,
			       struct value b)
{
	if (a.type == TYPE_NIL || b.type == TYPE_NIL)
		return BOOL(false);
	if (a.type != TYPE_TEXT || b.type != TYPE_TEXT)
		return expr_fail(run, "contains, startsWith and endsWith need texts");

	size_t whole = strlen(a.text), part = strlen(b.text);
	if (operation == OP_CONTAINS)
		return BOOL(strstr(a.text, b.text) != NULL);
	return BOOL(part <= whole && memcmp(a.text + (operation == OP_ENDS_WITH ? whole - part : 0),
					    b.text, part) == 0);
}

struct value expr_apply(struct expr_run *run, enum expr_operation operation, struct value a,
			struct value b)
{
	int order;

	switch (operation) {
	case OP_EQUAL:
	case OP_UNEQUAL:
		return BOOL(value_equal(a, b) == (operation == OP_EQUAL));
	case OP_LESS:
	case OP_AT_MOST:
	case OP_MORE:
	case OP_AT_LEAST:
		if (!value_compare(a, b, &order))
			return expr_fail(run, "a comparison of things that have no order");
		return BOOL(order ? (order < 0) == (operation == OP_LESS || operation == OP_AT_MOST)
				  : operation == OP_AT_MOST || operation == OP_AT_LEAST);
	case OP_IN:
		return is_in(run, a, b);
	case OP_CONTAINS:
	case OP_STARTS_WITH:
	case OP_ENDS_WITH:
		return test_texts(run, operation, a, b);
	default:
		if (operation == OP_ADD && a.type == TYPE_TEXT && b.type == TYPE_TEXT)
			return join(run, a.text, b.text);
		return calculate(run, operation, value_as_number(a), value_as_number(b));
	}
}

static struct value look_up(struct expr_run *run, struct value whole, struct value key)
{
	if (whole.type == TYPE_MAP && key.type == TYPE_TEXT)
		return whole.lookup(whole.map, key.text);
	if (whole.type != TYPE_LIST || key.type != TYPE_INT)
		return whole.type == TYPE_NIL ? NIL : expr_fail(run, "this has no such member");

	uint64_t index = key.integer + (key.integer < 0 ? whole.count : 0);
	return index < whole.count ? whole.items[index] : expr_fail(run, "the list is too short");
}

static struct value match(struct expr_run *run, const struct pattern *pattern, struct value subject)
{
	if (subject.type != TYPE_TEXT)
		return subject.type == TYPE_NIL ? BOOL(false)
						: expr_fail(run, "only a text can match");

	int rc = pattern_match(pattern, subject.text);
	return rc < 0 ? expr_fail(run, "the regular expression needs too many steps") : BOOL(rc);
}

/* NOLINTBEGIN(misc-no-recursion): the height of a tree has a limit */
static struct value evaluate(struct expr_run *run, const struct expr *expr);

/* A fast path: most conditions compare a name with a text. */
static bool equal_text(struct expr_run *run, const struct expr *name, struct value text)
{
	struct value value = name->binding.get(run, &name->binding, NULL, 0);

	return value.type == TYPE_TEXT
		       ? *value.text == *text.text && strcmp(value.text, text.text) == 0
		       : value_equal(value, text);
}

static bool holds(struct expr_run *run, const struct expr *expr)
{
	struct expr *const *operands = expr->operands;

	if (expr->operation == OP_AND)
		return holds(run, operands[0]) && holds(run, operands[1]);
	if (expr->operation == OP_OR)
		return holds(run, operands[0]) || holds(run, operands[1]);
	if (expr->operation == OP_EQUAL && operands[0]->operation == OP_NAME &&
	    !operands[0]->count && operands[1]->constant.type == TYPE_TEXT)
		return equal_text(run, operands[0], operands[1]->constant);

	struct value value = evaluate(run, expr);
	if (value.type != TYPE_BOOL)
		expr_fail(run, "a condition is neither true nor false");
	return value.type == TYPE_BOOL && value.truth;
}

/* Not inlined, so that its array is on the stack only for a call. */
__attribute__((noinline)) static struct value call(struct expr_run *run, const struct expr *expr)
{
	struct value arguments[EXPR_ARGUMENT_LIMIT];

	for (size_t i = 0; i < expr->count; i++)
		arguments[i] = evaluate(run, expr->operands[i]);
	return run->fault ? NIL : expr->binding.get(run, &expr->binding, arguments, expr->count);
}

static struct value build_list(struct expr_run *run, const struct expr *expr)
{
	struct value *items = expr_allocate(run, expr->count * sizeof(*items));

	if (!items)
		return NIL;
	for (size_t i = 0; i < expr->count; i++)
		items[i] = evaluate(run, expr->operands[i]);
	return (struct value){ TYPE_LIST, .items = items, .count = expr->count };
}

static struct value evaluate(struct expr_run *run, const struct expr *expr)
{
	struct expr *const *operands = expr->operands;
	struct value first;

	switch (expr->operation) {
	case OP_CONSTANT:
		return expr->constant;
	case OP_NAME:
		return expr->count ? call(run, expr)
				   : expr->binding.get(run, &expr->binding, NULL, 0);
	case OP_LIST:
		return build_list(run, expr);
	case OP_NOT:
		return BOOL(!holds(run, operands[0]));
	case OP_NEGATE:
		return expr_apply(run, OP_SUBTRACT, INT(0), evaluate(run, operands[0]));
	case OP_MATCHES:
		return match(run, expr->pattern, evaluate(run, operands[0]));
	case OP_AND:
	case OP_OR:
		return BOOL(holds(run, expr));
	case OP_CHOICE:
		return evaluate(run, operands[holds(run, operands[0]) ? 1 : 2]);
	default:
		first = evaluate(run, operands[0]);
	}
	if (expr->operation == OP_DEFAULT)
		return first.type == TYPE_NIL ? evaluate(run, operands[1]) : first;
	if (expr->operation == OP_INDEX)
		return look_up(run, first, evaluate(run, operands[1]));
	return expr_apply(run, expr->operation, first, evaluate(run, operands[1]));
}
/* NOLINTEND(misc-no-recursion) */

static void start_run(struct expr_run *run, const void *subject)
{
	run->subject = subject;
	run->fault = NULL;
	run->used = 0;
}

const char *expr_test(const struct expr *expr, const void *subject, bool *out)
{
	struct expr_run run;

	start_run(&run, subject);
	*out = holds(&run, expr) && !run.fault;
	return run.fault;
}

const char *expr_value(const struct expr *expr, const void *subject, struct value *out)
{
	struct expr_run run;

	start_run(&run, subject);

	struct value value = evaluate(&run, expr);
	*out = value.type == TYPE_BOOL ? INT(value.truth) : value_as_number(value);
	if (out->type == TYPE_NIL)
		expr_fail(&run, "the result is not a number");
	return run.fault;
}

const char *expr_number(const struct expr *expr, const void *subject, double *out)
{
	struct value value;
	const char *fault = expr_value(expr, subject, &value);

	if (!fault)
		*out = value_real(value);
	return fault;
}
