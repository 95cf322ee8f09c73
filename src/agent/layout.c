/* The main file's options, and where each section is found. */

#include "agent/layout.h"

#include "agent/config/document.h"
#include "base/duration.h"

#define LEAST_INTERVAL_NS NS_PER_MS

static const char *const section_names[SECTIONS] = { "collectors", "router", "sinks", "receivers" };

struct top {
	const struct config_node *main, *given[SECTIONS], *named[SECTIONS];
};

#define SECTION_ROWS(section, key)                                                  \
	{ key, option_node, offsetof(struct top, given[section]) },                 \
	{                                                                           \
		key "-file", option_text_node, offsetof(struct top, named[section]) \
	}

static const struct option_row top_options[] = {
	{ "main", option_object, offsetof(struct top, main) },
	SECTION_ROWS(SECTION_COLLECTORS, "collectors"),
	SECTION_ROWS(SECTION_ROUTER, "router"),
	SECTION_ROWS(SECTION_SINKS, "sinks"),
	SECTION_ROWS(SECTION_RECEIVERS, "receivers"),
	{ 0 },
};

static int read_time(const struct config_node *node, void *place, struct error *err)
{
	int rc = option_duration(node, place, err);

	if (rc == 0 && *(uint64_t *)place < LEAST_INTERVAL_NS)
		return node_fail(node, err, "must be at least 1ms");
	return rc;
}

static int read_quiet(const struct config_node *node, void *place, struct error *err)
{
	struct layout *layout = place;

	layout->settings.quiet = &layout->quiet;
	return option_cpus(node, &layout->quiet, err);
}

static int read_user(const struct config_node *node, void *place, struct error *err)
{
	const char *name;
	int rc = option_name(node, &name, err);

	if (rc < 0)
		return rc;
	rc = user_find(name, place, err);
	return rc < 0 ? node_wrap(node, err, rc) : 0;
}

#define COMPONENT_LIMIT 1000
#define AT(member) offsetof(struct layout, member)

/* These keys are in "main", or at the top in the older layout. */
static const struct option_row main_options[] = {
	{ "interval", read_time, AT(settings.interval_ns) },
	{ "duration", read_time, AT(settings.duration_ns) },
	{ "align_ticks", option_switch, AT(aligns_ticks) },
	{ "quiet_cpus", read_quiet },
	{ "quiet_max_age", read_time, AT(settings.quiet_max_age_ns) },
	{ "multiplex", option_switch, AT(settings.may_multiplex) },
	{ "housekeeping_cpus", option_cpus, AT(housekeeping) },
	{ "user", read_user, AT(user) },
	{ "hostname", option_name, AT(hostname) },
	{ "pause_file", option_name, AT(pause_file) },
	{ 0 },
};

static int read_section(struct layout *layout, const struct top *top, enum layout_section section,
			struct error *err)
{
	const struct config_node *node = top->given[section] ?: top->named[section];

	if (top->given[section] && top->named[section])
		return node_fail(top->named[section], err, "%s is given too; keep one of them",
				 section_names[section]);
	if (!node || (node->text && !node->text[0]))
		return 0;
	if (node->kind == NODE_STRING) {
		AUTO_FREE char *path = node_path(node);
		int rc = path ? document_read(path, &layout->section_files[section], err)
			      : error_no_memory(err);

		if (rc < 0)
			return rc == -EINVAL ? rc : node_wrap(node, err, rc);
		node = layout->section_files[section];
	}
	/* Early releases of cc-metric-collector had lists here, and sites keep empty ones. */
	if (node->kind == NODE_NULL || (node->kind == NODE_LIST && !node->count))
		return 0;
	int rc = node_expect(node, NODE_OBJECT, err);
	if (rc < 0)
		return rc;
	if (node->count > COMPONENT_LIMIT)
		return node_fail(node, err, "has over %d keys", COMPONENT_LIMIT);
	layout->sections[section] = node;
	return 0;
}

static const struct config_node *find_setting(const struct layout *layout, const struct top *top,
					      const char *key)
{
	return node_find(top->main, key) ?: node_find(layout->main_file, key);
}

static int check_settings(struct layout *layout, const struct top *top, struct error *err)
{
	struct collector_settings *settings = &layout->settings;
	const struct config_node *housekeeping = find_setting(layout, top, "housekeeping_cpus");
	struct cpuset unknown = cpuset_minus(&layout->quiet, &layout->host.present);
	struct cpuset both = cpuset_common(&layout->housekeeping, &layout->host.quiet);

	if (!settings->interval_ns)
		return node_fail(top->main ?: layout->main_file, err,
				 "the key interval is missing");
	settings->duration_ns = settings->duration_ns ?: MIN(settings->interval_ns, NS_PER_S);
	if (settings->duration_ns > settings->interval_ns)
		return node_fail(find_setting(layout, top, "duration"), err,
				 "must not be longer than the interval, %s",
				 duration_label_exact(settings->interval_ns).text);
	if (!cpuset_is_empty(&unknown))
		node_warn(find_setting(layout, top, "quiet_cpus"), "this machine has no %s",
			  cpuset_label(&unknown).text);
	if (cpuset_is_empty(&layout->housekeeping))
		return 0;
	if (!cpuset_overlaps(&layout->housekeeping, &layout->host.online))
		return node_fail(housekeeping, err, "none of them is online; this machine has %s",
				 cpuset_label(&layout->host.online).text);
	if (!cpuset_is_empty(&both))
		node_warn(housekeeping, "has the quiet %s, which is used only if no other is left",
			  cpuset_label(&both).text);
	return 0;
}

static int read_files(struct layout *layout, const char *path, struct error *err)
{
	struct top top = { 0 };
	const struct option_table tables[] = { { top_options, &top }, { main_options, layout } };
	int rc = document_read(path, &layout->main_file, err);

	if (rc < 0)
		return rc;
	rc = options_read_all(layout->main_file, tables, ARRAY_SIZE(tables), err);
	if (rc < 0)
		return rc;
	if (top.main) {
		rc = options_read(top.main, main_options, layout, err);
		if (rc < 0)
			return rc;
	}
	rc = host_read(layout->settings.root, &layout->host, err);
	if (rc < 0)
		return rc;
	for (const struct option_row *row = main_options; row->keys; row++)
		if (node_find(top.main, row->keys) && node_find(layout->main_file, row->keys))
			node_warn(node_find(top.main, row->keys),
				  "is given at the top too; this one counts");
	host_choose_quiet(&layout->host, layout->settings.quiet);
	rc = check_settings(layout, &top, err);
	if (rc < 0)
		return rc;
	for (enum layout_section section = 0; section < SECTIONS; section++) {
		rc = read_section(layout, &top, section, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

int layout_read(struct layout *layout, const struct agent_request *request, struct error *err)
{
	*layout = (struct layout){ .settings.root = request->root };

	int rc = read_files(layout, request->path, err);
	if (rc < 0) {
		layout_free(layout);
		return rc;
	}
	layout->aligns_ticks &= !request->is_once;
	if (request->interval_ns) {
		layout->settings.interval_ns = request->interval_ns;
		layout->settings.duration_ns =
			MIN(layout->settings.duration_ns, request->interval_ns);
	}
	return rc;
}

void layout_free(struct layout *layout)
{
	node_free(layout->main_file);
	FOR_EACH(file, layout->section_files, SECTIONS)
		node_free(*file);
	*layout = (struct layout){ 0 };
}
