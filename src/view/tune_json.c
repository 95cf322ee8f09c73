/* Gathers what a mode of `tune` has to say in one record, which a table of keys then writes. */
#include "view/tune_json.h"

#include "view/tune.h"

struct json_step {
	char knob[32]; /* "" for the baseline */
	char effect[16];
	struct error failure;
	struct tune_spread lost, longest_ns, causes_before, causes_after;
};

struct json_answer {
	char *cpus;
	struct tune_changes actions;
	struct result_line *notes; /* borrowed */
	size_t note_count;
	struct error refusal, cut_short;
	struct json_step *steps;
	size_t step_count;
	char *command;
};

static const struct schema_field change_fields[] = {
	FIELD(struct tune_change, action, NULL, SCHEMA_INLINE, .fields = action_fields),
	FIELD(struct tune_change, state, "state", SCHEMA_ENUM, .names = tune_state_names),
	FIELD(struct tune_change, name, "name", SCHEMA_CHARS, .optional = true),
	FIELD(struct tune_change, found, "found", SCHEMA_STRING, .optional = true),
	FIELD(struct tune_change, reason, "reason", SCHEMA_STRING, .optional = true),
	{ 0 },
};

static const struct schema_field share_fields[] = {
	FIELD(struct tune_spread, least, "min", SCHEMA_DOUBLE),
	FIELD(struct tune_spread, median, "median", SCHEMA_DOUBLE),
	FIELD(struct tune_spread, most, "max", SCHEMA_DOUBLE),
	{ 0 },
};

/* Times are whole nanoseconds. */
static int write_longest(const void *record, json_object *object)
{
	struct whole_spread {
		uint64_t least, median, most;
	};
	static const struct schema_field members[] = {
		FIELD(struct whole_spread, least, "min", SCHEMA_U64),
		FIELD(struct whole_spread, median, "median", SCHEMA_U64),
		FIELD(struct whole_spread, most, "max", SCHEMA_U64),
		{ 0 },
	};
	static const struct schema_field fields[] = {
		{ .key = "longest_gap_ns", .type = SCHEMA_GROUP, .fields = members },
		{ 0 },
	};
	const struct tune_spread *ns = &((const struct json_step *)record)->longest_ns;
	struct whole_spread whole = { (uint64_t)ns->least, (uint64_t)ns->median,
				      (uint64_t)ns->most };

	return schema_write(fields, &whole, object);
}

static bool was_measured(const void *record, UNUSED const struct schema_field *field)
{
	return !((const struct json_step *)record)->failure.text[0];
}

static bool has_effect(const void *record, UNUSED const struct schema_field *field)
{
	return ((const struct json_step *)record)->effect[0];
}

#define SHARE(member, key, test)                                                   \
	FIELD(struct json_step, member, key, SCHEMA_GROUP, .fields = share_fields, \
	      .applies = (test))
static const struct schema_field step_fields[] = {
	FIELD(struct json_step, knob, "knob", SCHEMA_CHARS, .optional = true),
	FIELD(struct json_step, effect, "effect", SCHEMA_CHARS, .optional = true),
	FIELD(struct json_step, failure.text, "failure", SCHEMA_CHARS, .optional = true),
	SHARE(lost, "lost_share", was_measured),
	{ .type = SCHEMA_CONVERTED, .write = write_longest, .applies = was_measured },
	SHARE(causes_before, "causes_share_before", has_effect),
	SHARE(causes_after, "causes_share_after", has_effect),
	{ 0 },
};

static const struct schema_field answer_fields[] = {
	FIELD(struct json_answer, cpus, "cpus", SCHEMA_STRING, .optional = true),
	FIELD_ARRAY(struct json_answer, actions.list, actions.count, "actions", SCHEMA_LIST,
		    change_fields),
	FIELD_ARRAY(struct json_answer, notes, note_count, "notes", SCHEMA_VALUES, line_fields,
		    .optional = true),
	FIELD(struct json_answer, refusal.text, "refusal", SCHEMA_CHARS, .optional = true),
	FIELD_ARRAY(struct json_answer, steps, step_count, "steps", SCHEMA_LIST, step_fields,
		    .optional = true),
	FIELD(struct json_answer, cut_short.text, "cut_short", SCHEMA_CHARS, .optional = true),
	FIELD(struct json_answer, command, "command", SCHEMA_STRING, .optional = true),
	{ 0 },
};

static void add_trial(struct json_answer *answer, const struct tune_trial *trial,
		      struct buf *command)
{
	static const char *const effects[] = {
		[TUNE_HELPED] = "helped", [TUNE_UNCLEAR] = "unclear", [TUNE_HURT] = "hurt"
	};
	struct tune_request request = trial->request;

	answer->steps[answer->step_count++] =
		(struct json_step){ .lost = trial->before.lost,
				    .longest_ns = trial->before.longest_ns };
	FOR_EACH(step, trial->steps, trial->step_count) {
		struct json_step *shown = &answer->steps[answer->step_count++];

		*shown = (struct json_step){ .failure = step->failure,
					     .lost = step->lost,
					     .longest_ns = step->longest_ns,
					     .causes_before = step->causes_before,
					     .causes_after = step->causes_after };
		STR_COPY(shown->knob, knob_get(step->knob)->name);
		STR_COPY(shown->effect, step->failure.text[0] ? "" : effects[step->effect]);
	}
	answer->cut_short = trial->cut_short;
	if (tune_trial_choose(trial, &request.choice))
		tune_add_command(command, "apply", &request);
	answer->command = command->data;
}

static bool is_hidden(const struct tune_change *change)
{
	return !tune_is_shown(change);
}

void tune_write_json(struct buf *out, const struct cpuset *cpus, const struct tune_changes *changes,
		     const struct tune_plan *plan, const struct tune_trial *trial)
{
	AUTO(json_object_put) json_object *object = json_object_new_object();
	AUTO_BUF struct buf list = { 0 }, command = { 0 };
	struct json_step steps[KNOBS + 1];
	struct json_answer answer = { .steps = steps };
	int rc = tune_changes_add_all(&answer.actions, changes);
	const char *text = NULL;

	tune_changes_drop(&answer.actions, is_hidden);
	cpuset_format(cpus, &list);
	answer.cpus = list.data;
	if (plan && rc == 0) {
		rc = tune_changes_add_all(&answer.actions, &plan->boot_options);
		answer.notes = plan->notes;
		answer.note_count = plan->note_count;
		answer.refusal = plan->refusal;
	}
	if (trial)
		add_trial(&answer, trial, &command);
	if (rc == 0 && object && schema_write(answer_fields, &answer, object) == 0)
		text = schema_to_text(object, SCHEMA_STYLE);
	if (text)
		buf_printf(out, "%s\n", text);
	else
		out->failed = true;
	tune_changes_free(&answer.actions);
}
