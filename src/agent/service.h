/* Tells the service manager how the agent is, in the protocol of sd_notify(3). */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/util.h"

struct service_manager {
	int fd; /* negative if there is none; then the rest does nothing */
	struct sockaddr_un address;
	socklen_t length;
	uint64_t watchdog_ns, fed_ns; /* the first is 0 without a watchdog */
};

/* Takes its variables out of the environment, so call it before any thread or child starts. */
struct service_manager service_find(void);
/* `state` is like "READY=1". It never waits. */
void service_notify(const struct service_manager *manager, const char *state);
/* To be called often. Returns how long the next call may take to come. */
uint64_t service_feed_watchdog(struct service_manager *manager);
