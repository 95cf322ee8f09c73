/*
 * libstdc++'s demangler cannot be stopped, so it is given only what cannot run away. A symbol is
 * first shortened: its parameters and template arguments, which hold all references back, are cut.
 */
#include "trace/stacks/demangle_cxx.h"

#include <ctype.h>
#include <pthread.h>
#include <string.h>

#include "base/library.h"

/*
 * A symbol that cannot be shortened is demangled whole if it is this simple. Each reference back
 * can double the text.
 */
#define REFERENCE_LIMIT 8
#define WHOLE_LIMIT 256
#define BRACKET_DEPTH 64

char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);
#define FUNCTIONS(F) F(__cxa_demangle)

static struct LIBRARY_TABLE(FUNCTIONS) lib;

static void load(void)
{
	struct error ignored;

	library_load(LIBRARY_OF(lib, "libstdc++.so.6", FUNCTIONS), &ignored);
}

static bool is_one_of(char letter, const char *letters)
{
	return letter && strchr(letters, letter);
}

static const char *skip_digits(const char *at)
{
	return at + strspn(at, "0123456789");
}

/* The functions that move along a symbol return where they end, or NULL if they are lost. */
static const char *skip_identifier(const char *at)
{
	uint64_t length;

	return scan_u64(&at, &length) && strnlen(at, length) == length ? at + length : NULL;
}

static const char *skip_past(const char *at, char last)
{
	at = strchr(at, last);
	return at ? at + 1 : NULL;
}

/* A literal is L, a type, a value and E. It is known here if its type is built in or named. */
static const char *skip_literal(const char *at)
{
	at += strspn(at, "PK");

	bool is_nested = *at == 'N';
	if (islower((unsigned char)*at) || str_after(at, "Dn"))
		return skip_past(at, 'E');
	at += is_nested;
	do {
		if (str_after(at, "St"))
			at += 2;
		if (*at == 'S')
			at = skip_past(at, '_');
		else
			at = skip_identifier(at);
	} while (at && is_nested && *at != 'E');
	return at ? skip_past(at + is_nested, 'E') : NULL;
}

/* Moves past a number, which may be empty, and the underscore that ends it. */
static const char *skip_number(const char *at)
{
	at = skip_digits(at);
	return *at == '_' ? at + 1 : NULL;
}

/* Moves past a part of a type that is no bracket. `inside` is the letter of the innermost one. */
static const char *skip_token(const char *at, char inside)
{
	if (isdigit((unsigned char)*at))
		return skip_identifier(at);
	if (!at[0] || !at[1])
		return NULL;

	switch (*at) {
	case 'X':
		return NULL; /* an expression */
	case 'L':
		return is_one_of(inside, "IJ") ? skip_literal(at + 1) : at + 1;
	case 'S':
	case 'T':
		return islower((unsigned char)at[1]) ? at + 2 : skip_past(at, '_');
	case 'A':
		return skip_number(at + 1);
	case 'C':
		return inside == 'N' ? at + 2 : at + 1;
	case 'D':
		if (is_one_of(at[1], "vF"))
			return skip_number(at + 2);
		return is_one_of(at[1], "TtOw") ? NULL : at + 2;
	case 'U':
		return at[1] == 't' ? skip_number(at + 2) : at + 1;
	case '_':
		return at[1] == '_' ? skip_number(at + 2) : at + 2;
	default:
		/* In a nested name, these start an operator. */
		return inside == 'N' && islower((unsigned char)*at) && *at != 'r' ? at + 2 : at + 1;
	}
}

/* 0 if no bracket opens here. The one expression that is known is the address of a function. */
static size_t opening_length(const char *at)
{
	if (str_after(at, "XadL_Z"))
		return strlen("XadL_");
	return str_after(at, "Ul") ? 2 : is_one_of(*at, "NIJFZ");
}

/* Moves past the E that closes the bracket `first`, which is open. U stands for a lambda's. */
static const char *skip_bracket(const char *at, char first)
{
	char open[BRACKET_DEPTH] = { first };
	int depth = 1;

	while (at && depth) {
		if (*at == 'E') {
			depth--;
			at = depth && open[depth] == 'U' ? skip_number(at + 1) : at + 1;
		} else if (opening_length(at)) {
			if (depth == BRACKET_DEPTH)
				return NULL;
			open[depth++] = *at;
			at += opening_length(at);
		} else {
			at = skip_token(at, open[depth - 1]);
		}
	}
	return at;
}

static const char *copy_to(const char *at, const char *end, struct buf *out)
{
	if (end)
		buf_add(out, at, end - at);
	return end;
}

/* Copies one part of a name, without its tags and its template's arguments. */
static const char *copy_part(const char *at, struct buf *out)
{
	at += *at == 'L';
	if (isdigit((unsigned char)*at)) {
		at = copy_to(at, skip_identifier(at), out);
	} else if (str_after(at, "Ul")) {
		buf_puts(out, "UlvE");
		at = skip_bracket(at + 2, 'U');
		at = at ? copy_to(at, skip_number(at), out) : NULL;
	} else if (str_after(at, "Ut")) {
		at = copy_to(at, skip_number(at + 2), out);
	} else if ((is_one_of(*at, "CD") && isdigit((unsigned char)at[1])) ||
		   (*at == 'S' && islower((unsigned char)at[1])) ||
		   (islower((unsigned char)*at) && isalpha((unsigned char)at[1]) &&
		    !str_after(at, "cv") && !str_after(at, "li"))) {
		/* A constructor or destructor, a short form of a name in std, or an operator. */
		at = copy_to(at, at + 2, out);
	} else {
		return NULL;
	}
	while (at && *at == 'B')
		at = skip_identifier(at + 1);
	return at && *at == 'I' ? skip_bracket(at + 1, 'I') : at;
}

static const char *copy_name(const char *at, struct buf *out)
{
	if (*at != 'N')
		return copy_part(str_after(at, "St") ? copy_to(at, at + 2, out) : at, out);

	buf_puts(out, "N");
	at += 1 + strspn(at + 1, "rVKRO");
	while (at && *at != 'E')
		at = copy_part(at + (*at == 'M'), out);
	return at ? copy_to(at, at + 1, out) : NULL;
}

static bool shorten(const char *symbol, struct buf *out)
{
	const char *at = copy_to(symbol, symbol + 2, out);

	if (str_after(at, "Th"))
		at = copy_to(at, skip_past(at, '_'), out); /* a thunk */
	if (!at)
		return false;

	/* What is local to a function is Z, the function, E, and its own name. */
	size_t depth = strspn(at, "Z");
	at = copy_name(copy_to(at, at + depth, out), out);
	for (; at && depth; depth--) {
		buf_puts(out, "E");
		at = skip_bracket(at, 'Z');
		at = at ? copy_name(at, out) : NULL;
	}
	return at && !out->failed;
}

/* It counts all that looks like a reference or a pack's expansion, even in an identifier. */
static bool is_harmless(const char *symbol)
{
	size_t count = 0, expansions = 0;

	for (const char *at = symbol; *at; at++) {
		if (is_one_of(*at, "ST"))
			count += at[1 + strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] ==
				 '_';
		/* Each of these repeats what follows it once for each element of a pack. */
		expansions += str_after(at, "Dp") || str_after(at, "sp");
	}
	return count <= REFERENCE_LIMIT && expansions <= 1 && strlen(symbol) <= WHOLE_LIMIT;
}

static bool add_demangled(const char *symbol, struct buf *out)
{
	int status;
	AUTO_FREE char *name = lib.__cxa_demangle(symbol, NULL, NULL, &status);

	if (name)
		buf_puts(out, name);
	return name;
}

bool demangle_cxx(const char *symbol, struct buf *out)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	AUTO_BUF struct buf shortened = { 0 };

	pthread_once(&once, load);
	if (!lib.__cxa_demangle)
		return false;
	if (shorten(symbol, &shortened) && add_demangled(buf_str(&shortened), out))
		return true;
	return is_harmless(symbol) && add_demangled(symbol, out);
}
