/*
 * A JSON file as people save it, as a tree in which every value knows where it was written.
 * json-c keeps no line numbers and hides repeated keys, so it decodes only the strings.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define DOCUMENT_SIZE_LIMIT (4U << 20)
#define DOCUMENT_DEPTH_LIMIT 32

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
	size_t index; /* among its items */
	char *file;   /* of the root alone */
	unsigned line;
};

/* Comments, trailing commas, a byte-order mark and UTF-16 are accepted. */
int document_read(const char *path, struct config_node **out, struct error *err);
int document_parse(const char *name, const char *text, size_t length, struct config_node **out,
		   struct error *err);
void node_free(struct config_node *root);
DEFINE_AUTO(struct config_node *, node_free)
