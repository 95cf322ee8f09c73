/* A sample is like: name{label="text",other="text"} 1.5 [timestamp] */
#include "agent/receivers/exposition_text.h"

#include <math.h>
#include <string.h>

#define BLANKS " \t\r"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:"

static char *skip_blanks(char *at)
{
	return at + strspn(at, BLANKS);
}

/* Undoes the escapes of the text after an opening quote. Returns what follows it, or NULL. */
static char *unquote(char *at)
{
	char *out = at;

	for (; *at != '"'; at++) {
		if (!*at || (*at == '\\' && !at[1]))
			return NULL;
		/* A tag cannot hold a line break. */
		if (*at == '\\' && strchr("n\"\\", at[1]))
			*out++ = (char)(*++at == 'n' ? ' ' : *at);
		else
			*out++ = *at;
	}
	*out = '\0';
	return at + 1;
}

/* `at` is after the opening brace. Returns what follows the closing one, or NULL. */
static char *read_labels(char *at, struct message *out)
{
	for (at = skip_blanks(at); *at != '}'; at = skip_blanks(at + (*at == ','))) {
		char *key = at, *key_end = key + strspn(key, NAME_LETTERS);

		at = skip_blanks(key_end);
		if (key_end == key || *at != '=' || *(at = skip_blanks(at + 1)) != '"')
			return NULL;
		*key_end = '\0';

		char *value = at + 1;
		at = unquote(value);
		if (!at || !*(at = skip_blanks(at)) || !strchr(",}", *at))
			return NULL;
		/* To Prometheus, an empty label is the same as none. */
		if (*value)
			message_set_tag(out, key, value);
	}
	return at + 1;
}

enum exposition_text_line exposition_text_parse(char *line, int64_t time_ns, struct message *out)
{
	char *name = skip_blanks(line), *name_end = name + strspn(name, NAME_LETTERS), *end;
	char *at = skip_blanks(name_end);

	if (!*name || *name == '#')
		return EXPOSITION_NOTHING;
	if (name_end == name || (at == name_end && *at != '{'))
		return EXPOSITION_BAD;
	message_start(out, name, time_ns);
	if (*at == '{')
		at = read_labels(at + 1, out);
	*name_end = '\0';
	if (!at || out->is_overfull)
		return EXPOSITION_BAD;

	double value = strtod(at, &end);
	char *stamp = skip_blanks(end);
	if (end == at || (*stamp && stamp == end) ||
	    *skip_blanks(stamp + strspn(stamp, "-0123456789.")))
		return EXPOSITION_BAD;
	message_set_field(out, VALUE_FLOAT(value));
	return isfinite(value) ? EXPOSITION_SAMPLE : EXPOSITION_NOTHING;
}
