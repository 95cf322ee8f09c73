/* Reads from a gmond.conf where its node sends metrics. */
#pragma once

#include "base/error.h"

#define GANGLIA_CHANNEL_LIMIT 16
#define GANGLIA_NAME_SIZE 256

/* A section udp_send_channel. A text that is not given is empty. */
struct ganglia_channel {
	char host[GANGLIA_NAME_SIZE], mcast_join[GANGLIA_NAME_SIZE], port[GANGLIA_NAME_SIZE];
	char ttl[GANGLIA_NAME_SIZE], mcast_if[GANGLIA_NAME_SIZE];
	char bind[GANGLIA_NAME_SIZE], bind_hostname[GANGLIA_NAME_SIZE];
};

struct ganglia_config {
	struct ganglia_channel channels[GANGLIA_CHANNEL_LIMIT];
	size_t count;
	char override_hostname[GANGLIA_NAME_SIZE], override_ip[GANGLIA_NAME_SIZE];
};

/* `out` starts zeroed. Fails unless the file, or one that it includes, has a channel. */
int ganglia_config_read(const char *path, struct ganglia_config *out, struct error *err);

static inline const char *ganglia_channel_host(const struct ganglia_channel *channel)
{
	return channel->mcast_join[0] ? channel->mcast_join : channel->host;
}
