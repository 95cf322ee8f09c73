/*
 * Reads both of Rust's schemes for symbols. libstdc++ knows neither, and libiberty, which does, is
 * an LGPL library that can only be linked statically.
 */
#include "trace/stacks/demangle_rust.h"

#include <ctype.h>
#include <string.h>

#define DEPTH_LIMIT 64
#define STEP_LIMIT 8192
#define TEXT_LIMIT 1024
#define HASH_DIGITS 16

static const struct {
	const char *escape, *text;
} escapes[] = {
	{ "..", "::" },	  { "$LT$", "<" },   { "$GT$", ">" },  { "$LP$", "(" },	 { "$RP$", ")" },
	{ "$RF$", "&" },  { "$BP$", "*" },   { "$C$", "," },   { "$SP$", "@" },	 { "$u20$", " " },
	{ "$u21$", "!" }, { "$u22$", "\"" }, { "$u27$", "'" }, { "$u2b$", "+" }, { "$u3b$", ";" },
	{ "$u3d$", "=" }, { "$u5b$", "[" },  { "$u5d$", "]" }, { "$u7b$", "{" }, { "$u7d$", "}" },
};

/* Appends one character or escape, and returns where it ends. */
static const char *add_unescaped(const char *at, const char *end, struct buf *out)
{
	FOR_EACH(row, escapes, ARRAY_SIZE(escapes)) {
		const char *rest = str_after(at, row->escape);

		if (rest && rest <= end) {
			buf_puts(out, row->text);
			return rest;
		}
	}
	buf_add(out, at, 1);
	return at + 1;
}

bool demangle_old_rust(const char *symbol, struct buf *out)
{
	const char *at = symbol + strlen("_ZN"), *separator = "";
	uint64_t length;

	while (scan_u64(&at, &length) && strnlen(at, length) == length) {
		const char *end = at + length;

		if (*end == 'E')
			return length == 1 + HASH_DIGITS && *at == 'h' &&
			       strspn(at + 1, "0123456789abcdef") == HASH_DIGITS &&
			       (!end[1] || end[1] == '.');
		buf_puts(out, separator);
		separator = "::";
		for (at += length > 1 && str_after(at, "_$"); at < end;)
			at = add_unescaped(at, end, out);
	}
	return false;
}

static const char *const basic_types[26] = {
	"i8",	 "bool", "char", "f64", "str",	"f32",	NULL,  "u8", "isize",
	"usize", NULL,	 "i32",	 "u32", "i128", "u128", "_",   NULL, NULL,
	"i16",	 "u16",	 "()",	 "...", NULL,	"i64",	"u64", "!",
};

struct parser {
	const char *start, *at; /* references count from `start` */
	struct buf *out;
	int muted; /* while this is above 0, what is read is not shown */
	int depth, steps;
	size_t shown;
};

static bool eat(struct parser *parser, char letter)
{
	bool is_there = *parser->at == letter;

	parser->at += is_there;
	return is_there;
}

static char next(struct parser *parser)
{
	return *parser->at ? *parser->at++ : '\0';
}

static bool show_part(struct parser *parser, const char *text, size_t length)
{
	if (!parser->muted) {
		buf_add(parser->out, text, length);
		parser->shown += length;
	}
	return parser->shown <= TEXT_LIMIT;
}

static bool show(struct parser *parser, const char *text)
{
	return show_part(parser, text, strlen(text));
}

/* A number in base 62 ends with an underscore, which alone is 0. */
static bool take_number(struct parser *parser, uint64_t *out)
{
	static const char digits[] =
		"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
	size_t length = strspn(parser->at, digits);

	*out = 0;
	for (size_t i = 0; i < length; i++)
		*out = *out * 62 + (strchr(digits, next(parser)) - digits);
	*out += length > 0;
	return eat(parser, '_');
}

/* Skips an optional part that is a letter and a number, such as a disambiguator or a lifetime. */
static bool skip_tagged(struct parser *parser, char tag)
{
	uint64_t ignored;

	return !eat(parser, tag) || take_number(parser, &ignored);
}

/* Punycode is shown as it is. */
static bool take_identifier(struct parser *parser, const char *before)
{
	uint64_t length = 0;

	eat(parser, 'u');
	if (!eat(parser, '0') && !scan_u64(&parser->at, &length))
		return false;
	eat(parser, '_');
	if (strnlen(parser->at, length) != length)
		return false;
	parser->at += length;
	return !length || (show(parser, before) && show_part(parser, parser->at - length, length));
}

/* NOLINTBEGIN(misc-no-recursion): the grammar is recursive, and take() bounds the depth. */
typedef bool rule(struct parser *parser);
static rule path, type, constant;

static bool take(struct parser *parser, rule *take_one)
{
	bool is_taken;
	uint64_t target;

	if (parser->depth == DEPTH_LIMIT || ++parser->steps > STEP_LIMIT)
		return false;
	parser->depth++;
	if (!eat(parser, 'B')) {
		is_taken = take_one(parser);
	} else {
		is_taken = take_number(parser, &target) &&
			   target < (uint64_t)(parser->at - parser->start);
		if (is_taken && !parser->muted) {
			const char *after = parser->at;

			parser->at = parser->start + target;
			is_taken = take(parser, take_one);
			parser->at = after;
		}
	}
	parser->depth--;
	return is_taken;
}

static bool skip(struct parser *parser, rule *take_one)
{
	parser->muted++;
	bool is_taken = take(parser, take_one);
	parser->muted--;
	return is_taken;
}

/* Takes items up to the E that ends their list. */
static bool take_list(struct parser *parser, rule *take_one, const char *separator)
{
	for (const char *before = ""; !eat(parser, 'E'); before = separator)
		if (!show(parser, before) || !take(parser, take_one))
			return false;
	return true;
}

static bool constant(struct parser *parser)
{
	if (eat(parser, 'p'))
		return true;
	if (!islower((unsigned char)next(parser)))
		return false;
	parser->at += strspn(parser->at, "n0123456789abcdef");
	return eat(parser, '_');
}

static bool generic_argument(struct parser *parser)
{
	if (*parser->at == 'L')
		return skip_tagged(parser, 'L');
	return eat(parser, 'K') ? take(parser, constant) : take(parser, type);
}

static bool nested_path(struct parser *parser)
{
	char space = next(parser);

	if (!take(parser, path) || !skip_tagged(parser, 's'))
		return false;
	if (islower((unsigned char)space))
		return take_identifier(parser, "::");
	return show(parser, space == 'C' ? "::{closure" : "::{shim") &&
	       take_identifier(parser, ":") && show(parser, "}");
}

static bool type_as_trait(struct parser *parser)
{
	return show(parser, "<") && take(parser, type) && show(parser, " as ") &&
	       take(parser, path) && show(parser, ">");
}

/* Skips the module in which an impl stands. */
static bool skip_impl(struct parser *parser)
{
	return skip_tagged(parser, 's') && skip(parser, path);
}

static bool skip_generic_arguments(struct parser *parser)
{
	while (!eat(parser, 'E'))
		if (!skip(parser, generic_argument))
			return false;
	return true;
}

static bool path(struct parser *parser)
{
	switch (next(parser)) {
	case 'C':
		return skip_tagged(parser, 's') && take_identifier(parser, "");
	case 'N':
		return nested_path(parser);
	case 'M':
		return skip_impl(parser) && show(parser, "<") && take(parser, type) &&
		       show(parser, ">");
	case 'X':
		return skip_impl(parser) && type_as_trait(parser);
	case 'Y':
		return type_as_trait(parser);
	case 'I':
		return take(parser, path) && skip_generic_arguments(parser);
	default:
		return false;
	}
}

static bool abi(struct parser *parser)
{
	return eat(parser, 'C') || take_identifier(parser, "");
}

static bool function_type(struct parser *parser)
{
	if (!skip_tagged(parser, 'G'))
		return false;
	eat(parser, 'U');
	if (eat(parser, 'K') && !skip(parser, abi))
		return false;
	return show(parser, "fn(") && take_list(parser, type, ", ") && show(parser, ")") &&
	       skip(parser, type);
}

static bool associated_type(struct parser *parser)
{
	return take_identifier(parser, "") && take(parser, type);
}

static bool trait_object(struct parser *parser)
{
	if (!skip_tagged(parser, 'G'))
		return false;
	for (const char *before = "dyn "; !eat(parser, 'E'); before = " + ") {
		if (!show(parser, before) || !take(parser, path))
			return false;
		while (eat(parser, 'p'))
			if (!skip(parser, associated_type))
				return false;
	}
	return skip_tagged(parser, 'L');
}

static bool type(struct parser *parser)
{
	char tag = *parser->at;

	if (!tag || strchr("CNMXYI", tag))
		return path(parser);
	parser->at++;
	if (tag >= 'a' && tag <= 'z')
		return basic_types[tag - 'a'] && show(parser, basic_types[tag - 'a']);

	switch (tag) {
	case 'R':
	case 'Q':
		return skip_tagged(parser, 'L') && show(parser, tag == 'R' ? "&" : "&mut ") &&
		       take(parser, type);
	case 'P':
	case 'O':
		return show(parser, tag == 'P' ? "*const " : "*mut ") && take(parser, type);
	case 'A':
		return show(parser, "[") && take(parser, type) && show(parser, "; _]") &&
		       skip(parser, constant);
	case 'S':
		return show(parser, "[") && take(parser, type) && show(parser, "]");
	case 'T':
		return show(parser, "(") && take_list(parser, type, ", ") && show(parser, ")");
	case 'F':
		return function_type(parser);
	case 'D':
		return trait_object(parser);
	default:
		return false;
	}
}
/* NOLINTEND(misc-no-recursion) */

bool demangle_rust(const char *symbol, struct buf *out)
{
	struct parser parser = { .start = symbol + strlen("_R"), .out = out };

	parser.at = parser.start;
	return take(&parser, path);
}
