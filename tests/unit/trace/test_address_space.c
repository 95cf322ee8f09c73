/* Which mapping an address had at a moment, through forks, execs, reused pids and lost records. */
#include "trace/stacks/address_space.h"
#include "unit.h"

#define CODE 0x400000
#define LIBRARY 0x700000

static struct address_spaces spaces;

static int start(UNUSED void **state)
{
	spaces = (struct address_spaces){ .known_from_ns = 1 };
	return 0;
}

static int stop(UNUSED void **state)
{
	address_spaces_free(&spaces);
	return 0;
}

/* A file is known by its inode, and 0 is anonymous code. */
static struct mapping mapping_of(uint64_t start, uint64_t inode, uint64_t time_ns)
{
	struct mapping mapping = { start, start + 0x1000, time_ns, .inode = inode };

	assert_true(mapping_set_name(&mapping, "/usr/lib/file"));
	return mapping;
}

static void apply(struct side_band_record record)
{
	address_spaces_apply(&spaces, &record);
	free(record.mapping.path);
}

static void map(uint64_t time_ns, pid_t pid, uint64_t start, uint64_t inode)
{
	apply((struct side_band_record){ SIDE_BAND_MAP, time_ns, .pid = pid,
					 .mapping = mapping_of(start, inode, time_ns) });
}

static void fork_at(uint64_t time_ns, pid_t parent, pid_t pid)
{
	apply((struct side_band_record){ SIDE_BAND_FORK, time_ns, .pid = pid, .parent = parent });
}

static void exec_at(uint64_t time_ns, pid_t pid, uint64_t inode)
{
	apply((struct side_band_record){ SIDE_BAND_EXEC, time_ns, .pid = pid });
	map(time_ns + 1, pid, CODE, inode);
}

static void list(uint64_t time_ns, pid_t pid, uint64_t start, uint64_t inode)
{
	struct mapping *listing = malloc(sizeof(*listing));

	*listing = mapping_of(start, inode, 0);
	address_spaces_set_listing(&spaces, address_spaces_at(&spaces, pid, time_ns), listing, 1,
				   time_ns);
}

/* -1 if it is not known. */
static int64_t inode_at(uint64_t time_ns, pid_t pid, uint64_t address)
{
	const struct mapping *mapping = address_spaces_find(
		&spaces, address_spaces_at(&spaces, pid, time_ns), time_ns, address);

	return mapping ? (int64_t)mapping->inode : -1;
}

TEST(a_reused_pid_is_another_process)
{
	exec_at(10, 5, 50);
	exec_at(20, 6, 60);
	fork_at(30, 6, 5);
	assert_int_equal(inode_at(5, 5, CODE), -1);
	assert_int_equal(inode_at(29, 5, CODE), 50);
	assert_int_equal(inode_at(31, 5, CODE), 60);
}

TEST(a_child_has_what_its_parent_had_at_the_fork)
{
	exec_at(10, 5, 50);
	fork_at(20, 5, 6);
	map(30, 5, LIBRARY, 70);
	exec_at(40, 5, 51);
	fork_at(50, 6, 7);
	assert_int_equal(inode_at(60, 7, CODE), 50);
	assert_int_equal(inode_at(60, 7, LIBRARY), -1);
	assert_null(address_spaces_unlisted(&spaces, address_spaces_at(&spaces, 7, 60)));
}

TEST(a_listing_does_not_tell_what_was_mapped_before_it)
{
	fork_at(10, 5, 6);
	map(20, 5, LIBRARY, 71);
	assert_int_equal(address_spaces_unlisted(&spaces, address_spaces_at(&spaces, 6, 15))->pid,
			 5);
	list(30, 5, LIBRARY, 71);
	map(40, 5, LIBRARY, 0);
	assert_int_equal(inode_at(15, 5, LIBRARY), -1);
	assert_int_equal(inode_at(45, 6, LIBRARY), -1);
	assert_int_equal(inode_at(35, 5, LIBRARY), 71);
	assert_int_equal(inode_at(45, 5, LIBRARY), 0);
}

TEST(nothing_outlasts_lost_records)
{
	exec_at(10, 5, 50);
	apply((struct side_band_record){ SIDE_BAND_LOSS, .time_ns = 20, .until_ns = 30 });
	assert_int_equal(inode_at(15, 5, CODE), 50);
	assert_null(address_spaces_at(&spaces, 5, 25));
	assert_null(address_spaces_at(&spaces, 6, 25));
	assert_int_equal(inode_at(35, 5, CODE), -1);
	assert_non_null(address_spaces_unlisted(&spaces, address_spaces_at(&spaces, 5, 35)));
}

TEST(a_fork_storm_takes_bounded_memory_and_spares_listed_processes)
{
	uint64_t time_ns = 10;

	list(5, 2, CODE, 20);
	for (pid_t pid = 100; pid < 50000; pid++, time_ns += 10) {
		fork_at(time_ns, 3, pid % 32768 + 10);
		exec_at(time_ns + 2, pid % 32768 + 10, pid);
	}
	assert_in_range(HASH_COUNT(spaces.newest), 1000, 10000);
	assert_int_equal(inode_at(time_ns, 2, CODE), 20);
	assert_int_equal(inode_at(time_ns, 49999 % 32768 + 10, CODE), 49999);
	/* A listing of a forgotten pid would be of whichever process has it now. */
	assert_null(address_spaces_at(&spaces, 20000, 15));
}

TEST(a_jit_that_protects_its_pages_again_adds_no_records)
{
	exec_at(10, 5, 50);
	for (uint64_t time_ns = 20; time_ns < 10000; time_ns++)
		map(time_ns, 5, LIBRARY, 0);
	assert_int_equal(inode_at(10000, 5, CODE), 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(a_reused_pid_is_another_process),
		RUN_FRESH(a_child_has_what_its_parent_had_at_the_fork),
		RUN_FRESH(a_listing_does_not_tell_what_was_mapped_before_it),
		RUN_FRESH(nothing_outlasts_lost_records),
		RUN_FRESH(a_fork_storm_takes_bounded_memory_and_spares_listed_processes),
		RUN_FRESH(a_jit_that_protects_its_pages_again_adds_no_records),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
