/* Builds the actions of a remedy, and shows them as one command that a user can paste. */
#pragma once

#include "host/boot_loader.h"
#include "remedy/knob.h"
#include "result/finding.h"

/* Appends an action, with copies of the strings. `old_value` may be NULL. Returns 0 or -ENOMEM. */
int action_add(struct result_finding *finding, const struct knob *knob, const char *target,
	       const char *old_value, const char *new_value);

/* What a command depends on, besides its actions. */
struct action_style {
	/* With BOOT_TOOL_NONE, boot options get no command. */
	enum boot_tool boot_tool;
	/* Write files in a shell loop even if there is only one. */
	bool always_loops;
};

/*
 * Sets the finding's command from its actions, or leaves it empty if no command can do them.
 * Actions that are done by hand are left out. All the others must be adjacent and on one knob.
 * Several writes to files must have one value, and numbers as their targets. Returns 0 or -ENOMEM.
 */
int action_render(struct result_finding *finding, const struct action_style *style);
