/* A recursive-descent JSON parser that also accepts comments and trailing commas. */

#include "agent/config/document.h"

#include <fcntl.h>
#include <iconv.h>
#include <json.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

#define VALUE_LIMIT 100000
#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-._"

/* No error message quotes the file's text, which may hold a password. */
struct reader {
	const char *name, *at;
	unsigned line;
	size_t values;
	struct json_tokener *strings;
	struct error *err;
};

static int fail(struct reader *reader, const char *cause)
{
	return error_set(reader->err, EINVAL, "%.300s:%u: %s", reader->name, reader->line, cause);
}

static int expected(struct reader *reader, const char *what)
{
	unsigned char byte = *reader->at;
	const char *hint = "";
	char cause[160];

	if (!byte)
		hint = ", but the file ends";
	else if (byte == '\'')
		hint = "; JSON takes only double quotes";
	else if (str_after(reader->at, "```"))
		hint = "; remove the Markdown fence";
	else if (byte >= 0x80)
		hint = "; this may be a typographic quote";
	STR_FORMAT(cause, "%s was expected here%s", what, hint);
	return fail(reader, cause);
}

static void advance(struct reader *reader, const char *end)
{
	for (; reader->at < end; reader->at++)
		reader->line +=
			*reader->at == '\n' || (*reader->at == '\r' && reader->at[1] != '\n');
}

/* Comments count as blanks, and so do the no-break spaces of text that was copied from a page. */
static int skip_blanks(struct reader *reader)
{
	for (;;) {
		const char *at = reader->at, *end = at + strspn(at, " \t\r\n");

		if (*at == '#' || str_after(at, "//")) {
			end = at + strcspn(at, "\r\n");
		} else if (str_after(at, "/*")) {
			end = strstr(at + 2, "*/");
			if (!end)
				return fail(reader, "this comment has no end");
			end += 2;
		} else if (str_after(at, "\xc2\xa0")) {
			end += 2;
		}
		if (end == at)
			return 0;
		advance(reader, end);
	}
}

static int read_string(struct reader *reader, char **out)
{
	const char *end = reader->at + 1;

	while (*end && !strchr("\"\r\n", *end))
		end += 1 + (*end == '\\' && end[1]);
	if (*end++ != '"')
		return fail(reader, "this text lacks its closing quote");
	json_tokener_reset(reader->strings);

	struct json_object *text =
		json_tokener_parse_ex(reader->strings, reader->at, (int)(end - reader->at));
	if (!text)
		return fail(reader, "this text has a bad escape; write \\\\ for a backslash");
	*out = strdup(json_object_get_string(text));

	size_t length = json_object_get_string_len(text);
	json_object_put(text);
	if (!*out)
		return error_no_memory(reader->err);
	if (strlen(*out) != length || !text_is_utf8(*out))
		return fail(reader,
			    "this text is not UTF-8, or holds a NUL; save the file as UTF-8");
	advance(reader, end);
	return 0;
}

static int read_word(struct reader *reader, struct config_node *node)
{
	size_t length = strspn(reader->at, WORD_LETTERS);
	char *end;

	node->text = strndup(reader->at, length);
	if (!node->text)
		return error_no_memory(reader->err);
	strtod(node->text, &end);
	if (strcasecmp(node->text, "true") == 0 || strcasecmp(node->text, "false") == 0) {
		node->kind = NODE_BOOL;
		for (char *letter = node->text; *letter; letter++)
			*letter |= ' ';
	} else if (length && !*end && !strpbrk(node->text, "nN"))
		node->kind = NODE_NUMBER;
	else if (strcasecmp(node->text, "null") != 0)
		return expected(reader, length ? "a text in double quotes" : "a value");
	reader->at += length;
	return 0;
}

static int by_key(const void *a, const void *b)
{
	const struct config_node *left = *(struct config_node *const *)a,
				 *right = *(struct config_node *const *)b;
	int order = strcmp(left->key, right->key);

	return order ? order : COMPARE(left->index, right->index);
}

/* The last of a repeated key counts, as in cc-metric-collector. */
static int drop_repeats(struct reader *reader, struct config_node *object)
{
	AUTO_FREE void **sorted = calloc(object->count + 1, sizeof(*sorted));
	size_t kept = 0;

	if (!sorted)
		return error_no_memory(reader->err);
	for (size_t i = 0; i < object->count; i++)
		sorted[i] = object->items[i];
	ARRAY_SORT(sorted, object->count, by_key);
	for (size_t i = 0; i + 1 < object->count; i++) {
		const struct config_node *early = sorted[i], *late = sorted[i + 1];
		size_t index = early->index;

		if (str_equal(early->key, late->key)) {
			node_warn(early, "is ignored, as the key is repeated in line %u",
				  late->line);
			node_free(MOVE(object->items[index]));
		}
	}
	FOR_EACH(item, object->items, object->count)
		if (*item) {
			(*item)->index = kept;
			object->items[kept++] = *item;
		}
	object->count = kept;
	return 0;
}

/* Reads a member's key and colon, and the blanks after each. */
static int read_key(struct reader *reader, struct config_node *member)
{
	if (*reader->at != '"')
		return expected(reader, "a key in double quotes");

	int rc = read_string(reader, &member->key);
	if (rc < 0)
		return rc;
	rc = skip_blanks(reader);
	if (rc < 0)
		return rc;
	if (*reader->at != ':')
		return expected(reader, "a colon");
	reader->at++;
	return skip_blanks(reader);
}

/* Reads the comma after an item, if there is one, and the blanks around it. */
static int read_separator(struct reader *reader, char close)
{
	int rc = skip_blanks(reader);

	if (rc < 0 || *reader->at == close)
		return rc;
	if (*reader->at != ',')
		return expected(reader, close == ']' ? "a comma or ]" : "a comma or }");
	reader->at++;

	unsigned line = reader->line;
	rc = skip_blanks(reader);
	if (*reader->at == close)
		log_at(LOG_LEVEL_WARNING, "%s:%u: a trailing comma, which other programs refuse",
		       reader->name, line);
	return rc;
}

/* NOLINTBEGIN(misc-no-recursion): the depth has a limit */
static int read_value(struct reader *reader, struct config_node *node, int depth);

/* Appends the next item of a list, or the next member of an object, to `parent`. */
static int read_item(struct reader *reader, struct config_node *parent, int depth)
{
	if (++reader->values > VALUE_LIMIT)
		return fail(reader, "the file has more than 100000 values");

	struct config_node *item = malloc(sizeof(*item));
	struct config_node **slot = item ? ARRAY_PUSH(parent->items, parent->count) : NULL;
	if (!slot) {
		free(item);
		return error_no_memory(reader->err);
	}
	*item = (struct config_node){ .parent = parent,
				      .index = parent->count - 1,
				      .line = reader->line };
	*slot = item;
	if (parent->kind == NODE_OBJECT) {
		int rc = read_key(reader, item);

		if (rc < 0)
			return rc;
	}
	return read_value(reader, item, depth);
}

static int read_value(struct reader *reader, struct config_node *node, int depth)
{
	if (*reader->at == '"') {
		node->kind = NODE_STRING;
		return read_string(reader, &node->text);
	}
	if (*reader->at != '[' && *reader->at != '{')
		return read_word(reader, node);
	if (depth == NODE_DEPTH_LIMIT)
		return fail(reader, "values are nested more than 32 deep");
	node->kind = *reader->at++ == '[' ? NODE_LIST : NODE_OBJECT;

	char close = node->kind == NODE_LIST ? ']' : '}';
	int rc = skip_blanks(reader);
	if (rc < 0)
		return rc;
	while (*reader->at != close) {
		rc = read_item(reader, node, depth + 1);
		if (rc < 0)
			return rc;
		rc = read_separator(reader, close);
		if (rc < 0)
			return rc;
	}
	reader->at++;
	return node->kind == NODE_OBJECT ? drop_repeats(reader, node) : 0;
}
/* NOLINTEND(misc-no-recursion) */

static int read_root(struct reader *reader, struct config_node *root)
{
	int rc = skip_blanks(reader);

	if (rc < 0)
		return rc;
	if (!*reader->at)
		return fail(reader, "the file is empty; write {} for no entries");
	root->line = reader->line;
	rc = read_value(reader, root, 0);
	if (rc < 0)
		return rc;
	rc = skip_blanks(reader);
	if (rc < 0)
		return rc;
	if (*reader->at)
		return fail(reader, "there is more after the end; a brace may be missing or extra");
	return 0;
}

/* Converts `text` to UTF-8. `out` stays empty if the text is not in the encoding. */
static void recode(const char *encoding, const char *text, size_t length, struct buf *out)
{
	iconv_t converter = iconv_open("UTF-8", encoding);
	size_t room = 2 * length;
	AUTO_FREE char *wide = malloc(room);
	char *from = (char *)text, *to = wide;

	if ((intptr_t)converter == -1)
		return;
	if (wide && iconv(converter, &from, &length, &to, &room) != (size_t)-1)
		buf_add(out, wide, to - wide);
	iconv_close(converter);
}

int document_parse(const char *name, const char *text, size_t length, struct config_node **out,
		   struct error *err)
{
	AUTO_BUF struct buf utf8 = { 0 };
	AUTO(node_free) struct config_node *root = calloc(1, sizeof(*root));

	if (length >= 2 && (!text[1] || memcmp(text, "\xff\xfe", 2) == 0))
		recode("UTF-16LE", text, length, &utf8);
	else if (length >= 2 && (!text[0] || memcmp(text, "\xfe\xff", 2) == 0))
		recode("UTF-16BE", text, length, &utf8);
	if (!utf8.length)
		buf_add(&utf8, text, length);
	if (root)
		root->file = strdup(name);
	if (!root || !root->file || utf8.failed)
		return error_no_memory(err);

	struct reader reader = { name, str_after(utf8.data, "\xef\xbb\xbf") ?: utf8.data, 1,
				 .err = err };
	if (strlen(utf8.data) != utf8.length)
		return fail(&reader, "this is not a text file");
	reader.strings = json_tokener_new();
	if (!reader.strings)
		return error_no_memory(err);

	int rc = read_root(&reader, root);
	json_tokener_free(reader.strings);
	if (rc < 0)
		return rc;
	*out = MOVE(root);
	return 0;
}

int document_read(const char *path, struct config_node **out, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int rc = fd < 0 ? -errno : buf_read_fd(&text, fd, DOCUMENT_SIZE_LIMIT);

	if (rc == -EFBIG)
		return error_set(err, EFBIG, "%.300s is larger than the limit of 4 MiB", path);
	if (rc < 0)
		return error_system(err, -rc, "cannot read %.300s", path);
	return document_parse(path, buf_str(&text), text.length, out, err);
}
