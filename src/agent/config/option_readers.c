/* The readers that option tables name: each checks one kind of value and stores it. */

#include <assert.h>
#include <string.h>
#include <unistd.h>

#include "agent/config/options.h"
#include "base/duration.h"
#include "host/topology.h"

int option_text(const struct config_node *node, void *place, struct error *err)
{
	if (node->kind == NODE_NULL || !node->text)
		return node_fail(node, err, "must be a text, not %s", node_kind_name(node->kind));
	*(const char **)place = node->text;
	return 0;
}

int option_name(const struct config_node *node, void *place, struct error *err)
{
	int rc = option_text(node, place, err);

	if (rc < 0)
		return rc;
	return node->text[0] ? 0 : node_fail(node, err, "must not be empty");
}

/* A short scalar without the blanks around it. */
struct word {
	char text[64];
};

static int read_word(const struct config_node *node, struct word *out, struct error *err)
{
	const char *text;
	int rc = option_text(node, &text, err);

	if (rc < 0)
		return rc;
	text += strspn(text, " \t");

	size_t length = strlen(text);
	while (length && strchr(" \t", text[length - 1]))
		length--;
	if (length >= sizeof(out->text))
		return node_fail(node, err, "is too long");
	STR_FORMAT(out->text, "%.*s", (int)length, text);
	return 0;
}

int option_switch(const struct config_node *node, void *place, struct error *err)
{
	struct word word;

	if (read_word(node, &word, err) < 0 ||
	    !spelling_matches("true yes on 1 false no off 0", word.text))
		return node_fail(node, err, "must be true or false");
	*(bool *)place = spelling_matches("true yes on 1", word.text);
	return 0;
}

int option_opposite(const struct config_node *node, void *place, struct error *err)
{
	int rc = option_switch(node, place, err);

	if (rc < 0)
		return rc;
	*(bool *)place = !*(bool *)place;
	return 0;
}

int option_count(const struct config_node *node, void *place, struct error *err)
{
	struct word word;
	char *end = NULL;
	double value = read_word(node, &word, err) < 0 ? -1 : strtod(word.text, &end);

	if (!(value >= 0 && value < 0x1p53) || end == word.text || *end ||
	    value != (double)(uint64_t)value)
		return node_fail(node, err, "must be a whole number, 0 or more");
	*(uint64_t *)place = (uint64_t)value;
	return 0;
}

int option_bytes(const struct config_node *node, void *place, struct error *err)
{
	static const char *const units[] = { "k kb kib", "m mb mib", "g gb gib" };
	const char *at = node->text ?: "";
	uint64_t count;

	if (scan_u64(&at, &count) && count < 1 << 20)
		for (size_t i = 0; i < ARRAY_SIZE(units); i++)
			if (spelling_matches(units[i], at + strspn(at, " "))) {
				*(uint64_t *)place = count << 10 * (i + 1);
				return 0;
			}
	return option_count(node, place, err);
}

int option_port(const struct config_node *node, void *place, struct error *err)
{
	int64_t number;

	if (node->text && !node->text[0])
		return 0;

	/* Some programs write 8080 as 8080.0, which the libraries that get this text reject. */
	char *point = node->text ? strchr(node->text, '.') : NULL;
	if (point && !point[1 + strspn(point + 1, "0")])
		*point = '\0';
	if (!node->text || !parse_i64(node->text, 1, UINT16_MAX, &number))
		return node_fail(node, err, "must be a port, from 1 to 65535");
	return option_text(node, place, err);
}

int option_file(const struct config_node *node, void *place, struct error *err)
{
	if (node->text && !node->text[0])
		return 0;

	int rc = option_text_node(node, place, err);
	if (rc < 0)
		return rc;

	AUTO_FREE char *path = node_path(node);
	if (path && access(path, R_OK) < 0)
		node_warn(node, "cannot read %.200s: %s", path, strerror(errno));
	return 0;
}

int option_hex(const struct config_node *node, void *place, struct error *err)
{
	struct word word;
	int rc = read_word(node, &word, err);

	if (rc < 0)
		return rc;

	const char *digits = word.text + (strncasecmp(word.text, "0x", 2) == 0 ? 2 : 0);
	if (node->kind == NODE_NUMBER && digits == word.text && digits[1])
		return node_fail(
			node, err,
			"%s may be decimal or hexadecimal; write it as a text like \"0x3c\"",
			word.text);
	if ((!*digits && *word.text) || digits[strspn(digits, "0123456789abcdefABCDEF")] ||
	    strlen(digits + strspn(digits, "0")) > 16)
		return node_fail(node, err, "'%s' is not a hexadecimal number of up to 64 bits",
				 word.text);
	*(uint64_t *)place = strtoull(digits, NULL, 16);
	return 0;
}

int option_duration(const struct config_node *node, void *place, struct error *err)
{
	struct word word;
	int rc = read_word(node, &word, err);

	if (rc < 0)
		return rc;
	rc = duration_parse(word.text, NS_PER_S, place, err);
	return rc < 0 ? node_wrap(node, err, rc) : 0;
}

int option_cpus(const struct config_node *node, void *place, struct error *err)
{
	struct cpuset cpus = { 0 }, listed;
	int rc = option_texts(node, &node, err);

	if (rc < 0)
		return rc;
	for (size_t i = 0; i < texts_count(node); i++) {
		rc = cpuset_parse(texts_at(node, i)->text, &listed, err);
		if (rc < 0)
			return node_wrap(node, err, rc);
		cpus = cpuset_union(&cpus, &listed);
	}
	*(struct cpuset *)place = cpus;
	return 0;
}

int option_level(const struct config_node *node, void *place, struct error *err)
{
	struct word word;
	int rc = read_word(node, &word, err);

	if (rc < 0)
		return rc;
	rc = level_parse(word.text, place, err);
	return rc < 0 ? node_wrap(node, err, rc) : 0;
}

int option_node(const struct config_node *node, void *place, UNUSED struct error *err)
{
	*(const struct config_node **)place = node;
	return 0;
}

int option_text_node(const struct config_node *node, void *place, struct error *err)
{
	const char *text;
	int rc = option_text(node, &text, err);

	return rc < 0 ? rc : option_node(node, place, err);
}

int option_object(const struct config_node *node, void *place, struct error *err)
{
	int rc = node_expect(node, NODE_OBJECT, err);

	return rc < 0 ? rc : option_node(node, place, err);
}

int option_list(const struct config_node *node, void *place, struct error *err)
{
	int rc = node_expect(node, NODE_LIST, err);

	return rc < 0 ? rc : option_node(node, place, err);
}

static int read_all_texts(const struct config_node *node, void *place, struct error *err)
{
	const char *text;

	NODE_FOR_EACH(item, node)
		if (option_text(item, &text, err) < 0)
			return -EINVAL;
	return option_node(node, place, err);
}

int option_texts(const struct config_node *node, void *place, struct error *err)
{
	if (node->kind == NODE_OBJECT)
		return node_expect(node, NODE_LIST, err);
	return read_all_texts(node, place, err);
}

int option_pairs(const struct config_node *node, void *place, struct error *err)
{
	int rc = node_expect(node, NODE_OBJECT, err);

	return rc < 0 ? rc : read_all_texts(node, place, err);
}

size_t texts_count(const struct config_node *texts)
{
	if (!texts)
		return 0;
	return texts->kind == NODE_LIST ? texts->count : 1;
}

const struct config_node *texts_at(const struct config_node *texts, size_t index)
{
	assert(index < texts_count(texts));
	return texts->kind == NODE_LIST ? texts->items[index] : texts;
}

bool texts_have(const struct config_node *texts, const char *text)
{
	for (size_t i = 0; i < texts_count(texts); i++)
		if (str_equal(texts_at(texts, i)->text, text))
			return true;
	return false;
}

void texts_check(const struct config_node *texts, const char *const *names, size_t count)
{
	for (size_t i = 0; i < texts_count(texts); i++) {
		const struct config_node *text = texts_at(texts, i);
		struct config_spelling spelling = { text->text };
		bool is_known = false;

		FOR_EACH(name, names, count) {
			is_known |= str_equal(*name, text->text);
			spelling_offer(&spelling, *name);
		}
		if (!is_known)
			node_warn(text, "nothing here is named %.100s%s", text->text,
				  spelling.hint);
	}
}
