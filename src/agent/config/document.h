/*
 * Parses a JSON file into a tree in which every value knows its line. json-c keeps no line numbers
 * and hides repeated keys, so it is used only to decode strings.
 */
#pragma once

#include "agent/config/node.h"

#define DOCUMENT_SIZE_LIMIT (4U << 20)

/* Comments, trailing commas, a byte-order mark and UTF-16 are accepted. */
int document_read(const char *path, struct config_node **out, struct error *err);
int document_parse(const char *name, const char *text, size_t length, struct config_node **out,
		   struct error *err);
