/* A hash table whose key is a word's type, kind and text. */
#include "result/fleet/words.h"

#include <string.h>

#include "base/buf.h"

#define BLOCK_SIZE ((size_t)1 << 20)

static const struct words_entry empty = { .kind = "", .text = "", .subject = &empty };

void words_free(struct words *words)
{
	HASH_CLEAR(hh, words->entries);
	FOR_EACH(block, words->blocks, words->block_count)
		free(*block);
	free(words->blocks);
}

void *words_reserve(struct words *words, size_t size)
{
	size = roundup(MAX(size, 1), _Alignof(max_align_t));
	if (size > words->room_size) {
		char **block = ARRAY_PUSH(words->blocks, words->block_count);

		if (!block || !(*block = malloc(MAX(size, BLOCK_SIZE))))
			return NULL;
		words->room = *block;
		words->room_size = MAX(size, BLOCK_SIZE);
	}
	words->room_size -= size;
	words->room += size;
	return words->room - size;
}

static struct words_entry *add(struct words *words, enum words_type type, const struct buf *key)
{
	struct words_entry *word = words_reserve(words, sizeof(*word) + key->length + 1);

	if (!word)
		return NULL;
	*word = (struct words_entry){ type, word->key + 1, .index = words->count + 1,
				      .subject = &empty };
	memcpy(word->key, key->data, key->length + 1);
	word->text = word->kind + strlen(word->kind) + 1;
	HASH_ADD(hh, words->entries, key, key->length, word);
	if (!HASH_WAS_ADDED(word))
		return NULL;
	words->count++;
	return word;
}

static struct words_entry *find_or_add(struct words *words, enum words_type type, const char *kind,
				       const char *text)
{
	AUTO_BUF struct buf key = { 0 };
	struct words_entry *word = NULL;

	buf_add(&key, &(char){ (char)type }, 1);
	buf_add(&key, kind, strlen(kind) + 1);
	buf_puts(&key, text);
	if (!key.failed) {
		HASH_FIND(hh, words->entries, key.data, key.length, word);
		word = word ?: add(words, type, &key);
	}
	words->failed |= !word;
	return word;
}

const struct words_entry *words_get(struct words *words, enum words_type type, const char *kind,
				    const char *text)
{
	struct words_entry *word = find_or_add(words, type, kind, text);

	if (!word)
		return &empty;
	if ((type == WORD_SETTING || type == WORD_FAULT) && word->subject == &empty)
		word->subject = find_or_add(words, WORD_SUBJECT, "", kind) ?: &empty;
	return word;
}

const struct words_entry *words_print(struct words *words, const char *format, ...)
{
	AUTO_BUF struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	words->failed |= text.failed;
	return words_get(words, WORD_TEXT, "", buf_str(&text));
}

void *words_new_array(const struct words *words, size_t element_size)
{
	return calloc(words->count + 1, element_size);
}
