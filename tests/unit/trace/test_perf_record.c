/* Perf records in several layouts, written in the order that perf_event_open(2) gives. */

#include "unit.h"

#include "trace/perf_record.h"

#define PLAIN (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW)
#define RAW "twelve bytes"
#define ID 77
#define CGROUP_ID 4242
#define REGISTER_MASK 0x105
#define STACK_ROOM "sixteen bytes..."
#define STACK_FILLED 7
#define TIME_NS 123456789012

static const uint64_t frames[] = { PERF_CONTEXT_KERNEL, 0xffffffff81000010, 0xffffffff81000020 };
static const uint64_t registers[] = { 21, 22, 23 };
static const uint64_t optional_fields[] = {
	PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP,	       PERF_SAMPLE_TID,	      PERF_SAMPLE_TIME,
	PERF_SAMPLE_ADDR,	PERF_SAMPLE_ID,	       PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_CPU,
	PERF_SAMPLE_PERIOD,	PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_RAW,	      PERF_SAMPLE_REGS_USER,
	PERF_SAMPLE_STACK_USER, PERF_SAMPLE_CGROUP,
};

union record {
	struct perf_event_header header;
	uint64_t words[40];
};

static void put(union record *record, bool is_wanted, const void *bytes, size_t size)
{
	if (!is_wanted)
		return;
	memcpy((char *)record + record->header.size, bytes, size);
	record->header.size += size;
}

static void put_word(union record *record, bool is_wanted, uint64_t word)
{
	put(record, is_wanted, &word, sizeof(word));
}

static void put_thread_and_time(union record *record, uint64_t type)
{
	put(record, type & PERF_SAMPLE_TID, (uint32_t[]){ 10, 11 }, 8);
	put_word(record, type & PERF_SAMPLE_TIME, TIME_NS);
}

static union record sample_of(uint64_t type)
{
	union record record = { { PERF_RECORD_SAMPLE, .size = sizeof(record.header) } };

	put_word(&record, type & PERF_SAMPLE_IDENTIFIER, ID);
	put_word(&record, type & PERF_SAMPLE_IP, 1001);
	put_thread_and_time(&record, type);
	put_word(&record, type & PERF_SAMPLE_ADDR, 1002);
	put_word(&record, type & PERF_SAMPLE_ID, ID);
	put_word(&record, type & PERF_SAMPLE_STREAM_ID, 1003);
	put_word(&record, type & PERF_SAMPLE_CPU, 1004);
	put_word(&record, type & PERF_SAMPLE_PERIOD, 1005);
	put_word(&record, type & PERF_SAMPLE_CALLCHAIN, ARRAY_SIZE(frames));
	put(&record, type & PERF_SAMPLE_CALLCHAIN, frames, sizeof(frames));
	put(&record, type & PERF_SAMPLE_RAW, &(uint32_t){ strlen(RAW) }, 4);
	put(&record, type & PERF_SAMPLE_RAW, RAW, strlen(RAW));
	put_word(&record, type & PERF_SAMPLE_REGS_USER, PERF_SAMPLE_REGS_ABI_64);
	put(&record, type & PERF_SAMPLE_REGS_USER, registers, sizeof(registers));
	put_word(&record, type & PERF_SAMPLE_STACK_USER, strlen(STACK_ROOM));
	put(&record, type & PERF_SAMPLE_STACK_USER, STACK_ROOM, strlen(STACK_ROOM));
	put_word(&record, type & PERF_SAMPLE_STACK_USER, STACK_FILLED);
	put_word(&record, type & PERF_SAMPLE_CGROUP, CGROUP_ID);
	return record;
}

static void check_sample(uint64_t type)
{
	union record record = sample_of(type);
	struct perf_record parsed;

	assert_true(perf_record_parse_sample(&record.header, type, REGISTER_MASK, &parsed));
	assert_int_equal(parsed.id, type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER) ? ID : 0);
	assert_int_equal(parsed.pid, type & PERF_SAMPLE_TID ? 10 : 0);
	assert_int_equal(parsed.tid, type & PERF_SAMPLE_TID ? 11 : 0);
	assert_int_equal(parsed.time_ns, type & PERF_SAMPLE_TIME ? TIME_NS : 0);
	assert_int_equal(parsed.callchain_length,
			 type & PERF_SAMPLE_CALLCHAIN ? ARRAY_SIZE(frames) : 0);
	assert_int_equal(parsed.raw.size, type & PERF_SAMPLE_RAW ? strlen(RAW) : 0);
	assert_int_equal(parsed.user_stack.size, type & PERF_SAMPLE_STACK_USER ? STACK_FILLED : 0);
	assert_int_equal(parsed.cgroup_id, type & PERF_SAMPLE_CGROUP ? CGROUP_ID : 0);
	if (type & PERF_SAMPLE_REGS_USER)
		assert_memory_equal(parsed.user_registers, registers, sizeof(registers));
	if (parsed.user_stack.size)
		assert_memory_equal(parsed.user_stack.bytes, STACK_ROOM, STACK_FILLED);
	if (parsed.callchain_length)
		assert_memory_equal(parsed.callchain, frames, sizeof(frames));
	if (parsed.raw.size)
		assert_memory_equal(parsed.raw.bytes, RAW, strlen(RAW));
}

TEST(every_combination_of_fields_is_parsed)
{
	for (unsigned choice = 0; choice < 1U << ARRAY_SIZE(optional_fields); choice++) {
		uint64_t type = 0;

		for (size_t i = 0; i < ARRAY_SIZE(optional_fields); i++)
			if (choice & 1U << i)
				type |= optional_fields[i];
		check_sample(type);
	}
}

TEST(a_sample_that_is_cut_short_is_refused)
{
	uint64_t type = PLAIN | PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_CALLCHAIN |
			PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	union record record = sample_of(type);
	struct perf_record parsed;

	while (record.header.size-- > 0)
		assert_false(
			perf_record_parse_sample(&record.header, type, REGISTER_MASK, &parsed));
}

TEST(a_callchain_whose_size_would_overflow_is_refused)
{
	union record record = sample_of(PERF_SAMPLE_CALLCHAIN);
	struct perf_record parsed;

	record.words[1] = (1ULL << 61) + 1;
	assert_false(perf_record_parse_sample(&record.header, PERF_SAMPLE_CALLCHAIN, REGISTER_MASK,
					      &parsed));
}

TEST(a_kernel_thread_has_neither_registers_nor_a_user_stack)
{
	uint64_t type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CGROUP;
	union record record = { { PERF_RECORD_SAMPLE, .size = sizeof(record.header) } };
	struct perf_record parsed;

	put_word(&record, true, PERF_SAMPLE_REGS_ABI_NONE);
	put_word(&record, true, 0);
	put_word(&record, true, CGROUP_ID);
	assert_true(perf_record_parse_sample(&record.header, type, REGISTER_MASK, &parsed));
	assert_null(parsed.user_registers);
	assert_int_equal(parsed.user_stack.size, 0);
	assert_int_equal(parsed.cgroup_id, CGROUP_ID);
}

TEST(a_cgroups_path_must_end_within_its_record)
{
	union record record = { { PERF_RECORD_CGROUP, .size = sizeof(record.header) } };
	struct perf_record parsed;

	put_word(&record, true, CGROUP_ID);
	put(&record, true, "/a.slice", 8);
	assert_false(perf_record_parse_cgroup(&record.header, &parsed));
	put_word(&record, true, 0);
	assert_true(perf_record_parse_cgroup(&record.header, &parsed));
	assert_int_equal(parsed.cgroup_id, CGROUP_ID);
	assert_string_equal(parsed.cgroup_path, "/a.slice");
}

TEST(a_loss_has_its_count_and_time_in_any_layout)
{
	static const uint64_t types[] = { PLAIN, PERF_SAMPLE_TIME,
					  PLAIN | PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_CALLCHAIN };

	FOR_EACH(type, types, ARRAY_SIZE(types)) {
		union record record = { { PERF_RECORD_LOST, .size = sizeof(record.header) } };
		struct perf_record parsed;

		put_word(&record, true, ID);
		put_word(&record, true, 500);
		assert_false(perf_record_parse_lost(&record.header, *type, &parsed));
		put_thread_and_time(&record, *type);
		put_word(&record, *type & PERF_SAMPLE_IDENTIFIER, ID);
		assert_true(perf_record_parse_lost(&record.header, *type, &parsed));
		assert_int_equal(parsed.lost, 500);
		assert_int_equal(parsed.time_ns, TIME_NS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(every_combination_of_fields_is_parsed),
		RUN(a_sample_that_is_cut_short_is_refused),
		RUN(a_callchain_whose_size_would_overflow_is_refused),
		RUN(a_kernel_thread_has_neither_registers_nor_a_user_stack),
		RUN(a_cgroups_path_must_end_within_its_record),
		RUN(a_loss_has_its_count_and_time_in_any_layout),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
