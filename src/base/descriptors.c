/* Raises the limit on open files, and keeps low descriptor numbers free. */
#include "base/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#define SPARE_DESCRIPTORS 128

void descriptors_reserve(size_t count)
{
	rlim_t wanted = count + FD_SETSIZE;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	/*
	 * Several components may each reserve their own, so take plenty if the hard limit allows.
	 */
	wanted = MAX(wanted, MIN(limit.rlim_max, 1 << 16));
	if (limit.rlim_cur >= wanted)
		return;
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ wanted, MAX(wanted, limit.rlim_max) }) < 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

size_t descriptors_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return MIN(limit.rlim_cur, INT_MAX);
}

size_t descriptors_available(size_t enough)
{
	size_t limit = descriptors_limit(), count = 0;

	for (size_t fd = 0; fd < limit && count < enough; fd++)
		if (fcntl((int)fd, F_GETFD) < 0)
			count++;
	return count;
}

int descriptors_move_high(int fd)
{
	int high = fd < 0 || fd >= FD_SETSIZE ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, FD_SETSIZE);

	if (high < 0)
		return fd;
	close(fd);
	return high;
}

bool descriptors_can_spare(int fd)
{
	struct rlimit limit;

	return fd >= FD_SETSIZE ||
	       (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
		(rlim_t)fd + SPARE_DESCRIPTORS < MIN(limit.rlim_cur, FD_SETSIZE));
}
