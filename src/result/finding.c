/* Frees findings, and describes their JSON keys. */

#include "result/finding.h"

#include "base/buf.h"

const char *const basis_names[] = { "measured", "correlated", "setting", NULL };

void lines_free(struct result_line *lines, size_t count)
{
	FOR_EACH(line, lines, count)
		free(line->text);
	free(lines);
}

int lines_add(struct result_line **lines, size_t *count, const char *format, ...)
{
	struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);

	AUTO_FREE char *taken = buf_take(&text);
	struct result_line *line = taken ? ARRAY_PUSH(*lines, *count) : NULL;
	if (!line)
		return -ENOMEM;
	line->text = MOVE(taken);
	return 0;
}

void result_action_free(struct result_action *action)
{
	free(action->knob);
	free(action->target);
	free(action->old_value);
	free(action->new_value);
}

void finding_free(struct result_finding *finding)
{
	FOR_EACH(action, finding->actions, finding->action_count)
		result_action_free(action);
	free(finding->actions);
	free(finding->cpus);
	free(finding->evidence);
	free(finding->remedy);
	lines_free(finding->command, finding->command_count);
}

void findings_free(struct result_finding *findings, size_t count)
{
	FOR_EACH(finding, findings, count)
		finding_free(finding);
	free(findings);
}

const struct schema_field line_fields[] = {
	FIELD(struct result_line, text, NULL, SCHEMA_STRING),
	{ 0 },
};

const struct schema_field action_fields[] = {
	FIELD(struct result_action, knob, "knob", SCHEMA_STRING),
	FIELD(struct result_action, target, "target", SCHEMA_STRING),
	FIELD(struct result_action, old_value, "old", SCHEMA_STRING, .optional = true),
	FIELD(struct result_action, new_value, "new", SCHEMA_STRING),
	FIELD(struct result_action, needs_reboot, "reboot", SCHEMA_BOOL),
	{ 0 },
};

const struct schema_field finding_fields[] = {
	FIELD(struct result_finding, id, "id", SCHEMA_CHARS),
	FIELD(struct result_finding, cpus, "cpus", SCHEMA_STRING),
	FIELD(struct result_finding, total_ns, "total_ns", SCHEMA_U64),
	FIELD(struct result_finding, over_limit_ns, "over_limit_ns", SCHEMA_U64, .optional = true),
	FIELD_OPEN_ENUM(struct result_finding, basis, "basis", basis_names, BASIS_UNRECOGNISED,
			unrecognised_basis, .optional = true),
	FIELD(struct result_finding, evidence, "evidence", SCHEMA_STRING),
	FIELD(struct result_finding, remedy, "remedy", SCHEMA_STRING),
	FIELD_ARRAY(struct result_finding, command, command_count, "command", SCHEMA_VALUES,
		    line_fields, .optional = true),
	FIELD(struct result_finding, is_hint, "hint", SCHEMA_BOOL, .optional = true),
	FIELD_ARRAY(struct result_finding, actions, action_count, "actions", SCHEMA_LIST,
		    action_fields, .optional = true),
	{ 0 },
};
