/* The line protocol's parser. It is most of a relay's work, so it neither copies nor allocates. */

#include "agent/metric/decode.h"

#include <math.h>
#include <string.h>

#include "agent/metric/plain.h"
#include "base/duration.h"
#include "base/text.h"

/* A line is first scanned without modifying it, so that the next line can be found if it is bad. */
struct reader {
	char *at;
	const char *end;
	const char *fault;
	size_t token_count;
	struct token {
		char *start, *end;
		const char *escaped; /* the characters that a backslash escapes; NULL if none is */
		bool has_high_bytes;
	} tokens[1 + 2 * (PAIR_LIMIT + FIELD_LIMIT)];
	size_t tag_count, field_count;
	struct message_field fields[FIELD_LIMIT]; /* without their texts */
	uint64_t newlines;			  /* within strings */
	struct place {
		char *at;
		uint64_t newlines;
	} sure; /* the line extends at least to here, even if it turns out bad */
};

static bool fail(struct reader *reader, const char *fault)
{
	reader->fault = fault;
	return false;
}

/*
 * Skips to an unescaped character of `stops`, or to a control character. A tag's value may hold any
 * control character but newline, return, tab and form feed.
 */
static char *skip_odd_name(char *at, struct token *token, const char *stops, bool is_value)
{
	for (;; at++)
		if (*at == '\\' && at[1] && strchr(stops, at[1])) {
			token->escaped = stops;
			at++;
		} else if (*at & 0x80) {
			token->has_high_bytes = true;
		} else if (!is_plain(*at) && *at != '\\' &&
			   (strchr(stops, *at) ||
			    (*at != '=' && (!is_value || strchr("\n\r\t\f", *at))))) {
			return at;
		}
}

__attribute__((always_inline)) static inline bool
read_name(struct reader *reader, const char *stops, bool is_value, const char *if_empty)
{
	struct token *token = &reader->tokens[reader->token_count++];
	char *at = reader->at;

	*token = (struct token){ at };
	if (reader->end - at >= PLAIN_STEP)
		at += plain_count(at);
	if (*at != ',' && *at != ' ' && (*at != '=' || !stops[2]))
		at = skip_odd_name(at, token, stops, is_value);
	token->end = reader->at = at;
	return at > token->start || fail(reader, if_empty);
}

static bool read_string(struct reader *reader)
{
	struct token *token = &reader->tokens[reader->token_count++];

	*token = (struct token){ ++reader->at, .has_high_bytes = true };
	for (; *reader->at != '"'; reader->at++) {
		if (*reader->at == '\\' && reader->at[1]) {
			token->escaped = "\"\\";
			reader->at++;
		}
		if (!*reader->at)
			return fail(reader, reader->at == reader->end
						    ? "a string lacks its closing quote"
						    : "a string holds a NUL byte");
		reader->newlines += *reader->at == '\n';
	}
	token->end = reader->at++;
	/* Any other quote may well open a later line's string. */
	if (strchr(", \r\n", *reader->at))
		reader->sure = (struct place){ reader->at, reader->newlines };
	return true;
}

static inline bool is_digit(char letter)
{
	return letter >= '0' && letter <= '9';
}

/* Returns the number of digits. `*value` is right only if it has at most 19 digits in all. */
static inline size_t read_digits(char **at, uint64_t *value)
{
	char *start = *at, *next = start;
	uint64_t sum = *value;

	for (; is_digit(*next); next++)
		sum = sum * 10 + (*next - '0');
	*value = sum;
	*at = next;
	return next - start;
}

static inline bool read_whole(char **at, uint64_t *value)
{
	const char *start = *at;

	*value = 0;

	size_t count = read_digits(at, value);
	return count && (count < 20 || scan_u64(&start, value));
}

static bool to_signed(uint64_t size, bool is_negative, int64_t *out)
{
	*out = (int64_t)(is_negative ? -size : size);
	return size <= (uint64_t)INT64_MAX + is_negative;
}

/* digits / 10^places, rounded as strtod would. */
static double divide(uint64_t digits, size_t places)
{
	uint64_t ten = 1;

	while (places--)
		ten *= 10;
	/* Both are then exact. */
	if (digits < 1ULL << 53)
		return (double)digits / (double)ten;

	/* A quotient of over 60 bits, whose last bit is set if there is a remainder. */
	int shift = 62 + __builtin_clzll(digits) - __builtin_clzll(ten);
	if (shift < 0)
		return (double)digits;

	unsigned __int128 scaled = (unsigned __int128)digits << shift;
	uint64_t quotient = (uint64_t)(scaled / ten);
	return ldexp((double)(quotient | ((unsigned __int128)quotient * ten != scaled)), -shift);
}

static bool read_number(struct reader *reader, struct message_field *field)
{
	bool is_negative = *reader->at == '-';
	char *start = reader->at, *first = start + is_negative, *at = first;
	uint64_t digits, exponent = 0;
	bool fits = read_whole(&at, &digits);
	size_t count = at - first, places = 0;

	if (count && (*at == 'i' || *at == 'u')) {
		field->type = *at == 'i' ? FIELD_INT : FIELD_UINT;
		field->natural = digits;
		reader->at = at + 1;
		fits = fits && (*at == 'u' ? !is_negative
					   : to_signed(digits, is_negative, &field->integer));
		return fits || fail(reader, "an integer is out of range");
	}
	if (*at == '.') {
		at++;
		places = read_digits(&at, &digits);
	}

	bool has_exponent = *at == 'e' || *at == 'E';
	if (has_exponent)
		at += 1 + (at[1] == '-' || at[1] == '+');
	if (!(count + places) || (has_exponent && !read_digits(&at, &exponent)))
		return fail(reader,
			    "a field's value is no number, boolean or string in double quotes");
	reader->at = at;
	field->type = FIELD_FLOAT;
	if (has_exponent || count + places > 19)
		field->real = strtod(start, NULL);
	else
		field->real = (is_negative ? -1 : 1) * divide(digits, places);
	return isfinite(field->real) || fail(reader, "a float is out of range");
}

static bool read_value(struct reader *reader, struct message_field *field)
{
	static const char *const words[] = { "true",  "True",  "TRUE",	"t", "T",
					     "false", "False", "FALSE", "f", "F" };

	if (*reader->at == '"') {
		field->type = FIELD_STRING;
		return read_string(reader);
	}
	if ((unsigned char)*reader->at <= ' ' || *reader->at == ',')
		return fail(reader, "a field has no value");
	if (*reader->at <= '9')
		return read_number(reader, field);
	FOR_EACH(word, words, ARRAY_SIZE(words))
		if (str_after(reader->at, *word)) {
			*field = (struct message_field){ .type = FIELD_BOOL,
							 .truth = (**word | ' ') == 't' };
			reader->at += strlen(*word);
			return true;
		}
	return read_number(reader, field);
}

static inline bool take(struct reader *reader, char letter)
{
	bool is_there = *reader->at == letter;

	reader->at += is_there;
	return is_there;
}

static bool take_blanks(struct reader *reader)
{
	const char *start = reader->at;

	while (*reader->at == ' ')
		reader->at++;
	return reader->at > start;
}

/* The coarsest unit in which the time still fits in 64 bits of nanoseconds. */
static inline int64_t infer_precision(const struct metric_decoder *decoder, uint64_t size)
{
	if (size < decoder->ns_below)
		return 1;
	if (size <= INT64_MAX / NS_PER_S)
		return NS_PER_S;
	if (size <= INT64_MAX / NS_PER_MS)
		return NS_PER_MS;
	return size <= INT64_MAX / NS_PER_US ? NS_PER_US : 1;
}

static bool read_time(struct reader *reader, const struct metric_decoder *decoder, int64_t *out)
{
	int64_t unit_ns = decoder->precision_ns;
	bool is_negative = take(reader, '-');
	uint64_t size;

	if (!is_digit(*reader->at))
		return fail(reader, "the time is not a whole number");
	if (!read_whole(&reader->at, &size) || !to_signed(size, is_negative, out))
		return fail(reader, "the time is out of range");
	if (!unit_ns)
		unit_ns = infer_precision(decoder, size);
	return !__builtin_mul_overflow(*out, unit_ns, out) ||
	       fail(reader, "the time is out of range for its precision");
}

static bool is_line_end(const struct reader *reader)
{
	const char *at = reader->at + (*reader->at == '\r');

	return *at == '\n' || at == reader->end;
}

static bool read_line(struct reader *reader, const struct metric_decoder *decoder, int64_t *time_ns)
{
	if (!read_name(reader, ", ", false, "the name is missing"))
		return false;
	for (; take(reader, ','); reader->tag_count++) {
		if (reader->tag_count == PAIR_LIMIT)
			return fail(reader, "it has more than 256 tags");
		if (!read_name(reader, ", =", false, "a tag has no key"))
			return false;
		if (!take(reader, '='))
			return fail(reader, "a tag has no value");
		if (!read_name(reader, ", =", true, "a tag has no value"))
			return false;
	}
	if (!take_blanks(reader))
		return fail(reader, is_line_end(reader)	 ? "it has no field"
				    : *reader->at == '=' ? "a tag's value holds a bare ="
							 : "it holds a control character");
	do {
		if (reader->field_count == FIELD_LIMIT)
			return fail(reader, "it has more than 256 fields");
		if (!read_name(reader, ", =", false, "a field has no key"))
			return false;
		if (!take(reader, '='))
			return fail(reader, "a field has no value");
		if (!read_value(reader, &reader->fields[reader->field_count++]))
			return false;
	} while (take(reader, ','));

	bool has_time = take_blanks(reader) && !is_line_end(reader);
	*time_ns =
		has_time ? 0
			 : decoder->default_ns - decoder->default_ns % (decoder->precision_ns ?: 1);
	if (has_time && !read_time(reader, decoder, time_ns))
		return false;
	take_blanks(reader);
	return is_line_end(reader) || fail(reader, has_time ? "something follows the time"
							    : "something follows a field's value");
}

static void unescape(struct token *token)
{
	char *to = token->start;

	for (const char *from = token->start; from < token->end; from++) {
		bool is_escape =
			*from == '\\' && from + 1 < token->end && strchr(token->escaped, from[1]);

		from += is_escape;
		*to++ = *from;
	}
	token->end = to;
}

static bool build(struct reader *reader, int64_t time_ns, struct message *out)
{
	const struct token *next = reader->tokens;

	FOR_EACH(token, reader->tokens, reader->token_count) {
		if (token->escaped)
			unescape(token);
		*token->end = '\0';
		if (token->has_high_bytes && !text_is_utf8(token->start))
			return fail(reader, "it is not valid UTF-8");
	}
	message_start(out, next++->start, time_ns);
	for (size_t i = 0; i < reader->tag_count; i++, next += 2)
		message_set_tag(out, next[0].start, next[1].start);
	if (out->tags.count < reader->tag_count)
		return fail(reader, "a tag comes twice");
	FOR_EACH(field, reader->fields, reader->field_count) {
		field->key = next++->start;
		if (field->type == FIELD_STRING)
			field->text = next++->start;
		message_set_field(out, *field);
	}
	return true;
}

static char *after_newline(char *at, char *end)
{
	char *newline = *at == '\n' ? at : memchr(at, '\n', end - at);

	return newline ? newline + 1 : end;
}

/* A byte-order mark may start any line, as files may have been concatenated. */
static inline void skip_byte_order_mark(struct reader *reader)
{
	if (reader->at[0] == '\xef' && reader->at[1] == '\xbb' && reader->at[2] == '\xbf')
		reader->at += 3;
}

bool line_decode(struct metric_decoder *decoder, struct message *out)
{
	struct reader reader; /* large, and not zeroed */

	while (decoder->at < decoder->end) {
		char *start = decoder->at;
		uint64_t line = ++decoder->line;
		int64_t time_ns;

		reader.at = start;
		reader.end = decoder->end;
		reader.sure = (struct place){ start };
		reader.token_count = reader.tag_count = reader.field_count = reader.newlines = 0;
		skip_byte_order_mark(&reader);
		take_blanks(&reader);

		bool is_blank = *reader.at == '#' || is_line_end(&reader);
		bool is_read = !is_blank && read_line(&reader, decoder, &time_ns);
		decoder->at = after_newline(is_read ? reader.at : reader.sure.at, decoder->end);
		decoder->line += is_read ? reader.newlines : reader.sure.newlines;
		if (is_blank)
			continue;
		if (decoder->line_limit && (size_t)(decoder->at - start) > decoder->line_limit)
			fail(&reader, "it is longer than max_line_bytes");
		else if (is_read && build(&reader, time_ns, out))
			return true;
		if (!decoder->bad_count++) {
			decoder->first_bad_line = line;
			decoder->first_fault = reader.fault;
		}
	}
	return false;
}

void decoder_explain(const struct metric_decoder *decoder, char *out, size_t size)
{
	str_format(out, size,
		   decoder->bad_count > 1 ? "line %ju: %s (%ju lines are bad)" : "line %ju: %s",
		   (uintmax_t)decoder->first_bad_line, decoder->first_fault,
		   (uintmax_t)decoder->bad_count);
}

const char *line_skip(const char *at, const char *end)
{
	const char *newline = memchr(at, '\n', end - at);
	bool in_fields = false, in_string = false;

	if (!newline || !memchr(at, '"', newline - at))
		return newline ? newline + 1 : end;
	for (; at < end && (in_string || *at != '\n'); at++)
		if (*at == '\\' && (in_string || strchr(", =", at[1])))
			at++;
		else if (in_string)
			in_string = *at != '"';
		else if (*at == '=' && in_fields && at[1] == '"')
			in_string = *at++;
		else
			in_fields |= *at == ' ';
	return MIN(at + 1, end);
}

void lines_convert(struct buf *lines, int64_t from_ns, const struct metric_line_format *format)
{
	if (!lines->data)
		return;

	struct metric_decoder decoder = { lines->data, lines->data + lines->length, from_ns };
	struct buf converted = { 0 };
	struct message message;

	while (line_decode(&decoder, &message))
		line_encode(&converted, &message, format);
	buf_free(lines);
	*lines = converted;
}
