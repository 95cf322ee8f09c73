/* Closing the contention sampler while a resctrl reading hangs in the kernel. */

#include <fcntl.h>
#include <unistd.h>

#include "unit.h"

#include "base/kfile.h"
#include "contention/sample.h"

static size_t count_entries(const char *pattern)
{
	AUTO_KFILE_LIST struct kfile_list entries = kfile_glob("", "%s", pattern);

	return entries.count;
}

static void put_machine(const struct tree *tree)
{
	static const char *const files[][2] = {
		{ "/sys/devices/system/cpu/online", "0" },
		{ "/sys/devices/system/cpu/cpu0/topology/thread_siblings", "1" },
		{ "/sys/devices/system/cpu/cpu0/topology/core_siblings", "1" },
		{ "/sys/devices/system/cpu/cpu0/topology/core_id", "0" },
		{ "/sys/devices/system/cpu/cpu0/topology/physical_package_id", "0" },
		{ "/sys/fs/resctrl/info/L3_MON/mon_features", "llc_occupancy" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		tree_put(tree, files[i][0], files[i][1]);
}

/*
 * The reader blocks in opening a FIFO, until that has a writer. In the sanitizer build, this also
 * shows that the reader uses no freed memory when it goes on, and that nothing leaks.
 */
TEST(a_stalled_reader_does_not_block_closing_and_leaves_nothing_once_it_ends)
{
	AUTO_TREE struct tree tree = tree_new();
	char *root = strdup(tree.root), fifo[128];
	struct contention_request request = { root, cpus("0") };
	struct noise_cpu cpu = { 0 };
	struct noise_result result = { .cpus = &cpu, .cpu_count = 1 };
	struct contention *contention;
	struct error err;
	size_t threads = count_entries("/proc/self/task/*");
	size_t descriptors = count_entries("/proc/self/fd/*");

	put_machine(&tree);
	STR_FORMAT(fifo, "%s/sys/fs/resctrl/cpus_list", tree.root);
	assert_int_equal(mkfifo(fifo, 0600), 0);
	assert_int_equal(contention_open(&contention, &request, &err), 0);
	contention_read(contention, &result);
	assert_contains(contention_missing(contention, CONTENTION_CACHE), "not finished a reading");
	assert_false(cpu.contention.llc_bytes.is_known);

	contention_close(contention);
	free(root);
	assert_true(count_entries("/proc/self/task/*") > threads);

	int writer = open(fifo, O_WRONLY | O_CLOEXEC);
	assert_true(writer >= 0);
	unlink(fifo);
	close(writer);
	for (int tries = 0; count_entries("/proc/self/task/*") > threads; tries++) {
		assert_true(tries < 2000);
		sleep_ns(10 * NS_PER_MS);
	}
	assert_int_equal(count_entries("/proc/self/fd/*"), descriptors);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(a_stalled_reader_does_not_block_closing_and_leaves_nothing_once_it_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
