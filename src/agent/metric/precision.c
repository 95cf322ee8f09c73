/* The spellings of each precision. */

#include "agent/metric/precision.h"

#include <strings.h>

#include "base/duration.h"

static const struct {
	const char *name, *others;
	int64_t ns;
} precisions[] = { { "ns", "n nanosecond", 1 },
		   { "us", "u µs µ microsecond", NS_PER_US },
		   { "ms", "millisecond", NS_PER_MS },
		   { "s", "second", NS_PER_S } };

int64_t precision_parse(const char *text)
{
	if (!*text)
		return 0;
	FOR_EACH(precision, precisions, ARRAY_SIZE(precisions))
		if (!strcasecmp(text, precision->name) || str_has_word(precision->others, text))
			return precision->ns;
	return 0;
}

int64_t precision_parse_received(const char *text)
{
	if (str_equal(text, "m"))
		return 60 * NS_PER_S;
	if (str_equal(text, "h"))
		return 3600 * NS_PER_S;
	return precision_parse(text);
}

int option_precision(const struct config_node *node, void *place, struct error *err)
{
	if (node->text && !node->text[0])
		return 0;
	int64_t precision_ns = precision_parse(node->text ?: "");
	if (!precision_ns)
		return node_fail(node, err, "must be s, ms, us or ns");
	*(int64_t *)place = precision_ns;
	return 0;
}

const char *precision_name(int64_t precision_ns)
{
	FOR_EACH(precision, precisions, ARRAY_SIZE(precisions))
		if (precision->ns == precision_ns)
			return precision->name;
	return NULL;
}
