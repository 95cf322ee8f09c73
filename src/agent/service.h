/* Reports the agent's state to the service manager, in the protocol of sd_notify(3). */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/util.h"

struct service_manager {
	int fd; /* negative without a service manager; nothing is sent then */
	struct sockaddr_un address;
	socklen_t length;
	uint64_t watchdog_ns, pinged_ns; /* the first is 0 without a watchdog */
};

/*
 * Removes the manager's variables from the environment. Call it before any thread or child starts.
 */
struct service_manager service_find(void);
/* `state` is like "READY=1". This never blocks. */
void service_notify(const struct service_manager *manager, const char *state);
/* Pings the watchdog if a ping is due. Returns the time within which to call it again. */
uint64_t service_ping_watchdog(struct service_manager *manager);
