/*
 * Which of quietcore's features work on this kernel, for this user. Finding out interrupts no other
 * CPU.
 */
#pragma once

#include "host/host.h"

#define FEATURES 9

struct feature {
	const char *key, *words;
	bool is_there;
	struct error why_not; /* and how to get it */
};

void features_find(const struct host *host, struct feature out[FEATURES]);
