/* Matches a word from the configuration against known spellings, and suggests one for a typo. */
#pragma once

#include "base/util.h"

/* Whether `key` is one of the blank-separated `keys`, in any letter case. */
bool spelling_matches(const char *keys, const char *key);

/* The search for the word that was meant. Set `typed`, and leave the rest zero. */
struct config_spelling {
	const char *typed;
	size_t distance;
	char hint[96]; /* like "; did you mean interval?"; empty if no offered word is close */
};

/* Offers blank-separated words. The hint names the closest of all words offered so far. */
void spelling_offer(struct config_spelling *spelling, const char *words);
