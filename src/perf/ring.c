/* Maps a perf ring buffer, and drains its records. */
#include "perf/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/*
 * A ring with less room than this counts as full. No tracepoint's record is larger: the biggest
 * holds a mask of 8192 CPUs. The loss of a larger record shows with the next one that fits.
 */
#define FULL_MARGIN 1280

int perf_ring_map(struct perf_ring *ring, int fd, size_t size)
{
	size_t page_size = sysconf(_SC_PAGESIZE);
	char *map = mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (map == MAP_FAILED)
		return -errno;
	for (size_t at = 0; at <= size; at += page_size)
		(void)*(volatile char *)(map + at);
	*ring = (struct perf_ring){ .page = (void *)map, .size = size };
	return 0;
}

void perf_ring_unmap(struct perf_ring *ring)
{
	if (ring->page)
		munmap(ring->page, sysconf(_SC_PAGESIZE) + ring->size);
	ring->page = NULL;
}

/* NULL if the record has no size, as nothing after it can then be found. */
static const struct perf_event_header *record_at(const struct perf_ring *ring, uint64_t position,
						 struct perf_ring_copy *copy)
{
	const char *data = (const char *)ring->page + ring->page->data_offset;
	size_t at = position & (ring->size - 1), to_end = ring->size - at;
	const struct perf_event_header *record = (const void *)(data + at);

	if (record->size < sizeof(*record))
		return NULL;
	if (record->size <= to_end)
		return record;
	memcpy(copy, record, to_end);
	memcpy((char *)copy + to_end, data, record->size - to_end);
	return (const void *)copy;
}

static uint64_t read_up_to(const struct perf_ring *ring, uint64_t tail, uint64_t head,
			   void (*visit)(void *, const struct perf_event_header *), void *context)
{
	struct perf_ring_copy copy;

	while (tail < head) {
		const struct perf_event_header *record = record_at(ring, tail, &copy);

		if (!record)
			break;
		visit(context, record);
		tail += record->size;
	}
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_SEQ_CST);
	return head;
}

bool perf_ring_drain(struct perf_ring *ring,
		     void (*visit)(void *context, const struct perf_event_header *record),
		     void *context)
{
	uint64_t start = ring->page->data_tail;
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);

	if (head == start)
		return false;

	uint64_t tail = read_up_to(ring, start, head, visit, context);
	/* It may have filled while we read, as we give the space back only at the end. */
	head = __atomic_load_n(&ring->page->data_head, __ATOMIC_SEQ_CST);
	if (head - start + FULL_MARGIN < ring->size)
		return false;
	read_up_to(ring, tail, head, visit, context);
	return true;
}

const struct perf_event_header *perf_ring_peek(const struct perf_ring *ring,
					       struct perf_ring_copy *copy)
{
	uint64_t tail = ring->page->data_tail;

	if (tail == __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE))
		return NULL;
	return record_at(ring, tail, copy);
}

void perf_ring_take(struct perf_ring *ring, const struct perf_event_header *record)
{
	__atomic_store_n(&ring->page->data_tail, ring->page->data_tail + record->size,
			 __ATOMIC_SEQ_CST);
}
