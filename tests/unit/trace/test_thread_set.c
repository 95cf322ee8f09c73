/* The set of threads, against a plain array. */

#include "unit.h"

#include "trace/thread_set.h"

#define THREADS 12

/* All of these fall in one bucket, so it overflows. */
static __u32 host_tid_of(int thread)
{
	return 7 + thread * THREAD_SET_BUCKETS;
}

TEST(members_are_always_found)
{
	static struct thread_set set;
	bool is_member[THREADS] = { 0 };
	uint64_t seed = 1;
	unsigned count = 0;

	for (int step = 0; step < 10000; step++) {
		int chosen = (int)random_between(&seed, 0, THREADS - 1);

		if (is_member[chosen])
			thread_set_remove(&set, host_tid_of(chosen));
		else
			thread_set_add(&set, host_tid_of(chosen));
		is_member[chosen] = !is_member[chosen];
		count += is_member[chosen] ? 1 : -1;
		assert_int_equal(set.count, count);
		for (int thread = 0; thread < THREADS; thread++)
			if (is_member[thread])
				assert_true(thread_set_has(&set, host_tid_of(thread)));
		assert_false(thread_set_has(&set, 8));
	}
	for (int thread = 0; thread < THREADS; thread++)
		if (is_member[thread])
			thread_set_remove(&set, host_tid_of(thread));
	for (int thread = 0; thread < THREADS; thread++)
		assert_false(thread_set_has(&set, host_tid_of(thread)));
}

TEST(others_are_not_found_while_there_is_room)
{
	static struct thread_set set;

	for (int thread = 0; thread < THREAD_SET_WAYS; thread++)
		thread_set_add(&set, host_tid_of(thread));
	assert_false(thread_set_has(&set, host_tid_of(THREAD_SET_WAYS)));
	assert_false(thread_set_has(&set, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(members_are_always_found),
		RUN(others_are_not_found_while_there_is_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
