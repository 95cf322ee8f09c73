/* What this kernel and this user can do. Finding out interrupts no other CPU. */
#pragma once

#include "host/host.h"

#define CAPABILITIES 8

struct capability {
	const char *key, *words;
	bool is_there;
	struct error why_not; /* and how to get it */
};

void capabilities_find(const struct host *host, struct capability out[CAPABILITIES]);
