/*
 * The texts that the results of a fleet have in common, each kept once. Two words of one table are
 * equal only if their pointers are, and each has an index for arrays that hold something about it.
 */
#pragma once

#include "base/hash.h"
#include "base/util.h"

enum words_type {
	WORD_TEXT,
	WORD_CAUSE,
	WORD_OWNER,
	WORD_NODE,
	WORD_PEERS,
	WORD_SUBJECT, /* what a trait is about, such as the name of a boot option */
	WORD_SETTING, /* a trait that may be right or wrong; its kind is its subject */
	WORD_FAULT,   /* a trait that it is good to lack; likewise */
};

struct words_entry {
	enum words_type type;
	const char *kind, *text;
	size_t index;
	const struct words_entry *subject; /* of a trait */
	UT_hash_handle hh;
	char key[];
};

/* Start from `{ 0 }`. A failed allocation is remembered in `failed`. */
struct words {
	struct words_entry *entries;
	size_t count;
	bool failed;

	/* Private: the blocks for words_reserve, and the free end of the last. */
	char **blocks, *room;
	size_t block_count, room_size;
};

#define AUTO_WORDS __attribute__((cleanup(words_free)))
void words_free(struct words *words);

/*
 * Memory that lasts as long as the table, or NULL. It comes from large blocks. If all that lasts
 * were allocated between the JSON of one result and the next, it would riddle the heap with holes,
 * and each result would take longer to parse than the one before.
 */
void *words_reserve(struct words *words, size_t size);
/* Finds or adds a word. If memory runs out, it returns an empty word whose index is 0. */
const struct words_entry *words_get(struct words *words, enum words_type type, const char *kind,
				    const char *text);
/* A formatted text that lasts as long as the table. */
PRINTF_LIKE(2, 3)
const struct words_entry *words_print(struct words *words, const char *format, ...);
/* A zeroed array with an element for each word so far, or NULL. */
void *words_new_array(const struct words *words, size_t element_size);
