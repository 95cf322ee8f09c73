/*
 * The kernel waits for an RCU grace period each time that a map is put in another. One after the
 * other, that would take seconds on a large machine, so threads do the waiting side by side.
 */

#include "trace/bpf/cpu_rings.h"

#include <sys/epoll.h>

#include "base/thread.h"
#include "trace/bpf/libbpf.h"

#define BATCH_LIMIT 128

struct insertion {
	struct thread thread;
	int rings_fd, cpu, fd;
	int rc;
};

static int create_ring(const struct cpu_ring *ring, int epoll_fd)
{
	struct epoll_event filled = { .events = EPOLLIN | EPOLLET };
	AUTO_CLOSE int fd = libbpf.bpf_map_create(BPF_MAP_TYPE_RINGBUF, "quietcore_ring", 0, 0,
						  ring->size, NULL);
	int rc = fd < 0 ? fd : ring_reader_map(ring->reader, fd, ring->size);

	if (rc < 0)
		return rc;
	/* The mapping keeps the file open, and so keeps it in the epoll set. */
	if (epoll_fd >= 0 && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &filled) < 0)
		return -errno;
	return MOVE_FD(fd);
}

static void *insert(void *context)
{
	struct insertion *insertion = context;

	insertion->rc = libbpf.bpf_map_update_elem(insertion->rings_fd, &insertion->cpu,
						   &insertion->fd, BPF_ANY);
	return NULL;
}

static int create_batch(const struct cpu_ring *rings, size_t count, int rings_fd, int epoll_fd)
{
	struct insertion insertions[BATCH_LIMIT];
	struct error ignored;
	size_t begun = 0;
	int rc = 0;

	for (; begun < count; begun++) {
		struct insertion *insertion = &insertions[begun];
		int fd = create_ring(&rings[begun], epoll_fd);

		if (fd < 0) {
			rc = fd;
			break;
		}
		*insertion = (struct insertion){ .rings_fd = rings_fd, rings[begun].cpu, fd };
		if (begun + 1 == count ||
		    thread_start(&insertion->thread, "ring", insert, insertion, &ignored) < 0)
			insert(insertion);
	}
	FOR_EACH(insertion, insertions, begun) {
		thread_join(&insertion->thread, UINT64_MAX);
		close_fd(&insertion->fd);
		if (insertion->rc < 0)
			rc = insertion->rc;
	}
	return rc;
}

int cpu_rings_create(const struct cpu_ring *rings, size_t count, int rings_fd, int epoll_fd,
		     size_t spare_descriptors)
{
	size_t batch = MIN(MAX(spare_descriptors, 1), BATCH_LIMIT);

	for (size_t done = 0; done < count; done += batch) {
		int rc = create_batch(rings + done, MIN(batch, count - done), rings_fd, epoll_fd);

		if (rc < 0)
			return rc;
	}
	return 0;
}
