/* The audit, the machine's features and its topology, in that order. */
#include "view/check.h"

#include "view/findings.h"

#define SHOWN_OBJECTS 8

static void write_audit_summary(struct page *page, const struct audit *audit)
{
	size_t failed = audit_count_failures(audit), unknown = 0;
	AUTO_BUF struct buf text = { 0 };

	FOR_EACH(check, audit->checks, audit->check_count)
		unknown += check->outcome == OUTCOME_UNKNOWN;
	if (!cpuset_is_empty(&audit->cpus))
		buf_printf(&text, "Isolation of %s", cpuset_label(&audit->cpus).text);
	if (audit->program)
		buf_printf(&text, "%s %d", text.length ? ", and process" : "Process",
			   audit->program->pid);
	buf_printf(&text, ": %zu of %zu checks failed", failed, audit->check_count);
	if (unknown)
		buf_printf(&text, ", and %zu could not be made", unknown);
	buf_puts(&text, ".");
	page_paragraph_of(page, STYLE_BOLD, "", &text);
}

/* The ids are what --accept takes. */
static void write_ids(struct page *page, const struct audit *audit, const char *lead,
		      enum audit_outcome outcome, bool is_accepted)
{
	AUTO_BUF struct buf ids = { 0 };

	FOR_EACH(check, audit->checks, audit->check_count)
		if (check->outcome == outcome && check->is_accepted == is_accepted)
			buf_printf(&ids, "%s%s", ids.length ? ", " : "", check->id);
	page_paragraph_of(page, STYLE_PLAIN, lead, &ids);
}

/* An accepted finding is not repeated, as the user knows it. */
static void write_findings(struct page *page, const struct audit *audit)
{
	AUTO_FREE struct result_finding *shown = calloc(audit->finding_count, sizeof(*shown));
	const struct result_finding *finding = audit->findings;
	size_t count = 0;

	page->text.failed |= !shown;
	FOR_EACH(check, audit->checks, audit->check_count) {
		if (check->outcome != OUTCOME_FINDING)
			continue;
		if (shown && !check->is_accepted)
			shown[count++] = *finding;
		finding++;
	}
	page_heading(page, FINDINGS_HEADING);
	findings_write(page, shown, count);
}

static void write_audit(struct page *page, const struct audit *audit)
{
	if (!audit->check_count) {
		page_paragraph(page, STYLE_BOLD, "",
			       "No CPU is isolated, so nothing was audited. To see what isolating "
			       "some CPUs would take, name them with -c.");
		return;
	}
	write_audit_summary(page, audit);
	if (audit_count_failures(audit))
		write_findings(page, audit);
	page_blank(page);
	FOR_EACH(check, audit->checks, audit->check_count) {
		if (check->outcome == OUTCOME_GOOD && check->reason[0])
			page_paragraph(page, STYLE_PLAIN, "  Note: ", "%s: %s.", check->id,
				       check->reason);
		if (check->outcome == OUTCOME_UNKNOWN)
			page_paragraph(page, STYLE_WARNING, "  Not checked: ", "%s, because %s.",
				       check->id, check->reason);
	}
	write_ids(page, audit, "  Failed: ", OUTCOME_FINDING, false);
	write_ids(page, audit, "  Accepted: ", OUTCOME_FINDING, true);
	write_ids(page, audit, "  Passed: ", OUTCOME_GOOD, false);
	if (audit_count_failures(audit) && !cpuset_is_empty(&audit->cpus))
		page_paragraph(
			page, STYLE_PLAIN, "  ",
			"'quietcore tune' makes such changes in one command, and can undo them.");
}

static void write_features(struct page *page, const struct feature *features)
{
	page_heading(page, "What quietcore can measure on this machine, as this user");
	FOR_EACH(feature, features, FEATURES) {
		char lead[48];

		STR_FORMAT(lead, "  %-21s%s", feature->words, feature->is_there ? "" : "no: ");
		if (feature->is_there)
			page_paragraph(page, STYLE_PLAIN, lead, "yes");
		else
			page_paragraph(page, STYLE_WARNING, lead, "%s", feature->why_not.text);
	}
}

static void add_objects(struct buf *text, const struct topology *topology,
			enum topology_level level)
{
	const struct topology_objects *objects = &topology->levels[level];

	for (size_t i = 0; i < MIN(objects->count, SHOWN_OBJECTS); i++) {
		struct cpuset cpus = topology_cpus_of(topology, level, (int)i);

		buf_printf(text, "%s%d=", i ? " " : "", objects->ids[i]);
		cpuset_format(&cpus, text);
	}
	if (objects->count > SHOWN_OBJECTS)
		buf_puts(text, " ... (--json lists all)");
}

static void write_topology(struct page *page, const struct check_answers *answers)
{
	const struct topology *topology = answers->topology;

	page_heading(page, "CPU topology");
	page_paragraph(page, STYLE_DIM, "  ", "%-12s %5s  %s", "level", "count",
		       "each one's CPUs, as ID=CPUS");
	for (enum topology_level level = 0; level < LEVELS; level++) {
		size_t count = topology->levels[level].count;
		AUTO_BUF struct buf text = { 0 };
		char lead[32];

		if (!count)
			buf_puts(&text, "the kernel does not show this level");
		else if (level == LEVEL_HWTHREAD)
			cpuset_format(&topology->cpus, &text);
		else
			add_objects(&text, topology, level);
		STR_FORMAT(lead, "  %-12s %5zu  ", level_names[level], count);
		page_paragraph_of(page, STYLE_PLAIN, lead, &text);
	}
	page_paragraph(page, STYLE_PLAIN, "  ", "Isolated or nohz_full: %s",
		       cpuset_label(&answers->host->quiet).text);
}

void check_write(struct page *page, const struct check_answers *answers)
{
	write_audit(page, answers->audit);
	if (answers->is_strict)
		return;
	write_features(page, answers->features);
	write_topology(page, answers);
}

static void add_topology_json(struct buf *out, const struct topology *topology)
{
	for (enum topology_level level = 0; level < LEVELS; level++) {
		buf_printf(out, "%s\n    \"%s\": [", level ? "," : "", level_names[level]);
		for (size_t i = 0; i < topology->levels[level].count; i++) {
			struct cpuset cpus = topology_cpus_of(topology, level, (int)i);

			buf_printf(out, "%s{\"id\": %d, \"cpus\": \"", i ? ", " : "",
				   topology->levels[level].ids[i]);
			cpuset_format(&cpus, out);
			buf_puts(out, "\"}");
		}
		buf_puts(out, "]");
	}
}

static void add_features_json(struct buf *out, const struct feature *features)
{
	FOR_EACH(feature, features, FEATURES) {
		buf_printf(out, "%s\n    \"%s\": {\"available\": %s", feature > features ? "," : "",
			   feature->key, feature->is_there ? "true" : "false");
		if (!feature->is_there) {
			buf_puts(out, ", \"reason\": ");
			text_add_json(out, feature->why_not.text);
		}
		buf_puts(out, "}");
	}
}

/* Appends the audit's keys to the open object, and closes that object. */
static void add_audit_json(struct buf *out, const struct audit *audit)
{
	static const struct schema_field check_fields[] = {
		FIELD(struct audit_check, id, "id", SCHEMA_CHARS),
		FIELD(struct audit_check, outcome, "outcome", SCHEMA_ENUM, .names = outcome_names),
		FIELD(struct audit_check, is_accepted, "accepted", SCHEMA_BOOL, .optional = true),
		FIELD(struct audit_check, reason, "reason", SCHEMA_CHARS, .optional = true),
		{ 0 },
	};
	static const struct schema_field fields[] = {
		FIELD_ARRAY(struct audit, checks, check_count, "checks", SCHEMA_LIST, check_fields),
		FIELD_ARRAY(struct audit, findings, finding_count, "findings", SCHEMA_LIST,
			    finding_fields),
		{ 0 },
	};
	AUTO(json_object_put) json_object *object = json_object_new_object();
	const char *text = NULL;

	if (object && schema_write(fields, audit, object) == 0)
		text = schema_to_text(object, SCHEMA_STYLE);
	if (text)
		buf_printf(out, ",%s\n", str_after(text, "{"));
	else
		out->failed = true;
}

void check_write_json(struct buf *out, const struct check_answers *answers)
{
	buf_puts(out, "{\n  \"topology\": {");
	add_topology_json(out, answers->topology);
	buf_puts(out, "\n  },\n  \"quiet_cpus\": \"");
	cpuset_format(&answers->host->quiet, out);
	buf_puts(out, "\",\n  \"capabilities\": {");
	add_features_json(out, answers->features);
	buf_puts(out, "\n  }");
	add_audit_json(out, answers->audit);
}
