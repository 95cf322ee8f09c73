/* Escapes, measures and wraps untrusted text. */
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* Length of the well-formed UTF-8 character at `text`, or 0. */
static size_t decode(const char *text, uint32_t *code)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *byte = (const unsigned char *)text;

	*code = byte[0];
	if (byte[0] < 0x80)
		return 1;
	if (byte[0] < 0xc0 || byte[0] > 0xf4)
		return 0;

	size_t length = byte[0] < 0xe0 ? 2 : byte[0] < 0xf0 ? 3 : 4;
	*code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((byte[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (byte[i] & 0x3f);
	}
	if (*code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code < 0xe000))
		return 0;
	return length;
}

static bool is_control(uint32_t code)
{
	static const uint32_t ranges[][2] = {
		{ 0, 0x1f },	    { 0x7f, 0x9f },	{ 0x61c, 0x61c },   { 0x200b, 0x200f },
		{ 0x2028, 0x202e }, { 0x2060, 0x206f }, { 0xfeff, 0xfeff },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if (code >= ranges[i][0] && code <= ranges[i][1])
			return true;
	return false;
}

static void add_escaped(struct buf *out, const char *text, bool controls_too)
{
	while (*text) {
		uint32_t code;
		size_t length = decode(text, &code);

		if (length && !(controls_too && is_control(code))) {
			buf_add(out, text, length);
			text += length;
		} else {
			buf_printf(out, "\\x%02x", (unsigned char)*text++);
		}
	}
}

void text_add_utf8(struct buf *out, const char *text)
{
	add_escaped(out, text, false);
}

void text_add_printable(struct buf *out, const char *text)
{
	add_escaped(out, text, true);
}

void text_add_json(struct buf *out, const char *text)
{
	buf_puts(out, "\"");
	while (*text) {
		uint32_t code;
		size_t length = decode(text, &code);

		if (!length)
			buf_printf(out, "\\\\x%02x", (unsigned char)*text);
		else if (is_control(code) || code == '"' || code == '\\')
			buf_printf(out, "\\u%04x", code);
		else
			buf_add(out, text, length);
		text += MAX(length, 1);
	}
	buf_puts(out, "\"");
}

void text_add_shell_word(struct buf *out, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789_-+=:,./@%";

	if (*word && !word[strspn(word, plain)]) {
		buf_puts(out, word);
		return;
	}
	buf_puts(out, "'");
	for (; *word; word++)
		if (*word == '\'')
			buf_puts(out, "'\\''");
		else
			buf_add(out, word, 1);
	buf_puts(out, "'");
}

/* How many of the first `length` bytes fit in `*width` columns; `*width` becomes what they use. */
static size_t fit(const char *text, size_t length, int *width)
{
	size_t at = 0;
	int used = 0;

	while (at < length) {
		uint32_t code;
		size_t bytes = decode(text + at, &code);
		int columns = code >= 0x1100 ? 2 : 1;

		if (used + columns > *width)
			break;
		used += columns;
		at += bytes ? bytes : 1;
	}
	*width = used;
	return at;
}

int text_width(const char *text, size_t length)
{
	int width = INT_MAX - 2;

	fit(text, length, &width);
	return width;
}

void text_add_cell(struct buf *out, const char *text, int width)
{
	AUTO_BUF struct buf clean = { 0 };

	text_add_printable(&clean, text);

	const char *tail = text_width(buf_str(&clean), clean.length) > width ? "..." : "";
	int used = width - (int)strlen(tail);
	buf_add(out, buf_str(&clean), fit(buf_str(&clean), clean.length, &used));
	buf_puts(out, tail);
	buf_repeat(out, ' ', width - used - (int)strlen(tail));
	out->failed |= clean.failed;
}

void text_add_wrapped(struct buf *out, const char *lead, const char *text, int width)
{
	AUTO_BUF struct buf clean = { 0 };
	int indent = (int)strlen(lead);

	text_add_printable(&clean, text);
	out->failed |= clean.failed;
	buf_puts(out, lead);
	for (const char *rest = buf_str(&clean), *end = rest + clean.length;;) {
		int room = MAX(width - indent, 2);
		size_t length = fit(rest, end - rest, &room);
		const char *blank = rest + length < end ? memrchr(rest, ' ', length + 1) : NULL;

		if (blank && blank > rest)
			length = blank - rest;
		buf_add(out, rest, length);
		buf_puts(out, "\n");
		rest += length;
		rest += strspn(rest, " ");
		if (rest == end)
			return;
		buf_repeat(out, ' ', indent);
	}
}

bool text_has_control(const char *text)
{
	while (*text) {
		uint32_t code;
		size_t length = decode(text, &code);

		if (length && is_control(code))
			return true;
		text += MAX(length, 1);
	}
	return false;
}

bool text_is_utf8(const char *text)
{
	uint32_t code;

	for (size_t length; *text; text += length)
		if (!(length = decode(text, &code)))
			return false;
	return true;
}

size_t text_distance(const char *a, const char *b)
{
	size_t row[128], length = strnlen(b, ARRAY_SIZE(row) - 1);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; a[i] && i < 2 * ARRAY_SIZE(row); i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < length; j++) {
			size_t change = diagonal + (tolower((unsigned char)a[i]) !=
						    tolower((unsigned char)b[j]));

			diagonal = row[j + 1];
			row[j + 1] = MIN(change, MIN(row[j], row[j + 1]) + 1);
		}
	}
	return row[length];
}

struct text_number text_percent(double share)
{
	double percent = share * 100;
	struct text_number label;
	int decimals = 1;

	/* Three significant digits, but more than three decimals only for a tiny share. */
	if (percent > 0 && percent < 9.95)
		decimals = MIN(2 - (int)floor(log10(percent)), percent >= 0.001 ? 3 : 9);
	STR_FORMAT(label.text, "%.*f%%", decimals, percent);
	return label;
}
