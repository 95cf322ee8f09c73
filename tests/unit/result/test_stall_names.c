/* What a sleep's kernel stack adds to its reason. */
#include "result/stall_names.h"
#include "results.h"

/* `names` ends with NULL, and begins with the innermost function. */
static struct stall_link refined(struct stall_link link, const char *const *names)
{
	struct frames frames = { 0 };

	for (; *names; names++, frames.kernel_count++)
		assert_int_equal(frames_add(&frames, *names), 0);
	stall_names_refine(&link, &frames);
	frames_free(&frames);
	return link;
}

#define REFINED(link, ...) refined(link, (const char *const[]){ __VA_ARGS__, NULL })

static const struct stall_link in_mmap = { STALL_UNKNOWN, .name = "mmap" };

TEST(the_caller_shows_that_a_lock_is_mmap_lock)
{
	struct stall_link link = REFINED(in_mmap, "schedule", "rwbase_write_lock",
					 "down_write_killable", "vm_mmap_pgoff");

	assert_int_equal(link.reason, STALL_KERNEL_LOCK);
	assert_string_equal(link.name, STALL_NAME_MMAP_LOCK);
}

TEST(another_lock_within_the_same_call_is_not)
{
	struct stall_link link = REFINED(in_mmap, "schedule", "rwsem_down_write_slowpath",
					 "down_write", "vma_link", "do_mmap", "vm_mmap_pgoff");

	assert_int_equal(link.reason, STALL_KERNEL_LOCK);
	assert_string_equal(link.name, "mmap");
}

TEST(a_thread_that_sleeps_while_others_wait_for_mmap_lock_is_no_waiter)
{
	struct stall_link flagged = { STALL_KERNEL_LOCK, .name = STALL_NAME_MMAP_LOCK };

	assert_int_equal(REFINED(flagged, "schedule", "jbd2_log_wait_commit").reason, STALL_IO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(the_caller_shows_that_a_lock_is_mmap_lock),
		RUN(another_lock_within_the_same_call_is_not),
		RUN(a_thread_that_sleeps_while_others_wait_for_mmap_lock_is_no_waiter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
