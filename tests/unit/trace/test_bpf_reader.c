/* The parts of the BPF source that load no program: rings, times, types and unsafe releases. */

#include "unit.h"

#if HAS_BPF
#include <linux/bpf.h>

#include "base/buf.h"
#include "base/duration.h"
#include "trace/bpf/btf_excerpt.h"
#include "trace/bpf/ring.h"
#include "trace/bpf/timebase.h"
#include "trace/bpf/user_copy.h"

#define RING_BYTES 512
#define RECORD_BYTES 16 /* a header, and a letter with its padding */

/* The kernel's side of a ring. */
struct fake_ring {
	uint64_t consumer, producer;
	uint32_t data[RING_BYTES / 4];
	struct ring_reader reader;
};

static void init_ring(struct fake_ring *ring)
{
	*ring = (struct fake_ring){ .reader = { RING_BYTES, &ring->consumer, &ring->producer,
						(const char *)ring->data } };
}

/* Returns the record's header. */
static uint32_t *write_record(struct fake_ring *ring, char letter, uint32_t flags)
{
	uint32_t *header = &ring->data[ring->producer % RING_BYTES / 4];

	assert_true(ring->producer + RECORD_BYTES - ring->consumer <= RING_BYTES);
	header[0] = 1 | flags;
	*(char *)&header[2] = letter;
	ring->producer += RECORD_BYTES;
	return header;
}

static void add_letter(void *letters, const void *record, size_t size)
{
	assert_int_equal(size, 1);
	buf_printf(letters, "%c", *(const char *)record);
}

static bool drains(struct fake_ring *ring, const char *expected)
{
	AUTO_BUF struct buf letters = { 0 };

	ring_reader_snapshot(&ring->reader);

	bool is_whole = ring_reader_drain(&ring->reader, add_letter, &letters);
	assert_string_equal(buf_str(&letters), expected);
	return is_whole;
}

static void records_come_in_order_round_after_round(UNUSED void **state)
{
	struct fake_ring ring;

	init_ring(&ring);
	for (int round = 0; round < 40; round++) {
		write_record(&ring, 'a', 0);
		write_record(&ring, 'x', BPF_RINGBUF_DISCARD_BIT);
		write_record(&ring, 'b', 0);
		assert_true(drains(&ring, "ab"));
		assert_int_equal(ring.consumer, ring.producer);
	}
}

static void an_unfinished_record_holds_up_no_other(UNUSED void **state)
{
	struct fake_ring ring;

	init_ring(&ring);
	write_record(&ring, 'a', 0);

	uint32_t *unfinished = write_record(&ring, 'b', BPF_RINGBUF_BUSY_BIT);
	write_record(&ring, 'c', 0);
	assert_true(drains(&ring, "ac"));
	write_record(&ring, 'd', 0);
	assert_true(drains(&ring, "d"));
	assert_int_equal(ring.consumer, RECORD_BYTES);

	*unfinished &= ~BPF_RINGBUF_BUSY_BIT;
	assert_true(drains(&ring, "b"));
	assert_int_equal(ring.consumer, ring.producer);
	assert_true(drains(&ring, ""));
}

static void too_many_unfinished_records_are_reported(UNUSED void **state)
{
	struct fake_ring ring;
	uint32_t *last = NULL;

	init_ring(&ring);
	for (int i = 0; i < RING_UNFINISHED_LIMIT; i++)
		last = write_record(&ring, 'u', BPF_RINGBUF_BUSY_BIT);
	write_record(&ring, 'a', 0);
	assert_false(drains(&ring, ""));
	*last &= ~BPF_RINGBUF_BUSY_BIT;
	assert_true(drains(&ring, "ua"));
}

static void times_follow_a_clock_that_is_slewed(UNUSED void **state)
{
	struct timebase timebase = { .latest = { 1000 * NS_PER_MS, 5000 * NS_PER_MS } };

	/* CLOCK_MONOTONIC runs 8% fast, as chrony may make it, and then at the right rate. */
	timebase_update(&timebase, (struct timebase_anchor){ 1108 * NS_PER_MS, 5100 * NS_PER_MS });
	assert_in_range(timebase_noise_ns(&timebase, 1054 * NS_PER_MS), 5050 * NS_PER_MS - 1,
			5050 * NS_PER_MS + 1);
	timebase_update(&timebase, (struct timebase_anchor){ 1118 * NS_PER_MS, 5110 * NS_PER_MS });
	assert_int_equal(timebase_noise_ns(&timebase, 1109 * NS_PER_MS), 5101 * NS_PER_MS);

	/* An anchor 1 us later that is off by 50 ns is no change of the rate by 5%. */
	timebase_update(&timebase, (struct timebase_anchor){ 1118 * NS_PER_MS + 1000,
							     5110 * NS_PER_MS + 1050 });
	assert_int_equal(timebase_noise_ns(&timebase, 1109 * NS_PER_MS), 5101 * NS_PER_MS);
}

static void user_stacks_are_not_copied_where_that_may_hang(UNUSED void **state)
{
	static const struct user_copy_facts as_5_11 = { 0 }, as_5_15 = { true },
					    as_6_1 = { true, true }, as_6_4 = { true, true, true };
	static const struct kernel {
		const struct user_copy_facts *facts;
		const char *release, *version;
		bool may_copy;
	} kernels[] = {
		{ &as_5_11, "5.11.0-49-generic", "#55-Ubuntu SMP", false },
		{ &as_5_15, "5.15.0-91-generic", "#101-Ubuntu SMP", true },
		{ &as_6_1, "5.19.0-50-generic", "#50-Ubuntu SMP", false },
		{ &as_6_1, "6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1", false },
		{ &as_6_1, "6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1", true },
		{ &as_6_1, "6.1.25-37.47.amzn2023.x86_64", "#1 SMP", false },
		{ &as_6_1, "6.1.112", "#1 SMP", true },
		{ &as_6_1, "6.2.0-39-generic", "#40~22.04.1-Ubuntu SMP", false },
		{ &as_6_1, "5.14.0-286.1.40.el9.x86_64", "#1 SMP", false },
		{ &as_6_4, "5.14.0-427.13.1.el9_4.x86_64", "#1 SMP", true },
		{ &as_6_4, "6.12.9", "#1 SMP", true },
	};

	FOR_EACH(kernel, kernels, ARRAY_SIZE(kernels)) {
		bool may_copy =
			!user_copy_obstacle(kernel->facts, kernel->release, kernel->version);

		if (may_copy != kernel->may_copy)
			fail_msg("the answer for %s is wrong", kernel->release);
	}
}

extern const unsigned char object_bytes[];
extern const unsigned long object_size;

static int find_struct(const struct btf *btf, const char *name)
{
	for (uint32_t id = 1; id < libbpf.btf__type_cnt(btf); id++) {
		const struct btf_type *type = libbpf.btf__type_by_id(btf, id);

		if (btf_is_struct(type) &&
		    str_equal(libbpf.btf__name_by_offset(btf, type->name_off), name))
			return (int)id;
	}
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): no type contains itself. */
static void assert_same_layout(const struct btf *kernel, int id, const struct btf *copy,
			       int copy_id)
{
	const struct btf_type *ours = libbpf.btf__type_by_id(copy, copy_id);
	const struct btf_type *theirs =
		libbpf.btf__type_by_id(kernel, libbpf.btf__resolve_type(kernel, id));

	assert_int_equal(ours->info, theirs->info);
	if (btf_is_ptr(theirs))
		return;
	assert_int_equal(ours->size, theirs->size);
	if (btf_is_array(theirs))
		assert_same_layout(kernel, (int)btf_array(theirs)->type, copy,
				   (int)btf_array(ours)->type);
	for (int i = 0; btf_is_composite(theirs) && i < btf_vlen(theirs); i++) {
		const struct btf_member *our = &btf_members(ours)[i],
					*their = &btf_members(theirs)[i];

		assert_int_equal(our->offset, their->offset);
		assert_string_equal(libbpf.btf__name_by_offset(copy, our->name_off),
				    libbpf.btf__name_by_offset(kernel, their->name_off));
		assert_same_layout(kernel, (int)their->type, copy, (int)our->type);
	}
}

static void the_excerpt_has_the_kernels_layouts_and_little_else(UNUSED void **state)
{
	/* The programs know the last two only under names with a suffix. */
	static const char *const read[] = { "task_struct", "cgroup", "mm_struct", "pt_regs" };
	char path[BTF_EXCERPT_PATH_SIZE];
	AUTO_CLOSE int fd = btf_excerpt_create(path);
	struct error why;

	assert_int_equal(libbpf_load(&why), 0);

	struct btf *kernel = libbpf.btf__parse_raw("/sys/kernel/btf/vmlinux");
	if (!kernel || fd < 0) {
		libbpf.btf__free(kernel);
		skip();
	}

	struct bpf_object *object = libbpf.bpf_object__open_mem(object_bytes, object_size, NULL);
	assert_int_equal(btf_excerpt_write(kernel, libbpf.bpf_object__btf(object), fd), 0);

	struct btf *copy = libbpf.btf__parse_raw(path);
	assert_non_null(copy);
	FOR_EACH(name, read, ARRAY_SIZE(read)) {
		assert_true(find_struct(copy, *name));
		assert_same_layout(kernel, find_struct(kernel, *name), copy,
				   find_struct(copy, *name));
	}
	assert_false(find_struct(copy, "sk_buff"));
	libbpf.btf__free(copy);
	libbpf.btf__free(kernel);
	libbpf.bpf_object__close(object);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_come_in_order_round_after_round),
		cmocka_unit_test(an_unfinished_record_holds_up_no_other),
		cmocka_unit_test(too_many_unfinished_records_are_reported),
		cmocka_unit_test(times_follow_a_clock_that_is_slewed),
		cmocka_unit_test(user_stacks_are_not_copied_where_that_may_hang),
		cmocka_unit_test(the_excerpt_has_the_kernels_layouts_and_little_else),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
	return 77; /* meson's status for a skipped test */
}
#endif
