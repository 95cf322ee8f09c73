/* Takes a demangled name apart by its brackets. A name that does not parse is only cut. */
#include "result/short_name.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

#define CUT_MARK "..."

/* A name without its arguments. One that is longer still has lost a part of its middle. */
struct bare_name {
	char text[512];
	size_t length;
};

static void append(struct bare_name *bare, const char *text, size_t length)
{
	const size_t quarter = sizeof(bare->text) / 4;

	FOR_EACH(byte, text, length) {
		if (bare->length == sizeof(bare->text) - 1) {
			memmove(bare->text + 2 * quarter, bare->text + bare->length - quarter,
				quarter);
			bare->length = 3 * quarter;
		}
		bare->text[bare->length++] = *byte;
	}
	bare->text[bare->length] = '\0';
}

/* What follows the bracket that closes the one at `open`, or NULL if none does. */
static const char *after_brackets(const char *open)
{
	char closing = *open == '<' ? '>' : ')';
	size_t depth = 0;

	for (const char *at = open; *at; at++) {
		/* Rust writes a function's type as "fn() -> u8". */
		bool is_arrow = at > open && *at == '>' && at[-1] == '-';

		if (*at == *open)
			depth++;
		else if (*at == closing && !is_arrow && --depth == 0)
			return at + 1;
	}
	return NULL;
}

/* The length of "operator<<", "operator()" or "operator " at `at`, or 0. */
static size_t operator_length(const char *name, const char *at)
{
	const char *symbol = str_after(at, "operator");

	if (!symbol || (at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
		return 0;
	if (str_after(symbol, "()"))
		return symbol - at + 2;
	if (*symbol == ' ')
		return symbol - at + 1;
	return symbol - at + MIN(strspn(symbol, "<>=-"), 3);
}

static const char *after_qualifiers(const char *at)
{
	static const char *const qualifiers[] = { " const", " volatile", " &&", " &" };

	FOR_EACH(qualifier, qualifiers, ARRAY_SIZE(qualifiers))
		if (str_after(at, *qualifier))
			at += strlen(*qualifier);
	return at;
}

/* Adds the "Type" of Rust's "<Type<T> as Trait>". */
static void append_rust_type(struct bare_name *bare, const char *open)
{
	const char *type = open + strspn(open, "<&");

	if (str_after(type, "mut "))
		type += strlen("mut ");
	append(bare, type, strcspn(type, "<> "));
}

/* Takes what starts at `at`, and returns what follows it, or NULL if its bracket stays open. */
static const char *take_part(struct bare_name *bare, const char *name, const char *at)
{
	size_t length = operator_length(name, at);
	/* Go writes a method as "main.(*Type).run". */
	bool is_receiver = *at == '(' && at > name && at[-1] == '.';

	/* The blank in "operator< <int>" only keeps the brackets apart. */
	if (str_after(at, " <") && at > name && at[-1] == '<')
		return at + 1;
	if (length || is_receiver || (*at != '<' && *at != '(')) {
		append(bare, at, MAX(length, 1));
		return at + MAX(length, 1);
	}

	const char *end = after_brackets(at);
	if (!end)
		return NULL;
	if (str_after(at, "(anonymous namespace)::"))
		return end + 2;
	if (at == name && *at == '<')
		append_rust_type(bare, at);
	/* Rust writes "run::<u8>". */
	if (*at == '<' && bare->length > 2 && str_equal(bare->text + bare->length - 2, "::")) {
		bare->length -= 2;
		bare->text[bare->length] = '\0';
	}
	return *at == '(' ? after_qualifiers(end) : end;
}

/* Only the name of a template has a return type. */
static void drop_return_type(struct bare_name *bare)
{
	const char *operator_word = strstr(bare->text, "operator");
	const char *blank =
		memrchr(bare->text, ' ',
			operator_word ? (size_t)(operator_word - bare->text) : bare->length);

	if (!blank || !blank[1])
		return;
	bare->length = strlen(blank + 1);
	memmove(bare->text, blank + 1, bare->length + 1);
}

static void make_bare(struct bare_name *bare, const char *name)
{
	const char *at = name;

	bare->length = 0;
	while (*at) {
		at = take_part(bare, name, at);
		if (!at)
			break;
	}

	/* A name that was cut in its arguments has all that matters before them. */
	if (!bare->length || (!at && !strstr(name, "::"))) {
		bare->length = 0;
		append(bare, name, strlen(name));
	} else if (strstr(name, ">(") || !at) {
		drop_return_type(bare);
	}
}

static bool is_inside_character(char byte)
{
	return ((unsigned char)byte & 0xc0) == 0x80;
}

struct short_name short_name_of(const char *name)
{
	const size_t room = SHORT_NAME_LIMIT - strlen(CUT_MARK);
	struct short_name result;
	struct bare_name bare;

	make_bare(&bare, name);
	if (bare.length <= SHORT_NAME_LIMIT) {
		STR_COPY(result.text, bare.text);
		return result;
	}

	const char *scope = strstr(bare.text + bare.length - room, "::");
	if (scope && scope[2]) {
		STR_FORMAT(result.text, CUT_MARK "%s", scope);
		return result;
	}

	/* Both ends of any other name may matter, as in "a-long-file-name.so+0x1f0". */
	int head = (int)(room * 2 / 3);
	const char *tail = bare.text + bare.length - (room - head);
	while (head && is_inside_character(bare.text[head]))
		head--;
	while (is_inside_character(*tail))
		tail++;
	STR_FORMAT(result.text, "%.*s" CUT_MARK "%s", head, bare.text, tail);
	return result;
}

struct short_name short_name_start(const char *name)
{
	struct short_name result;
	struct bare_name bare;

	make_bare(&bare, name);
	STR_COPY(result.text, bare.text);
	return result;
}
