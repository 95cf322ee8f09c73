/* Parses one line of the output of perf stat. */
#include "agent/collectors/perf/cmd_output.h"

#include <ctype.h>
#include <json.h>
#include <math.h>
#include <string.h>

#include "base/cpuset.h"

#define COLUMN_LIMIT 32
#define DIGITS "0123456789"

static bool read_number(const char *text, double *out)
{
	char copy[64], *comma, *end;

	STR_COPY(copy, text);
	if ((comma = strchr(copy, ',')))
		*comma = '.';
	*out = strtod(copy, &end);
	return end != copy && !*end && isfinite(*out);
}

static enum perf_line fill(struct perf_row *row, const char *value, const char *unit,
			   const char *event, const char *runtime, const char *percent)
{
	const char *suffix = strstr(event, " [");

	if (str_equal(value, "<not counted>"))
		row->absent = "perf did not count it; the hardware counters may all be taken";
	else if (str_equal(value, "<not supported>"))
		row->absent = "perf says that this machine does not support it";
	else if (!read_number(value, &row->value))
		return PERF_LINE_OTHER;
	if (!*event || !scan_u64(&runtime, &row->running_ns) ||
	    !read_number(percent, &row->running))
		return PERF_LINE_OTHER;
	row->running /= 100;
	STR_FORMAT(row->event, "%.*s", (int)(suffix ? (size_t)(suffix - event) : strlen(event)),
		   event);
	STR_COPY(row->unit, unit);
	return PERF_LINE_COUNT;
}

static const char *member(struct json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key)) ?: "";
}

static enum perf_line parse_json(char *line, struct perf_row *row)
{
	bool in_text = false;
	int64_t cpu;

	/* Replace a locale's decimal commas. The comma between two members has a blank after it. */
	for (char *at = line + 1; *at; at++) {
		in_text ^= *at == '"';
		if (!in_text && *at == ',' && isdigit((unsigned char)at[-1]) &&
		    isdigit((unsigned char)at[1]))
			*at = '.';
	}

	struct json_object *object = json_tokener_parse(line);
	if (!object)
		return PERF_LINE_OTHER;
	STR_COPY(row->stamp, member(object, "interval"));
	if (parse_i64(member(object, "cpu"), 0, CPUSET_LIMIT - 1, &cpu))
		row->cpu = (int)cpu;

	enum perf_line kind = fill(row, member(object, "counter-value"), member(object, "unit"),
				   member(object, "event"), member(object, "event-runtime"),
				   member(object, "pcnt-running"));
	json_object_put(object);
	return kind;
}

static bool is_stamp(const char *text)
{
	size_t whole = strspn(text, DIGITS);

	return whole && text[whole] == '.' && strspn(text + whole + 1, DIGITS) == 9 &&
	       !text[whole + 10];
}

static bool is_inside_terms(const char *event)
{
	bool is_inside = false;

	for (; *event; event++)
		is_inside ^= *event == '/';
	return is_inside;
}

/* [time,][CPUn,]value,unit,event,runtime,percent[,metric,unit] */
static enum perf_line parse_columns(char *line, struct perf_row *row)
{
	const char *separator = strchr(line, '\t') ? "\t" : strchr(line, ';') ? ";" : ",";
	char *columns[COLUMN_LIMIT + 1] = { 0 }, **at = columns;
	size_t count = 0;
	int64_t cpu;

	while (line && count < COLUMN_LIMIT)
		columns[count++] = strsep(&line, separator);
	if (count < 5)
		return PERF_LINE_OTHER;
	if (is_stamp(*at))
		STR_COPY(row->stamp, *at++);
	if (parse_i64(str_after(*at, "CPU") ?: "", 0, CPUSET_LIMIT - 1, &cpu)) {
		row->cpu = (int)cpu;
		at++;
	}

	const char *value = at[0], *unit = at[1], *event = at[2];
	/* The commas of an event's terms are not quoted. */
	for (at += 3; event && *at && *separator == ',' && is_inside_terms(event); at++)
		(*at)[-1] = ',';
	if (!event || !at[0] || !at[1])
		return PERF_LINE_OTHER;
	if (*separator == ',' && (isdigit((unsigned char)*value) || *value == '<') &&
	    (isdigit((unsigned char)*unit) || !strchr(at[1], '.')))
		return PERF_LINE_AMBIGUOUS;
	return fill(row, value, unit, event, at[0], at[1]);
}

enum perf_line perf_row_parse(char *line, struct perf_row *out)
{
	*out = (struct perf_row){ .cpu = -1 };
	line += strspn(line, " ");
	line[strcspn(line, "\r\n")] = '\0';
	if (*line == '#')
		return PERF_LINE_OTHER;
	return *line == '{' ? parse_json(line, out) : parse_columns(line, out);
}

bool perf_row_is_of(const struct perf_row *row, const char *typed)
{
	const char *terms = strchr(row->event, '/'), *typed_terms = strchr(typed, '/');
	const char *colon = strrchr(typed, ':');
	char one[sizeof(row->event)], other[sizeof(row->event)];

	if (str_equal(row->event, typed) || !terms)
		return str_equal(row->event, typed);
	if (typed_terms) {
		const char *family = str_after(typed, "uncore_") ?: typed;
		const char *pmu = str_after(row->event, "uncore_") ?: row->event;
		size_t length = typed_terms - family;

		return str_equal(terms, typed_terms) && strncmp(pmu, family, length) == 0 &&
		       pmu + length + strspn(pmu + length, "_" DIGITS) == terms;
	}
	/* cycles:u comes back as cpu_core/cycles:u/ or as cpu_core/cycles/u. */
	STR_FORMAT(one, "/%s/", typed);
	STR_FORMAT(other, "/%.*s/%s", (int)(colon ? (size_t)(colon - typed) : strlen(typed)), typed,
		   colon ? colon + 1 : "");
	return str_equal(terms, one) || str_equal(terms, other);
}
