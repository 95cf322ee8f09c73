/* A configuration is a tree of nodes. This finds nodes, and reports errors with file and line. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define NODE_DEPTH_LIMIT 32

enum config_node_kind {
	NODE_NULL,
	NODE_BOOL,
	NODE_NUMBER,
	NODE_STRING,
	NODE_LIST,
	NODE_OBJECT
};

struct config_node {
	enum config_node_kind kind;
	char *key;  /* NULL unless it is a member of an object */
	char *text; /* of a scalar; a number's is as it was written */
	struct config_node **items;
	size_t count;
	struct config_node *parent;
	size_t index; /* among its parent's items */
	char *file;   /* set only in the root */
	unsigned line;
};

void node_free(struct config_node *root);
DEFINE_AUTO(struct config_node *, node_free)

/* Iterates over the items of a list or the members of an object. `whole` may be NULL. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define NODE_FOR_EACH(item, whole)                                            \
	for (const struct config_node *item = node_next((whole), NULL); item; \
	     item = node_next((whole), item))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline const struct config_node *node_next(const struct config_node *node,
						  const struct config_node *item)
{
	size_t index = item ? item->index + 1 : 0;

	return node && index < node->count ? node->items[index] : NULL;
}

/* The last member with this key, in any letter case. NULL if there is none, or it is null. */
const struct config_node *node_find(const struct config_node *object, const char *key);
const char *node_file(const struct config_node *node);
/* What a message calls such a value: "a list". */
const char *node_kind_name(enum config_node_kind kind);

/* Like "router.json:12: add_tags[2].key". */
struct config_node_place {
	char text[250];
};
struct config_node_place node_place(const struct config_node *node);

#define node_wrap(node, err, rc) error_wrap((err), (rc), "%s", node_place(node).text)
#define node_fail(node, err, ...) \
	(error_format((err), __VA_ARGS__), node_wrap((node), (err), -EINVAL))
PRINTF_LIKE(2, 3) void node_warn(const struct config_node *node, const char *format, ...);

/* Fails unless the value is of this kind. */
int node_expect(const struct config_node *node, enum config_node_kind kind, struct error *err);
/*
 * The file that a text names. A relative path that is not found from the working directory is
 * tried beside the file that holds `node`. The caller frees it.
 */
char *node_path(const struct config_node *node);
