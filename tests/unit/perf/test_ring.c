/* Reading a ring that is laid out as the kernel's, with records that wrap around its end. */

#include "unit.h"

#include "perf/ring.h"

#define RING_BYTES (1U << 17)

static struct {
	struct perf_event_mmap_page page;
	_Alignas(uint64_t) unsigned char data[RING_BYTES];
} memory;

static const uint16_t sizes[] = { 16, 1288, 8600, 65528 };

static struct perf_ring ring_at(uint64_t position)
{
	memory.page.data_offset = memory.data - (unsigned char *)&memory;
	memory.page.data_head = memory.page.data_tail = position;
	return (struct perf_ring){ &memory.page, RING_BYTES };
}

static void write_record(uint16_t size)
{
	struct perf_event_header header = { PERF_RECORD_SAMPLE, .size = size };

	for (size_t i = 0; i < size; i++)
		memory.data[(memory.page.data_head + i) % RING_BYTES] = i % 251;
	memcpy(&memory.data[memory.page.data_head % RING_BYTES], &header, sizeof(header));
	memory.page.data_head += size;
}

static void check_record(void *bytes, const struct perf_event_header *record)
{
	for (size_t i = sizeof(*record); i < record->size; i++)
		assert_int_equal(((const unsigned char *)record)[i], i % 251);
	*(size_t *)bytes += record->size;
}

TEST(a_drain_passes_a_wrapped_record_of_any_size)
{
	FOR_EACH(size, sizes, ARRAY_SIZE(sizes)) {
		struct perf_ring ring = ring_at(RING_BYTES - 8);
		size_t bytes = 0;

		write_record(*size);
		write_record(24);
		assert_false(perf_ring_drain(&ring, check_record, &bytes));
		assert_int_equal(bytes, *size + 24);
	}
}

TEST(a_record_stays_until_it_is_taken)
{
	static struct perf_ring_copy copy;
	struct perf_ring ring = ring_at(RING_BYTES - 2000);

	FOR_EACH(size, sizes, ARRAY_SIZE(sizes))
		write_record(*size);
	FOR_EACH(size, sizes, ARRAY_SIZE(sizes)) {
		size_t bytes = 0;

		check_record(&bytes, perf_ring_peek(&ring, &copy));
		assert_int_equal(bytes, *size);
		perf_ring_take(&ring, perf_ring_peek(&ring, &copy));
	}
	assert_null(perf_ring_peek(&ring, &copy));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(a_drain_passes_a_wrapped_record_of_any_size),
		RUN(a_record_stays_until_it_is_taken),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
