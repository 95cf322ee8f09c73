/* Turns actions into a command, with one function for each way of setting a knob. */

#include "remedy/action.h"

#include <assert.h>
#include <string.h>

#include "base/text.h"

/* A run of more consecutive numbers than this is written with seq. */
#define LONGEST_SPELLED_RUN 8

/* The actions that one command carries out. */
struct group {
	const struct knob *knob;
	const struct result_action *actions;
	size_t count;
};

int action_add(struct result_finding *finding, const struct knob *knob, const char *target,
	       const char *old_value, const char *new_value)
{
	struct result_action action = {
		.knob = strdup(knob->name),
		.target = strdup(target),
		.old_value = old_value ? strdup(old_value) : NULL,
		.new_value = strdup(new_value),
		.needs_reboot = knob->needs_reboot,
	};
	bool is_whole = action.knob && action.target && action.new_value &&
			(action.old_value || !old_value);
	struct result_action *slot =
		is_whole ? ARRAY_PUSH(finding->actions, finding->action_count) : NULL;

	if (!slot) {
		result_action_free(&action);
		return -ENOMEM;
	}
	*slot = action;
	return 0;
}

/* Sets the command to `words`, which end with NULL, followed by the text of `last`. */
static int set_command(struct result_finding *finding, const char *const *words,
		       const struct buf *last)
{
	struct result_line *command = NULL;
	size_t count = 0;

	if (last->failed)
		return -ENOMEM;
	for (;; words++) {
		if (lines_add(&command, &count, "%s", *words ? *words : buf_str(last)) < 0) {
			lines_free(command, count);
			return -ENOMEM;
		}
		if (!*words)
			break;
	}
	finding->command = command;
	finding->command_count = count;
	return 0;
}
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static int64_t number_of(const struct result_action *action)
{
	int64_t number = 0;
	bool is_number = parse_i64(action->target, 0, INT32_MAX, &number);

	assert(is_number);
	return number;
}

/* Appends the targets as the words of a shell loop, each after a blank. */
static void add_loop_words(struct buf *script, const struct group *group)
{
	for (size_t i = 0; i < group->count;) {
		int64_t first = number_of(&group->actions[i]), last = first;

		for (i++; i < group->count && number_of(&group->actions[i]) == last + 1; i++)
			last++;
		if (last - first >= LONGEST_SPELLED_RUN) {
			buf_printf(script, " $(seq %jd %jd)", (intmax_t)first, (intmax_t)last);
			continue;
		}
		for (int64_t number = first; number <= last; number++)
			buf_printf(script, " %jd", (intmax_t)number);
	}
}

static int render_write(struct result_finding *finding, const struct group *group)
{
	AUTO_BUF struct buf script = { 0 }, path = { 0 };

	/* The path needs quoting because a network device can have any name. */
	knob_add_path(group->knob, group->actions->target, &path);
	if (path.failed)
		return -ENOMEM;
	buf_printf(&script, "echo %s > ", group->actions->new_value);
	text_add_shell_word(&script, buf_str(&path));
	return set_command(finding, WORDS("sh", "-c"), &script);
}

static int render_write_loop(struct result_finding *finding, const struct group *group)
{
	const char *value = group->actions->new_value;
	AUTO_BUF struct buf script = { 0 };

	FOR_EACH(action, group->actions, group->count)
		assert(str_equal(action->new_value, value));
	buf_puts(&script, "for n in");
	add_loop_words(&script, group);
	buf_printf(&script, "; do echo %s > ", value);
	knob_add_path(group->knob, "$n", &script);
	buf_puts(&script, "; done");
	return set_command(finding, WORDS("sh", "-c"), &script);
}

static int render_sysctl(struct result_finding *finding, const struct group *group)
{
	AUTO_BUF struct buf assignment = { 0 };

	assert(group->count == 1);
	knob_add_sysctl_name(group->knob, &assignment);
	buf_printf(&assignment, "=%s", group->actions->new_value);
	return set_command(finding, WORDS("sysctl", "-w"), &assignment);
}

static int render_taskset(struct result_finding *finding, const struct group *group)
{
	AUTO_BUF struct buf id = { 0 };

	assert(group->count == 1);
	buf_puts(&id, group->actions->target);
	return set_command(finding,
			   WORDS("taskset", group->knob->taskset_flags, group->actions->new_value),
			   &id);
}

/* Appends one word of a knob's command, with the action's parts in place of the "%" marks. */
static void add_manager_word(struct buf *out, const char *word, size_t length,
			     const struct result_action *action)
{
	const char *slash = strchr(action->target, '/');

	for (const char *at = word; at < word + length; at++) {
		if (*at != '%')
			buf_add(out, at, 1);
		else if (*++at == 'v')
			buf_puts(out, action->new_value);
		else if (*at == 't')
			buf_puts(out, slash ? slash + 1 : action->target);
		else
			buf_add(out, action->target, strcspn(action->target, "/"));
	}
}

/* No shell reads these words, so a name stays one word. The views quote it. */
static int render_manager(struct result_finding *finding, const struct group *group)
{
	struct result_line *command = NULL;
	size_t count = 0;

	assert(group->count == 1);
	for (const char *at = group->knob->command; *at; at += strspn(at, " ")) {
		AUTO_BUF struct buf word = { 0 };
		size_t length = strcspn(at, " ");

		add_manager_word(&word, at, length, group->actions);
		if (word.failed || lines_add(&command, &count, "%s", buf_str(&word)) < 0) {
			lines_free(command, count);
			return -ENOMEM;
		}
		at += length;
	}
	finding->command = command;
	finding->command_count = count;
	return 0;
}

static int render_grubby(struct result_finding *finding, const struct group *group)
{
	AUTO_BUF struct buf arguments = { 0 };

	FOR_EACH(action, group->actions, group->count)
		buf_printf(&arguments, "%s%s=%s", action == group->actions ? "--args=" : " ",
			   action->target, action->new_value);
	return set_command(finding, WORDS("grubby", "--update-kernel=DEFAULT"), &arguments);
}

/* Each option gets a file of its own, so that a later command replaces only that option. */
static int render_update_grub(struct result_finding *finding, const struct group *group)
{
	AUTO_BUF struct buf script = { 0 };

	FOR_EACH(action, group->actions, group->count) {
		buf_printf(&script, "echo GRUB_CMDLINE_LINUX=\\\"\\$GRUB_CMDLINE_LINUX %s=%s\\\"",
			   action->target, action->new_value);
		buf_printf(&script, " > " GRUB_FILE_FORMAT " && ", action->target);
	}
	buf_puts(&script, "update-grub");
	return set_command(finding, WORDS("sh", "-c"), &script);
}

static struct group find_group(const struct result_finding *finding)
{
	struct group group = { 0 };

	FOR_EACH(action, finding->actions, finding->action_count) {
		const struct knob *knob = knob_find(action->knob);

		assert(knob);
		if (knob->method == KNOB_BY_HAND)
			continue;
		if (!group.count)
			group = (struct group){ knob, action };
		assert(knob == group.knob && action == group.actions + group.count);
		group.count++;
	}
	return group;
}

int action_render(struct result_finding *finding, const struct action_style *style)
{
	struct group group = find_group(finding);

	if (!group.count)
		return 0;
	assert(!finding->command_count);
	switch (group.knob->method) {
	case KNOB_BY_FILE:
		if (group.count > 1 || style->always_loops)
			return render_write_loop(finding, &group);
		return render_write(finding, &group);
	case KNOB_BY_SYSCTL:
		return render_sysctl(finding, &group);
	case KNOB_BY_TASKSET:
		return render_taskset(finding, &group);
	case KNOB_BY_MANAGER:
		return render_manager(finding, &group);
	case KNOB_BY_BOOT_LOADER:
		if (style->boot_tool == BOOT_TOOL_GRUBBY)
			return render_grubby(finding, &group);
		if (style->boot_tool == BOOT_TOOL_UPDATE_GRUB)
			return render_update_grub(finding, &group);
		break;
	case KNOB_BY_HAND:
		break;
	}
	return 0;
}
