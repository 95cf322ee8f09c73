/* Turns a message's name and tags into a valid Prometheus name and labels. */

#include "agent/sinks/series_name.h"

#include <ctype.h>
#include <string.h>

/* The agent's metrics that are not gauges. They go by name, as line protocol has no types. */
static const char counters[] =
	"noise_time noise_runtime noise_spikes noise_lost_events noise_latency_time "
	"noise_victim_time noise_culprit_time noise_latency_missed agent_cpu_time agent_failures "
	"agent_messages_in agent_messages_out agent_messages_dropped";
static const char histogram_parts[] = "noise_gap_bucket noise_gap_count noise_gap_sum "
				      "noise_latency_bucket noise_latency_count noise_latency_sum";

static void add_word(struct buf *out, const char *text, bool is_lower, bool starts_name)
{
	if (starts_name && isdigit((unsigned char)*text))
		buf_puts(out, "_");
	for (; *text; text++) {
		char letter = (char)(is_lower ? tolower((unsigned char)*text) : *text);

		if (!isalnum((unsigned char)letter) || letter & 0x80)
			letter = '_';

		buf_add(out, &letter, 1);
	}
}

/* A name that is reserved, or taken by an earlier label, gets "tag_" in front. */
static void add_label(struct buf *line, size_t first, const char *key, const char *value)
{
	char name[SERIES_TEXT_LIMIT];
	AUTO_BUF struct buf word = { 0 };

	add_word(&word, key, false, true);
	STR_FORMAT(name, ",%s=\"", buf_str(&word));
	buf_puts(line, ",");
	while (str_after(name, ",__") || strstr(buf_str(line) + first, name)) {
		size_t length = strlen(name);

		if (length >= sizeof(name) - 5)
			break;
		memmove(name + 5, name + 1, strlen(name + 1) + 1);
		memcpy(name + 1, (char[]){ 't', 'a', 'g', '_' }, 4);
	}
	buf_puts(line, name + 1);
	for (; *value; value++) {
		size_t plain = strcspn(value, "\\\"\n");

		buf_add(line, value, plain);
		value += plain;
		if (!*value)
			break;
		buf_add(line, (char[]){ '\\', *value == '\n' ? 'n' : *value }, 2);
	}
	buf_puts(line, "\"");
}

/* A type and its id make one label, like hwthread="3". */
static void add_labels(struct buf *line, const struct message *message,
		       const char *own_hostname_tag)
{
	static const char *const pairs[][2] = { { "type", "type-id" }, { "stype", "stype-id" } };
	bool is_paired[2];
	size_t first = line->length;

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		const char *type = pairs_get(&message->tags, pairs[i][0]),
			   *id = pairs_get(&message->tags, pairs[i][1]);

		is_paired[i] = type && (id || str_equal(type, "node"));
		if (type && id && !str_equal(type, "node"))
			add_label(line, first, type, id);
	}
	FOR_EACH(tag, message->tags.items, message->tags.count)
		if (!str_has_word("unit " GROUP_TAG, tag->key) &&
		    !(is_paired[0] && str_has_word("type type-id", tag->key)) &&
		    !(is_paired[1] && str_has_word("stype stype-id", tag->key)) &&
		    !(own_hostname_tag &&
		      (str_equal(tag->key, own_hostname_tag) || str_equal(tag->key, "cluster"))))
			add_label(line, first, tag->key, tag->value);
	if (line->length > first) {
		line->data[first] = '{';
		buf_puts(line, "}");
	}
}

struct label {
	const char *start;
	size_t length;
};

static int compare_labels(const void *one, const void *other)
{
	return strcmp(((const struct label *)one)->start, ((const struct label *)other)->start);
}

/* Returns the position after the quote that closes the label's value. */
static const char *label_end(const char *label)
{
	const char *at = label + strcspn(label, "\"") + 1;

	while (*at != '"')
		at += *at == '\\' ? 2 : 1;
	return at + 1;
}

static void make_key(struct series_name *name)
{
	struct label labels[SERIES_TEXT_LIMIT / 4];
	size_t count = 0;

	buf_clear(&name->key);
	if (!series_name_is_usable(name))
		return;
	for (const char *at = name->text.data + name->name_length; *at == '{' || *at == ',';) {
		const char *start = at + 1;

		at = label_end(start);
		labels[count++] = (struct label){ start, at - start };
	}
	ARRAY_SORT(labels, count, compare_labels);
	buf_add(&name->key, name->text.data, name->name_length);
	FOR_EACH(label, labels, count) {
		buf_puts(&name->key, label == labels ? "{" : ",");
		buf_add(&name->key, label->start, label->length);
	}
	buf_puts(&name->key, count ? "}" : "");
}

void series_name_make(struct series_name *out, const struct message *message,
		      const char *own_hostname_tag)
{
	const char *group = pairs_get(&message->tags, GROUP_TAG);
	struct buf *text = &out->text;

	buf_clear(text);
	add_word(text, group ?: "", true, true);
	buf_puts(text, group ? "_" : "");
	add_word(text, message->name, false, !group);
	out->type = "gauge";
	if (str_has_word(counters, message->name)) {
		out->type = "counter";
		buf_puts(text, "_total");
	}
	out->name_length = out->family_length = text->length;
	if (str_has_word(histogram_parts, message->name)) {
		out->type = "histogram";
		out->family_length -= strlen(strrchr(message->name, '_'));
	}
	add_labels(text, message, own_hostname_tag);
	make_key(out);
}

static bool holds_only(const char *metric, const char *signs)
{
	for (const char *at = metric; *at; at++)
		if (!(isascii(*at) && isalnum((unsigned char)*at)) && !strchr(signs, *at))
			return false;
	return !isdigit((unsigned char)*metric);
}

bool series_name_is_verbatim(const char *metric)
{
	return holds_only(metric, "_");
}

void series_name_disambiguate(struct series_name *name, const char *metric)
{
	struct buf *text = &name->text;
	size_t length = strlen(metric);

	if (!series_name_is_usable(name))
		return;
	if (holds_only(metric, "_:") && length <= name->name_length) {
		memcpy(text->data + name->name_length - length, metric, length);
	} else {
		if (text->length > name->name_length) {
			buf_cut(text, text->length - strlen("}"));
			text->data[name->name_length] = ',';
		}
		add_label(text, name->name_length, "original_name", metric);
		buf_puts(text, "}");
		if (!text->failed)
			text->data[name->name_length] = '{';
	}
	make_key(name);
}

void series_name_restore(struct series_name *name, const char *text)
{
	buf_clear(&name->text);
	buf_puts(&name->text, text);
	name->name_length = name->family_length = strcspn(text, "{");
	name->type = "gauge";
	make_key(name);
}

bool series_name_is_usable(const struct series_name *name)
{
	return !name->text.failed && !name->key.failed && name->text.length <= SERIES_TEXT_LIMIT;
}

void series_name_free(struct series_name *name)
{
	buf_free(&name->text);
	buf_free(&name->key);
}
