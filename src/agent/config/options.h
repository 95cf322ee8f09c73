/* Reads an object's members against tables of keys. Every message names file, line and key. */
#pragma once

#include "agent/config/node.h"
#include "agent/config/spelling.h"

/* Stores the node's value at `place`. Stored texts and nodes still belong to the document. */
typedef int option_reader(const struct config_node *node, void *place, struct error *err);

struct option_row {
	const char *keys;    /* blank-separated spellings; NULL ends a table */
	option_reader *read; /* NULL if the key is known, and not read here */
	size_t offset;
	bool is_required;
};

struct option_table {
	const struct option_row *rows; /* may be NULL */
	void *base;
};

/*
 * Keys match in any letter case, and null counts as absent. An unknown key gets a warning, with
 * the likely spelling.
 */
int options_read_all(const struct config_node *object, const struct option_table *tables,
		     size_t count, struct error *err);
int options_read(const struct config_node *object, const struct option_row *rows, void *base,
		 struct error *err);

struct option_type_row {
	const char *name;
	const void *type;   /* NULL if it was left out of this build */
	const char *option; /* the build option that it needs */
};

/*
 * Returns the index of the row that `spelling->typed` names. Fails with -ENOSYS if that type was
 * left out of this build. Fails with -ENOENT if no row has the name; `spelling` then has any hint.
 */
int options_match_type(const struct option_type_row *rows, size_t count,
		       struct config_spelling *spelling, struct error *err);
/*
 * For a sink or a receiver: returns the index of the row that its key "type" names. Fails with
 * -ESRCH for a likely typo, and with -ENOENT for any other unknown name. If that name is among the
 * blank-separated `unsupported`, the message ends with `advice`.
 */
int options_find_type(const struct config_node *object, const char *what,
		      const struct option_type_row *rows, size_t count, const char *unsupported,
		      const char *advice, struct error *err);

option_reader option_text;     /* const char *; a number counts as its digits */
option_reader option_name;     /* the same, but not empty */
option_reader option_switch;   /* bool */
option_reader option_opposite; /* bool, for a switch that is on by default */
option_reader option_count;    /* uint64_t */
option_reader option_hex;      /* uint64_t; 0x is optional */
option_reader option_duration; /* uint64_t nanoseconds; a bare number is seconds */
option_reader option_cpus;     /* struct cpuset, from "0-2,5" or a list */
option_reader option_level;    /* enum topology_level */
option_reader option_port;     /* const char *, from 1 to 65535; an empty text changes nothing */
option_reader option_bytes;    /* uint64_t; a number, perhaps with K, M or G for powers of 1024 */
/* These store the const struct config_node *. */
option_reader option_file; /* a path, which should be readable; an empty text changes nothing */
option_reader option_node;
option_reader option_text_node;
option_reader option_object;
option_reader option_list;
option_reader option_texts; /* a list of texts, or one alone */
option_reader option_pairs; /* an object of texts */

/* For what option_texts has stored, which may be NULL. */
size_t texts_count(const struct config_node *texts);
const struct config_node *texts_at(const struct config_node *texts, size_t index);
bool texts_have(const struct config_node *texts, const char *text);
/* Warns of each text that is not among `names`. */
void texts_check(const struct config_node *texts, const char *const *names, size_t count);
