/*
 * The line protocol's reader and writer alone.
 *
 *   lines decode PRECISION_NS DEFAULT_NS   prints each point of its input
 *   lines encode PRECISION_NS WORD...      prints the line of one point
 *
 * The status is 1 if a line is bad, or if the point cannot be written.
 *
 * A point is its time and name, then "t KEY VALUE" for a tag, and for a field its type (f, i, u, b
 * or s), key and value. Printed texts are an x and their bytes in hexadecimal.
 */

#include <stdio.h>

#include "agent/metric/decode.h"

static void print_text(const char *text)
{
	printf(" x");
	for (; *text; text++)
		printf("%02x", (unsigned char)*text);
}

static int decode(char **words)
{
	AUTO_BUF struct buf text = { 0 };
	static struct message message;

	buf_puts(&text, "");
	buf_read_fd(&text, 0, 1 << 24);

	struct metric_decoder decoder = { text.data, text.data + text.length,
					  strtoll(words[0], NULL, 10),
					  strtoll(words[1], NULL, 10) };
	while (line_decode(&decoder, &message)) {
		printf("%jd", (intmax_t)message.time_ns);
		print_text(message.name);
		FOR_EACH(tag, message.tags.items, message.tags.count) {
			printf(" t");
			print_text(tag->key);
			print_text(tag->value);
		}
		FOR_EACH(field, message.fields, message.field_count) {
			printf(" %c", "fiubs"[field->type]);
			print_text(field->key);
			print_text(field_text(&message, field));
		}
		printf("\n");
	}
	return decoder.bad_count > 0;
}

static int encode(char **words)
{
	AUTO_BUF struct buf line = { 0 };
	static struct message message;

	message_start(&message, words[2], strtoll(words[1], NULL, 10));
	for (char **at = words + 3; *at; at += 3) {
		const struct message_field fields[] = { VALUE_FLOAT(strtod(at[2], NULL)),
							VALUE_INT(strtoll(at[2], NULL, 10)),
							VALUE_UINT(strtoull(at[2], NULL, 10)),
							{ .type = FIELD_BOOL,
							  .truth = *at[2] == 't' },
							{ .type = FIELD_STRING, .text = at[2] } };

		if (**at == 't')
			message_set_tag(&message, at[1], at[2]);
		FOR_EACH(type, fields, ARRAY_SIZE(fields)) {
			struct message_field field = *type;

			field.key = at[1];
			if (**at == "fiubs"[field.type])
				message_set_field(&message, field);
		}
	}
	return line_encode(&line, &message,
			   &(struct metric_line_format){ strtoll(words[0], NULL, 10) }) ||
	       buf_write_fd(&line, 1) < 0;
}

int main(int argc, char **argv)
{
	return argc < 4 ? 2 : str_equal(argv[1], "decode") ? decode(argv + 2) : encode(argv + 2);
}
