/* Knows how each release of InfluxDB spells the parameter precision. */

#include "agent/sinks/url_precision.h"

#include <string.h>

#include "agent/metric/precision.h"
#include "base/duration.h"

/* Where the value of a query's parameter starts, or NULL. `name` ends in "=". */
static const char *find_value(const char *url, const char *name)
{
	const char *at = url + strcspn(url, "?#");

	while (*at == '?' || *at == '&') {
		const char *value = str_after(++at, name);

		if (value)
			return value;
		at += strcspn(at, "&#");
	}
	return NULL;
}

static bool has_path_end(const char *url, const char *end)
{
	size_t length = strcspn(url, "?#");

	return length >= strlen(end) && str_after(url + length - strlen(end), end);
}

static bool is_influxdb_1(const char *url)
{
	return has_path_end(url, "/write") && find_value(url, "db=");
}

static const char *spelling(const char *url, int64_t precision_ns)
{
	static const char *const long_names[] = { "second", "millisecond", "microsecond",
						  "nanosecond" };

	if (has_path_end(url, "/v3/write_lp"))
		FOR_EACH(name, long_names, ARRAY_SIZE(long_names))
			if (precision_parse(*name) == precision_ns)
				return *name;
	if (precision_ns == NS_PER_US && is_influxdb_1(url))
		return "u";
	return precision_name(precision_ns);
}

/* InfluxDB reads nanoseconds unless the URL says otherwise. Other stores get the URL as it is. */
static void add_if_influxdb(const char *url, int64_t precision_ns, struct buf *out)
{
	bool is_influxdb = is_influxdb_1(url) ||
			   (has_path_end(url, "/v2/write") && find_value(url, "bucket="));

	if (is_influxdb && precision_ns != 1)
		buf_printf(out, "%.*s&precision=%s", (int)strcspn(url, "#"), url,
			   spelling(url, precision_ns));
	else
		buf_puts(out, url);
}

void url_precision_settle(struct sink *sink, const char *url, struct buf *out)
{
	const struct config_node *key = node_find(sink->node, "precision");
	int64_t *own_ns = &sink->request.format.precision_ns;
	const char *value = find_value(url, "precision=");
	char named[16];

	if (!value) {
		add_if_influxdb(url, *own_ns, out);
		return;
	}

	size_t length = strcspn(value, "&#");
	STR_FORMAT(named, "%.*s", (int)length, value);

	/* cc-metric-store ignores the parameter, and needs the default. */
	int64_t named_ns = precision_parse(named);
	if (named_ns && !(key && key->text && *key->text) && !strstr(url, "/api/write"))
		*own_ns = named_ns;
	if (named_ns == *own_ns || str_equal(named, "auto")) {
		if (str_equal(named, "us") && is_influxdb_1(url))
			node_warn(sink->node, "its URL has precision=us, which InfluxDB 1 does not "
					      "know; for that store, write precision=u");
		if (str_equal(named, "u") && has_path_end(url, "/v2/write"))
			node_warn(sink->node, "its URL has precision=u, which InfluxDB 2 does not "
					      "know; for that store, write precision=us");
		buf_puts(out, url);
		return;
	}
	node_warn(sink->node,
		  "its URL has precision=%s, but its lines are in %s, so it posts with "
		  "precision=%s; make the URL and the key precision agree",
		  named, precision_name(*own_ns), spelling(url, *own_ns));
	buf_printf(out, "%.*s%s%s", (int)(value - url), url, spelling(url, *own_ns),
		   value + length);
}
