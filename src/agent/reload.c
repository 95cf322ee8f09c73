/* The checks that reject a reload. Removing a component on purpose passes them all. */

#include "agent/reload.h"

#include <strings.h>

static bool has_collector(const struct setup *setup, const char *name)
{
	FOR_EACH(collector, setup->collectors, setup->collector_count)
		if (strcasecmp((*collector)->type->name, name) == 0)
			return true;
	return false;
}

static bool has_receiver(const struct setup *setup, const char *name)
{
	FOR_EACH(receiver, setup->receivers, setup->receiver_count)
		if (str_equal((*receiver)->node->key, name))
			return true;
	return false;
}

static bool has_component(const struct setup *setup, enum layout_section section, const char *name)
{
	switch (section) {
	case SECTION_COLLECTORS:
		return has_collector(setup, name);
	case SECTION_RECEIVERS:
		return has_receiver(setup, name);
	case SECTION_SINKS:
		return setup_find_sink(setup, name);
	default:
		return false;
	}
}

/* Finds a running component that the new files still name, but that was skipped for an error. */
static int check_for_errors(const struct setup *next, const struct setup *running,
			    struct error *err)
{
	for (enum layout_section section = 0; section < SECTIONS; section++)
		NODE_FOR_EACH(node, next->layout.sections[section])
			if (node->kind != NODE_NULL && has_component(running, section, node->key) &&
			    !has_component(next, section, node->key))
				return node_fail(
					node, err,
					"is running, and the error above would disable it");
	return 0;
}

/* Finds a running collector whose name is misspelt in the new files. */
static int check_for_typos(const struct setup *next, const struct setup *running, struct error *err)
{
	FOR_EACH(collector, running->collectors, running->collector_count) {
		const char *name = (*collector)->type->name;

		if (has_collector(next, name))
			continue;
		NODE_FOR_EACH(node, next->layout.sections[SECTION_COLLECTORS]) {
			struct config_spelling spelling = { node->key };

			spelling_offer(&spelling, name);
			if (spelling.hint[0] && spelling.distance &&
			    !has_collector(next, node->key))
				return node_fail(node, err, "would disable a running collector%s",
						 spelling.hint);
		}
	}
	return 0;
}

static bool has_source(const struct setup *setup)
{
	return setup->collector_count || setup->receiver_count;
}

int reload_check(const struct setup *next, const struct setup *running, struct error *err)
{
	const struct user *user = &running->layout.user, *next_user = &next->layout.user;
	int rc = check_for_errors(next, running, err);

	if (rc < 0)
		return rc;
	rc = check_for_typos(next, running, err);
	if (rc < 0)
		return rc;
	if (has_source(running) && !has_source(next))
		return node_fail(next->layout.main_file, err,
				 "it has no collector and no receiver");
	if (!user->name != !next_user->name || user->uid != next_user->uid)
		return error_set(err, EPERM, "user can change only with a restart");
	return 0;
}
