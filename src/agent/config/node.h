/* Looking at the values of a configuration, and saying what is wrong with one. */
#pragma once

#include "agent/config/document.h"

/* Over the items of a list or the members of an object. `node` may be NULL. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define NODE_FOR_EACH(item, whole)                                     \
	for (const struct node *item = node_next((whole), NULL); item; \
	     item = node_next((whole), item))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline const struct node *node_next(const struct node *node, const struct node *item)
{
	size_t index = item ? item->index + 1 : 0;

	return node && index < node->count ? node->items[index] : NULL;
}

/* The last member with this key, in any letter case. NULL if there is none, or it is null. */
const struct node *node_find(const struct node *object, const char *key);
const char *node_file(const struct node *node);
/* What a message calls such a value: "a list". */
const char *node_kind_name(enum node_kind kind);

/* Like "router.json:12: add_tags[2].key". */
struct node_place {
	char text[250];
};
struct node_place node_place(const struct node *node);

#define node_wrap(node, err, rc) error_wrap((err), (rc), "%s", node_place(node).text)
#define node_fail(node, err, ...) \
	(error_format((err), __VA_ARGS__), node_wrap((node), (err), -EINVAL))
PRINTF_LIKE(2, 3) void node_warn(const struct node *node, const char *format, ...);

/* Fails unless the value is of this kind. */
int node_expect(const struct node *node, enum node_kind kind, struct error *err);
/*
 * The file that a text names. A relative path that is not found from the working directory is
 * tried beside the file that holds `node`. The caller frees it.
 */
char *node_path(const struct node *node);
