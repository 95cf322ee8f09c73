/* Maps a perf ring buffer, and drains its records. */
#include "perf/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* No record of ours is larger: the biggest holds a mask of 8192 CPUs. */
#define RECORD_LIMIT 1280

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

static uint64_t read_up_to(const struct perf_ring *ring, uint64_t tail, uint64_t head,
			   void (*visit)(void *, const struct perf_event_header *), void *context)
{
	const char *data = (const char *)ring->page + ring->page->data_offset;
	uint64_t whole[RECORD_LIMIT / sizeof(uint64_t)];

	while (tail < head) {
		size_t at = tail & (ring->size - 1), to_end = ring->size - at;
		const struct perf_event_header *record = (const void *)(data + at);

		if (record->size < sizeof(*record))
			break;
		if (record->size <= to_end) {
			visit(context, record);
		} else if (record->size <= sizeof(whole)) {
			memcpy(whole, record, to_end);
			memcpy((char *)whole + to_end, data, record->size - to_end);
			visit(context, (const void *)whole);
		}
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
	if (head - start + RECORD_LIMIT < ring->size)
		return false;
	read_up_to(ring, tail, head, visit, context);
	return true;
}
