/* Parses an expression into a tree, by precedence climbing. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "agent/metric/expr_tree.h"
#include "base/buf.h"

#define NESTING_LIMIT 100
#define HEIGHT_LIMIT 1000
#define NAME_LIMIT 256
/* As in expr-lang, which cc-metric-collector uses. */
#define COMPARISON 20
#define NOT_PRECEDENCE 50
#define SIGN_PRECEDENCE 90

/* A symbol comes before any shorter one that it starts with. */
static const struct infix {
	const char *symbol;
	int precedence;
	enum expr_operation operation;
} infixes[] = {
	{ "||", 10, OP_OR },
	{ "or", 10, OP_OR },
	{ "&&", 15, OP_AND },
	{ "and", 15, OP_AND },
	{ "==", COMPARISON, OP_EQUAL },
	{ "!=", COMPARISON, OP_UNEQUAL },
	{ "<=", COMPARISON, OP_AT_MOST },
	{ ">=", COMPARISON, OP_AT_LEAST },
	{ "<", COMPARISON, OP_LESS },
	{ ">", COMPARISON, OP_MORE },
	{ "in", COMPARISON, OP_IN },
	{ "matches", COMPARISON, OP_MATCHES },
	{ "contains", COMPARISON, OP_CONTAINS },
	{ "startsWith", COMPARISON, OP_STARTS_WITH },
	{ "endsWith", COMPARISON, OP_ENDS_WITH },
	{ "+", 30, OP_ADD },
	{ "-", 30, OP_SUBTRACT },
	{ "**", 100, OP_POWER },
	{ "^", 100, OP_POWER },
	{ "*", 60, OP_MULTIPLY },
	{ "/", 60, OP_DIVIDE },
	{ "%", 60, OP_REMAINDER },
	{ "??", 500, OP_DEFAULT },
};

/* Each function gives NULL after a failure, and frees the operands that it was handed. */
struct parser {
	const char *text, *at;
	const struct expr_names *names;
	int depth;
	int error; /* the first failure, which expr_compile returns */
	struct error *err;
};

static struct expr *fail_at(struct parser *parser, const char *place, const char *cause)
{
	if (!parser->error)
		error_format(parser->err, "column %td: %.400s", place - parser->text + 1, cause);
	parser->error = -EINVAL;
	return NULL;
}

static struct expr *fail(struct parser *parser, const char *cause)
{
	return fail_at(parser, parser->at, cause);
}

static bool is_name_letter(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_' || letter & 0x80;
}

static char peek(struct parser *parser)
{
	parser->at += strspn(parser->at, " \t\r\n");
	return *parser->at;
}

static bool take(struct parser *parser, const char *symbol)
{
	const char *rest = peek(parser) ? str_after(parser->at, symbol) : NULL;

	if (!rest || (is_name_letter(*symbol) && is_name_letter(*rest)))
		return false;
	parser->at = rest;
	return true;
}

static struct expr *start(struct parser *parser, enum expr_operation operation)
{
	struct expr *expr = calloc(1, sizeof(*expr));

	if (!expr)
		return fail(parser, "out of memory");
	expr->operation = operation;
	return expr;
}

static struct expr *add(struct parser *parser, struct expr *expr, struct expr *operand)
{
	bool fits = expr && operand && operand->height < HEIGHT_LIMIT;
	struct expr **slot = fits ? ARRAY_PUSH(expr->operands, expr->count) : NULL;

	if (!slot) {
		expr_free(expr);
		expr_free(operand);
		return fail(parser, fits ? "out of memory"
					 : "more than 1000 operators in a row; use a list with in");
	}
	*slot = operand;
	expr->height = MAX(expr->height, operand->height + 1);
	return expr;
}

static struct expr *wrap(struct parser *parser, enum expr_operation operation, struct expr *operand)
{
	return add(parser, start(parser, operation), operand);
}

static struct expr *constant(struct parser *parser, struct value value)
{
	struct expr *expr = start(parser, OP_CONSTANT);

	if (expr)
		expr->constant = value;
	return expr;
}

static struct expr *text_constant(struct parser *parser, const char *text, size_t length)
{
	AUTO_FREE char *copy = strndup(text, length);
	struct expr *expr = copy ? constant(parser, value_of_text(copy)) : NULL;

	if (!expr)
		return fail(parser, "out of memory");
	expr->owned = MOVE(copy);
	return expr;
}

static struct expr *expect(struct parser *parser, struct expr *expr, const char *symbol)
{
	char cause[32];

	if (!expr || take(parser, symbol))
		return expr;
	expr_free(expr);
	STR_FORMAT(cause, "%s was expected", symbol);
	return fail(parser, cause);
}

static struct expr *parse_number(struct parser *parser)
{
	const char *first = parser->at;
	char *end, *whole_end;
	double real = strtod(first, &end);

	errno = 0;

	int64_t integer = strtoll(first, &whole_end, strncasecmp(first, "0x", 2) ? 10 : 16);
	if (*end == '.')
		return fail(parser, "there are no ranges like 0..3; compare with both ends");
	if (!isfinite(real) || is_name_letter(*end))
		return fail(parser, "this is not a number");
	parser->at = end;
	return constant(parser, whole_end == end && !errno ? INT(integer) : FLOAT(real));
}

/* An escape that means nothing here keeps its backslash, for a regular expression. */
static struct expr *parse_text(struct parser *parser)
{
	static const char escapes[] = "\\'\"ntr", meanings[] = "\\'\"\n\t\r";
	AUTO_BUF struct buf text = { 0 };
	const char *at = parser->at + 1;

	for (; *at != *parser->at; at++) {
		const char *escape =
			*at == '\\' && at[1] && *parser->at != '`' ? strchr(escapes, at[1]) : NULL;

		if (!*at)
			return fail(parser, "this text lacks its closing quote");
		buf_add(&text, escape ? &meanings[escape - escapes] : at, 1);
		at += escape != NULL;
	}
	parser->at = at + 1;
	return text.failed ? fail(parser, "out of memory")
			   : text_constant(parser, buf_str(&text), text.length);
}

/* Older configurations write % for a backslash. */
static struct expr *make_match(struct parser *parser, const char *place, struct expr *subject,
			       struct expr *regex, const char *after_percent)
{
	AUTO(expr_free) struct expr *match = wrap(parser, OP_MATCHES, subject);
	AUTO(expr_free) struct expr *source = regex;
	struct error why;

	if (!match || !source)
		return NULL;
	if (source->operation != OP_CONSTANT || source->constant.type != TYPE_TEXT)
		return fail_at(parser, place, "a regular expression must be a text in quotes");
	for (char *at = source->owned; *at; at++)
		if (*at == '%' && at[1] && strchr(after_percent, at[1]))
			*at++ = '\\';
	if (pattern_compile(source->owned, &match->pattern, &why) < 0)
		return fail_at(parser, place, why.text);
	return MOVE(match);
}

/* NOLINTBEGIN(misc-no-recursion): the depth has a limit */
static struct expr *parse(struct parser *parser, int precedence);

static struct expr *parse_items(struct parser *parser, struct expr *expr, const char *close)
{
	while (expr && !take(parser, close)) {
		expr = add(parser, expr, parse(parser, 0));
		if (!take(parser, ","))
			return expect(parser, expr, close);
	}
	return expr;
}

/* A list of constants is built once. */
static struct expr *parse_list(struct parser *parser)
{
	AUTO(expr_free) struct expr *list = parse_items(parser, start(parser, OP_LIST), "]");

	if (!list)
		return NULL;
	FOR_EACH(item, list->operands, list->count)
		if ((*item)->operation != OP_CONSTANT)
			return MOVE(list);

	struct value *items = list->owned = calloc(list->count + 1, sizeof(*items));
	if (!items)
		return fail(parser, "out of memory");
	for (size_t i = 0; i < list->count; i++)
		items[i] = list->operands[i]->constant;
	list->operation = OP_CONSTANT;
	list->constant = (struct value){ TYPE_LIST, .items = items, .count = list->count };
	return MOVE(list);
}

static size_t measure_name(const char *text, const char *joints)
{
	size_t length = 0;

	while (is_name_letter(text[length]) ||
	       (text[length] && strchr(joints, text[length]) && is_name_letter(text[length + 1])))
		length++;
	return length;
}

static struct expr *parse_match_call(struct parser *parser, const char *place)
{
	struct expr *regex = expect(parser, parse(parser, 0), ",");
	struct expr *subject = regex ? expect(parser, parse(parser, 0), ")") : NULL;

	return make_match(parser, place, subject, regex, "dDwWsSb.+*?()[]{}|^$-");
}

static struct expr *finish_name(struct parser *parser, const char *place, const char *name,
				bool is_call, const struct expr_binding *binding)
{
	AUTO(expr_free) struct expr *expr = start(parser, OP_NAME);

	if (expr)
		expr->owned = strdup(name);
	if (!expr || !expr->owned)
		return fail(parser, "out of memory");
	expr->binding = *binding;
	expr->binding.name = expr->owned;
	if (is_call && take(parser, "("))
		expr = parse_items(parser, expr, ")");
	if (!expr)
		return NULL;
	if (expr->count < binding->least || expr->count > MIN(binding->most, EXPR_ARGUMENT_LIMIT))
		return fail_at(parser, place, "this function takes another number of arguments");
	return MOVE(expr);
}

static struct expr *parse_name(struct parser *parser)
{
	const char *place = parser->at;
	char name[NAME_LIMIT], cause[NAME_LIMIT + 32];

	for (size_t length = MIN(measure_name(place, ".-:"), NAME_LIMIT - 1); length; length--) {
		struct expr_binding binding = { 0 };

		if (is_name_letter(place[length]))
			continue;
		STR_FORMAT(name, "%.*s", (int)length, place);
		parser->at = place + length;

		bool is_call = peek(parser) == '(';
		if (is_call && str_equal(name, "match") && take(parser, "("))
			return parse_match_call(parser, place);
		if ((is_call && expr_find_function(name, &binding)) ||
		    parser->names->bind(parser->names->context, name, is_call, &binding))
			return finish_name(parser, place, name, is_call, &binding);
	}
	STR_FORMAT(cause, "'%.*s' is not known here", (int)MIN(measure_name(place, "."), 80),
		   place);
	return fail_at(parser, place, cause);
}

static struct expr *parse_atom(struct parser *parser)
{
	char first = peek(parser);

	if (take(parser, "("))
		return expect(parser, parse(parser, 0), ")");
	if (take(parser, "["))
		return parse_list(parser);
	if (take(parser, "true") || take(parser, "false"))
		return constant(parser, BOOL(first == 't'));
	if (take(parser, "nil"))
		return constant(parser, NIL);
	if (isdigit((unsigned char)first) ||
	    (first == '.' && isdigit((unsigned char)parser->at[1])))
		return parse_number(parser);
	if (first && strchr("'\"`", first))
		return parse_text(parser);
	return is_name_letter(first) ? parse_name(parser) : fail(parser, "a value was expected");
}

static struct expr *parse_operand(struct parser *parser)
{
	if (take(parser, "!") || take(parser, "not"))
		return wrap(parser, OP_NOT, parse(parser, NOT_PRECEDENCE));
	if (take(parser, "-"))
		return wrap(parser, OP_NEGATE, parse(parser, SIGN_PRECEDENCE));
	if (take(parser, "+"))
		return parse(parser, SIGN_PRECEDENCE);

	struct expr *expr = parse_atom(parser);
	while (expr) {
		size_t length = peek(parser) == '.' ? measure_name(parser->at + 1, "") : 0;
		struct expr *key;

		if (length) {
			key = text_constant(parser, parser->at + 1, length);
			parser->at += 1 + length;
		} else if (take(parser, "[")) {
			key = expect(parser, parse(parser, 0), "]");
		} else {
			break;
		}
		expr = add(parser, wrap(parser, OP_INDEX, expr), key);
	}
	return expr;
}

static const struct infix *take_infix(struct parser *parser, int precedence, bool *is_negated)
{
	const char *before = parser->at;

	*is_negated = take(parser, "not");
	FOR_EACH(infix, infixes, ARRAY_SIZE(infixes))
		if (take(parser, infix->symbol)) {
			if (infix->precedence >= precedence &&
			    (!*is_negated ||
			     (infix->precedence == COMPARISON && isalpha(*infix->symbol))))
				return infix;
			break;
		}
	parser->at = before;
	return NULL;
}

static struct expr *parse(struct parser *parser, int precedence)
{
	if (++parser->depth > NESTING_LIMIT)
		return fail(parser, "this is nested more than 100 deep");

	struct expr *left = parse_operand(parser);
	while (left) {
		bool is_negated;
		const struct infix *infix = take_infix(parser, precedence, &is_negated);

		if (!infix)
			break;
		const char *place = parser->at + strspn(parser->at, " ");
		struct expr *right =
			parse(parser, infix->precedence + (infix->operation != OP_POWER));

		left = infix->operation == OP_MATCHES
			       ? make_match(parser, place, left, right, "dDwWsSb.")
			       : add(parser, wrap(parser, infix->operation, left), right);
		if (is_negated)
			left = wrap(parser, OP_NOT, left);
	}
	if (left && !precedence && take(parser, "?")) {
		left = wrap(parser, OP_CHOICE, left);
		left = add(parser, left, expect(parser, parse(parser, 0), ":"));
		left = left ? add(parser, left, parse(parser, 0)) : NULL;
	}
	parser->depth--;
	return left;
}

void expr_free(struct expr *expr)
{
	if (!expr)
		return;
	FOR_EACH(operand, expr->operands, expr->count)
		expr_free(*operand);
	free(expr->operands);
	free(expr->owned);
	pattern_free(expr->pattern);
	free(expr);
}
/* NOLINTEND(misc-no-recursion) */

int expr_compile(const char *text, const struct expr_names *names, struct expr **out,
		 struct error *err)
{
	struct parser parser = { text, text, names, .err = err };

	if (strnlen(text, EXPR_LENGTH_LIMIT + 1) > EXPR_LENGTH_LIMIT)
		return error_set(err, E2BIG, "it is longer than the limit of 64 KiB");

	AUTO(expr_free) struct expr *expr = parse(&parser, 0);
	if (expr && peek(&parser))
		fail(&parser,
		     *parser.at == '=' ? "write == to compare" : "an operator was expected");
	if (parser.error)
		return parser.error;
	*out = MOVE(expr);
	return 0;
}
