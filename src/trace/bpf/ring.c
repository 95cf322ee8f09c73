/* The kernel's Documentation/bpf/ringbuf.rst describes the layout. */

#include "trace/bpf/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trace/bpf/records.h"

static size_t page_bytes(void)
{
	return sysconf(_SC_PAGESIZE);
}

/* The kernel offers the data twice in a row, so that a record can reach beyond their end. */
static size_t mapped_bytes(size_t size)
{
	return page_bytes() + size + MIN(size, RECORD_SIZE_LIMIT);
}

/* A child of ours must not keep the ring alive. */
static void *map_part(int fd, size_t size, int protection, size_t offset)
{
	void *part = mmap(NULL, size, protection, MAP_SHARED, fd, offset);

	if (part == MAP_FAILED)
		return NULL;
	madvise(part, size, MADV_DONTFORK);
	return part;
}

int ring_reader_map(struct ring_reader *ring, int fd, size_t size)
{
	uint64_t *consumer = map_part(fd, page_bytes(), PROT_READ | PROT_WRITE, 0);

	if (!consumer)
		return -errno;

	const char *producer = map_part(fd, mapped_bytes(size), PROT_READ, page_bytes());
	if (!producer) {
		int rc = -errno;

		munmap(consumer, page_bytes());
		return rc;
	}
	*ring = (struct ring_reader){ size, consumer, (const uint64_t *)producer,
				      producer + page_bytes() };
	return 0;
}

void ring_reader_unmap(struct ring_reader *ring)
{
	if (ring->size) {
		munmap(ring->consumer, page_bytes());
		munmap((void *)ring->producer, mapped_bytes(ring->size));
	}
	*ring = (struct ring_reader){ 0 };
}

void ring_reader_snapshot(struct ring_reader *ring)
{
	if (ring->size)
		ring->end = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

/* Visits the record at `position`, unless it is unfinished or discarded. Returns its header. */
static uint32_t visit_at(const struct ring_reader *ring, uint64_t position, ring_visitor *visit,
			 void *context)
{
	const char *start = ring->data + (position & (ring->size - 1));
	uint32_t header = __atomic_load_n((const uint32_t *)start, __ATOMIC_ACQUIRE);

	if (!(header & (BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT)))
		visit(context, start + BPF_RINGBUF_HDR_SZ, header);
	return header;
}

static void revisit_unfinished(struct ring_reader *ring, ring_visitor *visit, void *context)
{
	size_t kept = 0;

	FOR_EACH(position, ring->unfinished, ring->unfinished_count)
		if (visit_at(ring, *position, visit, context) & BPF_RINGBUF_BUSY_BIT)
			ring->unfinished[kept++] = *position;
	ring->unfinished_count = kept;
}

bool ring_reader_drain(struct ring_reader *ring, ring_visitor *visit, void *context)
{
	if (ring->next == ring->end && !ring->unfinished_count)
		return true;
	revisit_unfinished(ring, visit, context);
	while (ring->next < ring->end && ring->unfinished_count < RING_UNFINISHED_LIMIT) {
		uint32_t header = visit_at(ring, ring->next, visit, context);
		uint32_t size = header & ~(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);

		if (header & BPF_RINGBUF_BUSY_BIT)
			ring->unfinished[ring->unfinished_count++] = ring->next;
		ring->next += roundup(BPF_RINGBUF_HDR_SZ + size, 8);
	}
	__atomic_store_n(ring->consumer, ring->unfinished_count ? ring->unfinished[0] : ring->next,
			 __ATOMIC_RELEASE);
	return ring->next == ring->end;
}
