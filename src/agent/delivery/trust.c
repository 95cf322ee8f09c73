/* The TLS options of clients, and where distributions keep their CA certificates. */

#include "agent/delivery/trust.h"

#include <string.h>
#include <unistd.h>

const struct option_row trust_options[] = {
	{ "tls_verify", option_opposite, offsetof(struct trust, skips_check) },
	{ "ca_file", option_file, offsetof(struct trust, ca_file) },
	{ 0 },
};

/* The portable build's libraries are Debian's, and know only the first of these. */
char *trust_file(const struct trust *trust)
{
	static const char *const places[] = { "/etc/ssl/certs/ca-certificates.crt",
					      "/etc/pki/tls/certs/ca-bundle.crt",
					      "/etc/ssl/ca-bundle.pem" };

	if (trust->ca_file)
		return node_path(trust->ca_file);
	FOR_EACH(place, places, ARRAY_SIZE(places))
		if (access(*place, R_OK) == 0)
			return place == places ? NULL : strdup(*place);
	return NULL;
}
