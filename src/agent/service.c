/* sd_notify(3) without libsystemd: one datagram for each change of state. */

#include "agent/service.h"

#include <string.h>
#include <unistd.h>

#include "base/duration.h"

static bool read_number(const char *variable, int64_t *out)
{
	const char *text = getenv(variable);

	return text && parse_i64(text, 1, INT64_MAX / NS_PER_US, out);
}

struct service_manager service_find(void)
{
	struct service_manager manager = { .fd = -1, .address.sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET") ?: "";
	size_t length = strlen(path);
	int64_t microseconds, pid;

	if ((*path == '/' || *path == '@') && length < sizeof(manager.address.sun_path)) {
		memcpy(manager.address.sun_path, path, length);
		if (*path == '@')
			manager.address.sun_path[0] = '\0';
		manager.length = offsetof(struct sockaddr_un, sun_path) + length;
		manager.fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	}
	if (read_number("WATCHDOG_USEC", &microseconds) &&
	    (!read_number("WATCHDOG_PID", &pid) || pid == getpid()))
		manager.watchdog_ns = microseconds * NS_PER_US;
	unsetenv("NOTIFY_SOCKET");
	unsetenv("WATCHDOG_USEC");
	unsetenv("WATCHDOG_PID");
	return manager;
}

void service_notify(const struct service_manager *manager, const char *state)
{
	char text[512];

	/* Type=notify-reload wants the time with a reload. */
	STR_FORMAT(text, "MONOTONIC_USEC=%ju\n%s",
		   (uintmax_t)(clock_ns(CLOCK_MONOTONIC) / NS_PER_US), state);
	if (manager->fd >= 0)
		sendto(manager->fd, text, strlen(text), MSG_NOSIGNAL,
		       (const struct sockaddr *)&manager->address, manager->length);
}

uint64_t service_ping_watchdog(struct service_manager *manager)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), pause_ns = manager->watchdog_ns / 4;

	if (!pause_ns)
		return UINT64_MAX;
	if (now_ns - manager->pinged_ns >= pause_ns) {
		service_notify(manager, "WATCHDOG=1");
		manager->pinged_ns = now_ns;
	}
	return pause_ns;
}
