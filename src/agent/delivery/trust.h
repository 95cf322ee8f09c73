/* Which servers' certificates a client accepts. */
#pragma once

#include "agent/config/options.h"

struct trust {
	bool skips_check;
	const struct config_node *ca_file; /* NULL for the system's authorities */
};

/* The authorities' file, malloc'd; NULL where the library's own choice is to stand. */
char *trust_file(const struct trust *trust);

/* tls_verify and ca_file */
extern const struct option_row trust_options[];
