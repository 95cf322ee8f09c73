/* Searches the tree of a configuration, and describes where a node was written. */

#include "agent/config/node.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"

const struct config_node *node_find(const struct config_node *object, const char *key)
{
	const struct config_node *found = NULL;

	NODE_FOR_EACH(member, object)
		if (member->key && strcasecmp(member->key, key) == 0)
			found = member;
	return found && found->kind != NODE_NULL ? found : NULL;
}

const char *node_file(const struct config_node *node)
{
	while (node->parent)
		node = node->parent;
	return node->file;
}

const char *node_kind_name(enum config_node_kind kind)
{
	static const char *const names[] = { "null",   "true or false", "a number",
					     "a text", "a list [...]",	"an object {...}" };

	return names[kind];
}

struct config_node_place node_place(const struct config_node *node)
{
	const struct config_node *chain[NODE_DEPTH_LIMIT + 1];
	AUTO_BUF struct buf keys = { 0 };
	const char *file = node_file(node);
	struct config_node_place place;
	size_t depth = 0;

	for (const struct config_node *at = node; at->parent; at = at->parent)
		chain[depth++] = at;
	while (depth--) {
		const struct config_node *at = chain[depth];

		if (at->key)
			buf_printf(&keys, "%s%.60s", keys.length ? "." : "", at->key);
		else
			buf_printf(&keys, "[%zu]", at->index);
	}

	/* A path that is too long loses its start, as its end is more specific. */
	const char *tail = buf_str(&keys) + (keys.length > 100 ? keys.length - 100 : 0);
	size_t cut = strlen(file) > 130 ? strlen(file) - 130 : 0;
	STR_FORMAT(place.text, "%s%s:%u%s%s", cut ? "..." : "", file + cut, node->line,
		   *tail ? ": " : "", tail);
	return place;
}

void node_warn(const struct config_node *node, const char *format, ...)
{
	AUTO_BUF struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	log_at(LOG_LEVEL_WARNING, "%s: %s", node_place(node).text, buf_str(&text));
}

int node_expect(const struct config_node *node, enum config_node_kind kind, struct error *err)
{
	if (node->kind == kind)
		return 0;
	return node_fail(node, err, "must be %s, not %s", node_kind_name(kind),
			 node_kind_name(node->kind));
}

char *node_path(const struct config_node *node)
{
	AUTO_BUF struct buf beside = { 0 };
	const char *file = node_file(node), *slash = strrchr(file, '/');

	if (node->text[0] == '/' || !slash || access(node->text, F_OK) == 0)
		return strdup(node->text);
	buf_printf(&beside, "%.*s/%s", (int)(slash - file), file, node->text);
	return access(buf_str(&beside), F_OK) == 0 ? buf_take(&beside) : strdup(node->text);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth has a limit */
void node_free(struct config_node *root)
{
	if (!root)
		return;
	FOR_EACH(item, root->items, root->count)
		node_free(*item);
	free(root->items);
	free(root->key);
	free(root->text);
	free(root->file);
	free(root);
}
