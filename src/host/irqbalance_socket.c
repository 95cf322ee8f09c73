/* Speaks irqbalance's protocol: one request for each connection, sent with root's credentials. */
#include "host/irqbalance_socket.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define ANSWER_LIMIT_S 3
#define ANSWER_LIMIT_BYTES (4 << 20)

/* If the daemon cannot make the file, it takes the abstract address that is all NULs. */
static int connect_to(int fd, pid_t pid, bool is_abstract)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (!is_abstract)
		STR_FORMAT(address.sun_path, "/run/irqbalance/irqbalance%d.sock", pid);
	return connect(fd, (struct sockaddr *)&address, sizeof(address));
}

static int open_socket(pid_t pid)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval limit = { ANSWER_LIMIT_S };
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0 ||
	    (connect_to(fd, pid, false) < 0 && connect_to(fd, pid, true) < 0) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return -errno;
	/* Any user can listen at an abstract address. */
	return peer.pid == pid ? MOVE_FD(fd) : -ECONNREFUSED;
}

/* The answer ends when the daemon closes the connection. */
static int ask(pid_t pid, const char *request, struct buf *answer)
{
	AUTO_CLOSE int fd = open_socket(pid);
	struct ucred ours = { getpid(), geteuid(), getegid() };
	union {
		char bytes[CMSG_SPACE(sizeof(ours))];
		struct cmsghdr header;
	} control = { 0 };
	struct iovec text = { (void *)request, strlen(request) + 1 };
	struct msghdr message = { .msg_iov = &text,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	if (fd < 0)
		return fd;
	control.header.cmsg_len = CMSG_LEN(sizeof(ours));
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_CREDENTIALS;
	memcpy(CMSG_DATA(&control.header), &ours, sizeof(ours));
	if (sendmsg(fd, &message, MSG_NOSIGNAL) < 0)
		return -errno;
	return buf_read_fd(answer, fd, ANSWER_LIMIT_BYTES);
}

/* The answer is like "SLEEP 10 IRQ 24 LOAD 0 DIFF 0 CLASS 0 BANNED 0000000c". */
int irqbalance_socket_read(pid_t pid, struct cpuset *banned, uint64_t *interval_s)
{
	AUTO_BUF struct buf answer = { 0 };
	int rc = geteuid() == 0 ? ask(pid, "setup", &answer) : -EACCES;

	if (rc < 0)
		return rc;

	const char *interval = str_after(buf_str(&answer), "SLEEP ");
	const char *mask = strstr(buf_str(&answer), "BANNED ");
	if (!interval || !scan_u64(&interval, interval_s) || !mask ||
	    !cpuset_parse_mask(mask + strlen("BANNED "), banned))
		return -EPROTO;
	return 0;
}

int irqbalance_socket_ban(pid_t pid, const struct cpuset *banned)
{
	AUTO_BUF struct buf request = { 0 }, answer = { 0 };

	buf_puts(&request, "settings cpus ");
	if (cpuset_is_empty(banned))
		buf_puts(&request, "NULL");
	cpuset_format(banned, &request);
	return request.failed ? -ENOMEM : ask(pid, request.data, &answer);
}
