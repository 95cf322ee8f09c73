#include "view/check.h"

#include "result/fields.h"
#include "view/findings.h"

#define SHOWN_OBJECTS 8

static void write_level(struct page *page, const struct topology *topology,
			enum topology_level level)
{
	const struct topology_objects *objects = &topology->levels[level];
	AUTO_BUF struct buf text = { 0 };
	char lead[32];

	if (level == LEVEL_HWTHREAD)
		cpuset_format(&topology->cpus, &text);
	for (size_t i = 0; level != LEVEL_HWTHREAD && i < MIN(objects->count, SHOWN_OBJECTS); i++) {
		struct cpuset cpus = topology_cpus_of(topology, level, (int)i);

		buf_printf(&text, "%s%d=", i ? " " : "", objects->ids[i]);
		cpuset_format(&cpus, &text);
	}
	if (level != LEVEL_HWTHREAD && objects->count > SHOWN_OBJECTS)
		buf_puts(&text, " ...");
	STR_FORMAT(lead, "  %-12s %4zu  ", level_names[level], objects->count);
	page_paragraph(page, STYLE_PLAIN, lead, "%s",
		       objects->count ? buf_str(&text) : "not in sysfs");
	page->text.failed |= text.failed;
}

void check_write(struct page *page, const struct host *host, const struct topology *topology,
		 const struct feature features[FEATURES])
{
	page_paragraph(page, STYLE_BOLD, "", "Topology (how many, then id=CPUs)");
	for (enum topology_level level = 0; level < LEVELS; level++)
		write_level(page, topology, level);
	page_paragraph(page, STYLE_PLAIN, "  ", "Isolated or nohz_full: %s",
		       cpuset_label(&host->quiet).text);
	page_blank(page);
	page_paragraph(page, STYLE_BOLD, "", "What this kernel and user can do");
	FOR_EACH(feature, features, FEATURES) {
		char lead[48];

		STR_FORMAT(lead, "  %-21s%s", feature->words, feature->is_there ? "" : "no: ");
		page_paragraph(page, feature->is_there ? STYLE_PLAIN : STYLE_WARNING, lead, "%s",
			       feature->is_there ? "yes" : feature->why_not.text);
	}
}

void check_write_audit(struct page *page, const struct audit *audit)
{
	AUTO_BUF struct buf good = { 0 };

	page_blank(page);
	if (!audit->check_count) {
		page_paragraph(
			page, STYLE_DIM, "",
			"No CPU is set aside. To audit the isolation of some, name them with -c.");
		return;
	}
	page_paragraph(page, STYLE_BOLD, "",
		       "Isolation of %s: %zu finding%s (quietcore changes nothing itself)",
		       cpuset_label(&audit->cpus).text, audit->finding_count,
		       plural(audit->finding_count));
	findings_write(page, audit->findings, audit->finding_count);
	page_blank(page);
	FOR_EACH(check, audit->checks, audit->check_count) {
		if (check->outcome == OUTCOME_GOOD)
			buf_printf(&good, "%s%s", good.length ? ", " : "", check->id);
		if (check->outcome == OUTCOME_GOOD && check->reason[0])
			page_paragraph(page, STYLE_PLAIN, "  Note: ", "%s: %s.", check->id,
				       check->reason);
		if (check->outcome == OUTCOME_UNKNOWN)
			page_paragraph(page, STYLE_WARNING, "  Not checked: ", "%s, as %s.",
				       check->id, check->reason);
	}
	if (good.length)
		page_paragraph(page, STYLE_PLAIN, "  Passed: ", "%s.", good.data);
}

static void add_audit(struct buf *out, const struct audit *audit)
{
	static const struct schema_field check_fields[] = {
		FIELD(struct audit_check, id, "id", SCHEMA_CHARS),
		FIELD(struct audit_check, outcome, "outcome", SCHEMA_ENUM, .names = outcome_names),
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
	const char *text = object && schema_write(fields, audit, object) == 0
				   ? schema_to_text(object, SCHEMA_STYLE)
				   : NULL;

	/* Its members, and the brace that ends ours too. */
	buf_printf(out, ",%s\n", text ? text + 1 : "");
	out->failed |= !text;
}

void check_write_json(struct buf *out, const struct host *host, const struct topology *topology,
		      const struct feature features[FEATURES], const struct audit *audit)
{
	buf_puts(out, "{\n  \"topology\": {");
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
	buf_puts(out, "\n  },\n  \"quiet_cpus\": \"");
	cpuset_format(&host->quiet, out);
	buf_puts(out, "\",\n  \"capabilities\": {");
	FOR_EACH(feature, features, FEATURES) {
		buf_printf(out, "%s\n    \"%s\": {\"available\": %s", feature > features ? "," : "",
			   feature->key, feature->is_there ? "true" : "false, \"reason\": ");
		if (!feature->is_there)
			text_add_json(out, feature->why_not.text);
		buf_puts(out, "}");
	}
	buf_puts(out, "\n  }");
	add_audit(out, audit);
}
