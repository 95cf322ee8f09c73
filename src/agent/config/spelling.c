/* Matches a word against known spellings, exactly or by edit distance. */

#include "agent/config/spelling.h"

#include <string.h>

#include "base/text.h"

bool spelling_matches(const char *keys, const char *key)
{
	for (size_t length; (length = strcspn(keys, " ")); keys += length + (keys[length] == ' '))
		if (strlen(key) == length && strncasecmp(keys, key, length) == 0)
			return true;
	return false;
}

void spelling_offer(struct config_spelling *spelling, const char *words)
{
	for (size_t length; (length = strcspn(words, " "));
	     words += length + (words[length] == ' ')) {
		char word[64];

		STR_FORMAT(word, "%.*s", (int)length, words);

		size_t distance = text_distance(spelling->typed, word);
		if (distance <= MAX(strlen(spelling->typed) / 3, 2) && distance < length &&
		    (!spelling->hint[0] || distance < spelling->distance)) {
			spelling->distance = distance;
			STR_FORMAT(spelling->hint, "; did you mean %s?", word);
		}
	}
}
