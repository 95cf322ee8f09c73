/* Parses lists of events in the syntax of perf stat. */
#include "perf/events.h"

#include <string.h>

#include "base/kfile.h"
#include "perf/libpfm.h"
#include "perf/likwid_events.h"
#include "perf/names.h"
#include "perf/tracepoint.h"

#define MODIFIERS "ukhGHIDeWpPS"
#define HEX_DIGITS "0123456789abcdefABCDEF"

struct parser {
	const struct pmus *pmus;
	struct event *event;
	struct error *err;
};

static int add_part(struct parser *parser, const struct perf_event_attr *attr,
		    const struct pmu *pmu)
{
	return event_add_part(parser->event, parser->pmus, attr, pmu, parser->err);
}

static int add_generic(struct parser *parser, struct perf_event_attr attr, const struct pmu *only)
{
	return event_add_generic(parser->event, parser->pmus, attr, only, parser->err);
}

static int add_encoded(struct parser *parser, const struct pmu *pmu, const char *terms)
{
	struct event *event = parser->event;
	struct perf_event_attr attr = { 0 };
	struct pmu_encoding code;

	if (pmu->is_core && !pmu_has_event(parser->pmus, pmu, terms) &&
	    names_find_generic(terms, &attr) && attr.type != PERF_TYPE_SOFTWARE)
		return add_generic(parser, attr, pmu);

	int rc = pmu_encode(parser->pmus, pmu, terms, &code, parser->err);
	if (rc < 0)
		return rc;
	attr = (struct perf_event_attr){ .type = pmu->type,
					 .config = code.config[0],
					 .config1 = code.config[1],
					 .config2 = code.config[2] };
	rc = add_part(parser, &attr, pmu);
	if (rc < 0)
		return rc;
	event->parts[event->part_count - 1].config3 = code.config[3];
	event->parts[event->part_count - 1].scale = code.scale;
	if (code.has_long_term)
		event_part_narrow(&event->parts[event->part_count - 1]);
	STR_COPY(event->unit, code.unit);
	event->is_per_package = code.is_per_package;
	event->is_snapshot = code.is_snapshot;
	event->has_overlap |= code.has_overlap;
	return 0;
}

/* Adds "; did you mean ...?" to the error, if any name is close. */
static int suggest(struct parser *parser, const char *name)
{
	AUTO_BUF struct buf names = { 0 };
	struct error words = *parser->err;

	names_suggest(parser->pmus, name, &names);
	if (names.length)
		error_format(parser->err, "%.200s; the nearest known: %s", words.text, names.data);
	return -ENOENT;
}

static int add_with_pmu(struct parser *parser, const char *pattern, const char *terms)
{
	char with_slash[96];

	FOR_EACH(pmu, parser->pmus->pmus, parser->pmus->count) {
		if (!pmu_matches(parser->pmus, pmu, pattern))
			continue;

		int rc = add_encoded(parser, pmu, terms);
		if (rc < 0)
			return rc == -ENOENT ? suggest(parser, terms) : rc;
	}
	if (parser->event->part_count)
		return 0;
	error_format(parser->err, "this machine has no PMU '%.60s'", pattern);
	FOR_EACH(pmu, parser->pmus->pmus, parser->pmus->count)
		if (pmu->is_core && str_equal(pattern, "cpu"))
			return error_set(
				parser->err, ENOENT,
				"this machine has no PMU 'cpu'; name a core PMU, such as %s",
				pmu->name);
	STR_FORMAT(with_slash, "%s/", pattern);
	return suggest(parser, with_slash);
}

/* Type 4 reaches only the first kind of an Intel hybrid's cores, and codes differ between them. */
static int add_raw(struct parser *parser, const struct perf_event_attr *attr)
{
	const struct pmu *owner = NULL;

	FOR_EACH(pmu, parser->pmus->pmus, parser->pmus->count)
		if (pmu->type == attr->type && attr->type != PERF_TYPE_SOFTWARE)
			owner = pmu;
	if (owner && owner->is_core && parser->pmus->core_count > 1)
		return error_set(
			parser->err, EINVAL,
			"codes differ between this CPU's kinds of core; name the PMU, as in "
			"%s/config=%#llx/",
			owner->name, attr->config);
	return add_part(parser, attr, owner);
}

/*
 * Adds the event that LIKWID has under this name. It counts as any other event of perf's does: in
 * all modes, unless a modifier chooses.
 */
static int add_likwid_event(struct parser *parser, char *spelling)
{
	struct perf_event_attr attr = { 0 };
	char *terms = strchr(spelling, '/');

	if (!terms)
		return names_find_generic(strsep(&spelling, ":"), &attr)
			       ? add_generic(parser, attr, NULL)
			       : -ENOENT;
	*strrchr(terms, '/') = '\0';
	*terms = '\0';
	return add_with_pmu(parser, spelling, terms + 1);
}

static int add_named(struct parser *parser, const char *name)
{
	struct perf_event_attr attr = { 0 };
	size_t digits = name[0] == 'r' ? strspn(name + 1, HEX_DIGITS) : 0;
	struct likwid_spelling likwid;
	struct error likwid_fault;
	uint64_t id;
	int rc;

	if (names_find_generic(name, &attr))
		return add_generic(parser, attr, NULL);
	if (digits && digits <= 16 && !name[1 + digits])
		return add_raw(parser,
			       &(struct perf_event_attr){ .type = PERF_TYPE_RAW,
							  .config = strtoull(name + 1, NULL, 16) });
	FOR_EACH(pmu, parser->pmus->pmus, parser->pmus->count) {
		if (!pmu_has_event(parser->pmus, pmu, name))
			continue;
		rc = add_encoded(parser, pmu, name);
		if (rc < 0)
			return rc;
	}
	if (parser->event->part_count)
		return 0;
	rc = tracepoint_find(parser->pmus->host->root, name, &id, parser->err);
	if (rc == 0)
		return add_part(
			parser,
			&(struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = id },
			NULL);
	if (HAS_LIBPFM && libpfm_find(name, &attr))
		return attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE
			       ? add_generic(parser, attr, NULL)
			       : add_raw(parser, &attr);

	int likwid_rc = likwid_translate(parser->pmus, name, NULL, &likwid, &likwid_fault);
	if (likwid_rc == 0)
		return add_likwid_event(parser, likwid.text);
	if (likwid_rc != -ENOENT)
		return error_set(parser->err, EINVAL, "%s", likwid_fault.text);
	if (rc != -ENOENT)
		return rc;
	error_format(parser->err, "no such event%s",
		     HAS_LIBPFM ? "" : " (libpfm4's names need a build with -Dlibpfm=enabled)");
	return suggest(parser, name);
}

static bool are_modifiers(const char *text)
{
	return *text && !text[strspn(text, MODIFIERS)];
}

/* As in perf, naming one of u, k and h excludes the other two, and likewise for G and H. */
static void apply_modifiers(struct event *event, const char *letters)
{
	event->is_weak = strchr(letters, 'W');
	FOR_EACH(part, event->parts, event->part_count) {
		struct perf_event_attr *attr = &part->attr;

		if (strpbrk(letters, "ukh")) {
			attr->exclude_user = !strchr(letters, 'u');
			attr->exclude_kernel = !strchr(letters, 'k');
			attr->exclude_hv = !strchr(letters, 'h');
		}
		if (strpbrk(letters, "GH")) {
			attr->exclude_guest = !strchr(letters, 'G');
			attr->exclude_host = !strchr(letters, 'H');
		}
		attr->exclude_idle = strchr(letters, 'I') != NULL;
		attr->pinned = strchr(letters, 'D') != NULL;
		attr->exclusive = strchr(letters, 'e') != NULL;
	}
}

/* Parses one event, and modifies `text` in doing so. */
static int parse_event(struct parser *parser, char *text, const char *group_modifiers)
{
	char *slash = strchr(text, '/'), *colon = strrchr(text, ':'), letters[64];
	const char *own = "";
	int rc;

	if (slash) {
		char *last = strrchr(text, '/');

		own = last + 1 + (last[1] == ':');
		*slash = *last = '\0';
		if (*own && !are_modifiers(own))
			return error_set(parser->err, EINVAL,
					 "'%.40s' are not modifiers; use the letters " MODIFIERS,
					 own);
		rc = add_with_pmu(parser, text, slash + 1);
	} else {
		if (colon && are_modifiers(colon + 1)) {
			*colon = '\0';
			own = colon + 1;
		}
		rc = add_named(parser, text);
	}
	STR_FORMAT(letters, "%s%s", group_modifiers, own);
	apply_modifiers(parser->event, letters);
	return rc;
}

static int add_event(struct events *events, const struct pmus *pmus, const char *text,
		     size_t length, const char *group_modifiers, struct error *err)
{
	while (length && text[length - 1] == ' ')
		length--;
	if (!length)
		return error_set(err, EINVAL, "the list of events has an empty item");

	struct error problem;
	struct parser parser = { pmus, ARRAY_PUSH(events->events, events->count), &problem };
	AUTO_FREE char *copy = strndup(text, length);
	if (!parser.event || !copy || !(parser.event->name = strdup(copy)))
		return error_no_memory(err);
	parser.event->group = group_modifiers ? events->groups : 0;
	int rc = parse_event(&parser, copy, group_modifiers ?: "");
	if (rc == 0)
		return 0;
	parser.event->part_count = 0;
	/* A lack of memory is no fault of the event. */
	if (rc == -ENOMEM)
		return error_no_memory(err);
	parser.event->problem = strdup(problem.text);
	return parser.event->problem ? 0 : error_no_memory(err);
}

/* The length of the event at `text`: up to a comma or a brace, but not inside slashes. */
static int measure_event(const char *text, size_t *length, struct error *err)
{
	bool in_terms = false;

	for (*length = 0; text[*length] && (in_terms || !strchr(",{}", text[*length])); ++*length)
		in_terms ^= text[*length] == '/';
	return in_terms ? error_set(err, EINVAL, "'%.80s' lacks its closing /", text) : 0;
}

int events_parse(struct events *events, const struct pmus *pmus, const char *list,
		 struct error *err)
{
	char modifiers[32];
	const char *close = NULL; /* of the group that we are in */
	size_t length;

	for (const char *at = list;; at++) {
		at += strspn(at, " ");
		if (*at == '{' && !close) {
			close = strchr(at, '}');
			if (!close)
				return error_set(err, EINVAL, "'%.80s' lacks its closing }", at);
			if (memchr(at + 1, '{', close - at))
				return error_set(err, EINVAL, "groups cannot be nested");
			STR_FORMAT(modifiers, "%.*s", (int)strcspn(close + 1, ", "), close + 1);
			if (*modifiers && (*modifiers != ':' || !are_modifiers(modifiers + 1)))
				return error_set(err, EINVAL, "'%s' are not a group's modifiers",
						 modifiers);
			events->groups++;
			at += 1 + strspn(at + 1, " ");
		}

		int rc = measure_event(at, &length, err);
		if (rc < 0)
			return rc;
		rc = add_event(events, pmus, at, length, close ? modifiers : NULL, err);
		if (rc < 0)
			return rc;
		at += length;
		if (at == close) {
			at += 1 + strlen(modifiers);
			at += strspn(at, " ");
			close = NULL;
		}
		if (!*at && !close)
			return 0;
		if (*at != ',')
			return error_set(err, EINVAL, "the braces in '%.80s' do not pair up", list);
	}
}
