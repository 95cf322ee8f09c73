/* Which servers' certificates a client accepts. */
#pragma once

#include "agent/config/options.h"

struct trust {
	bool skips_check;
	const struct config_node *ca_file; /* NULL for the system's authorities */
};

/* The path of the CA file, which the caller frees; or NULL to use the library's default. */
char *trust_file(const struct trust *trust);

/* The keys tls_verify and ca_file. */
extern const struct option_row trust_options[];
