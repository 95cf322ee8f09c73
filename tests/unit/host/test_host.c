#include "unit.h"

#include "base/kfile.h"
#include "host/cgroup.h"
#include "host/cputime.h"
#include "host/host.h"
#include "host/interrupts.h"
#include "host/tasks.h"
#include "trace/clock.h"

TEST(interrupt_columns_follow_the_header)
{
	AUTO_TREE struct tree tree = tree_new();
	struct cpuset wanted = cpus("1,5,1030");
	struct interrupts table = { 0 };

	tree_put(&tree, "/proc/interrupts",
		 "      CPU0  CPU5  CPU1030\n"
		 " 24:     1     2        3  IR-PCI-MSI 327680-edge      xhci_hcd, snd hda\n"
		 "LOC:     4     5 4294967295   Local timer interrupts\n"
		 "ERR:     9");
	tree_put(&tree, "/proc/softirqs", " CPU0 CPU1 CPU5 CPU1030\n NET_RX: 6 7 8 9");
	assert_int_equal(interrupts_read(tree.root, &wanted, &table), 0);
	assert_int_equal(table.count, 3);
	assert_string_equal(table.rows[0].name, "xhci_hcd, snd hda");
	assert_memory_equal(table.rows[0].counts, ((uint32_t[]){ 0, 2, 3 }), 12);
	assert_string_equal(table.rows[1].name, "Local timer interrupts");
	assert_int_equal(table.rows[1].counts[2], UINT32_MAX);
	assert_string_equal(table.rows[2].name, "NET_RX");
	assert_memory_equal(table.rows[2].counts, ((uint32_t[]){ 7, 8, 9 }), 12);
	interrupts_free(&table);
}

TEST(a_value_may_end_in_blank_lines)
{
	AUTO_TREE struct tree tree = tree_new();
	struct cpuset set;

	tree_put(&tree, "/mask", "0000,000000ff\n");
	assert_int_equal(kfile_mask(tree.root, &set, "/mask"), 0);
	assert_cpus(&set, "0-7");
}

TEST(a_cpu_that_is_still_coming_online_has_no_generation)
{
	AUTO_TREE struct tree tree = tree_new();
	struct host host = { .root = tree.root };

	tree_put(&tree, "/sys/devices/system/cpu/cpu1/topology/core_id", "1\n");
	tree_put(&tree, "/sys/devices/system/cpu/online", "0\n");
	assert_int_equal(host_cpu_generation(&host, 1, 0), 0);
	tree_put(&tree, "/sys/devices/system/cpu/online", "0-1\n");
	assert_int_not_equal(host_cpu_generation(&host, 1, 0), 0);
}

TEST(a_name_may_look_like_the_rest_of_stat)
{
	AUTO_TREE struct tree tree = tree_new();
	struct task task;

	tree_put(&tree, "/proc/7/task/7/stat",
		 "7 (a) Z 1 (\n) R 2 0 0 0 -1 69238848 0 0 0 0 0 0 0 0 20 0 1 0 3 0 0 0 0 0 0 0 0 "
		 "0 0 "
		 "0 0 0 0 0 17 1029 0 0");
	tree_put(&tree, "/proc/7/task/7/status", "Cpus_allowed:\t3\nCpus_allowed_list:\t1029\nx");
	assert_true(task_read(&(struct task_view){ .root = tree.root }, 7, &task));
	assert_string_equal(task.name, "a) Z 1 (\n");
	assert_true(task.state == 'R' && task.cpu == 1029 && task.is_kernel && task.is_bound);
	assert_cpus(&task.affinity, "1029");
}

TEST(throttling_is_summed_up_the_tree_in_both_versions)
{
	AUTO_TREE struct tree tree = tree_new();
	uint64_t ns;

	tree_put(&tree, "/sys/fs/cgroup/cgroup.controllers", "cpu");
	tree_put(&tree, "/sys/fs/cgroup/a/cpu.stat", "nr_throttled 1\nthrottled_usec 5");
	tree_put(&tree, "/sys/fs/cgroup/a/b/cpu.stat", "throttled_usec 2");
	tree_put(&tree, "/sys/fs/cgroup/cpu/old/cpu.stat", "throttled_time 9");
	tree_put(&tree, "/proc/2/cgroup", "0::/a/b");
	tree_put(&tree, "/proc/1/cgroup", "3:cpuset:/x\n2:cpuacct,cpu:/old\n0::/a/b");
	assert_int_equal(cgroup_throttled_ns(tree.root, 2, &ns), 0);
	assert_int_equal(ns, 7000);
	assert_int_equal(cgroup_throttled_ns(tree.root, 1, &ns), 0);
	assert_int_equal(ns, 9);
}

TEST(a_counter_that_the_kernel_gave_up_is_not_trusted)
{
	AUTO_TREE struct tree tree = tree_new();
	struct host host = { .root = tree.root, .has_steady_tsc = true };

	tree_put(&tree, "/sys/devices/system/clocksource/clocksource0/current_clocksource", "hpet");
	tree_put(&tree, "/sys/devices/system/clocksource/clocksource0/available_clocksource",
		 "hpet tsc-early ");
	assert_false(trace_clock_counter_is_trusted(&host));
	tree_put(&tree, "/sys/devices/system/clocksource/clocksource0/available_clocksource",
		 "kvm-clock tsc ");
	assert_int_equal(trace_clock_counter_is_trusted(&host), str_equal(COUNTER_NAME, "tsc"));
}

TEST(steal_time_that_jumps_or_runs_backwards_is_not_believed)
{
	const struct cputime before = { .steal_ns = 5 * NS_PER_S };
	uint64_t ns;

	assert_true(cputime_steal_between(&before, &(struct cputime){ .steal_ns = 6 * NS_PER_S },
					  NS_PER_S, &ns));
	assert_int_equal(ns, NS_PER_S);
	assert_false(cputime_steal_between(&before, &(struct cputime){ .steal_ns = 7 * NS_PER_S },
					   NS_PER_S, &ns));
	assert_false(cputime_steal_between(&before, &(struct cputime){ 0 }, NS_PER_S, &ns));
	assert_int_equal(ns, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(steal_time_that_jumps_or_runs_backwards_is_not_believed),
		RUN(interrupt_columns_follow_the_header),
		RUN(a_value_may_end_in_blank_lines),
		RUN(a_cpu_that_is_still_coming_online_has_no_generation),
		RUN(a_name_may_look_like_the_rest_of_stat),
		RUN(throttling_is_summed_up_the_tree_in_both_versions),
		RUN(a_counter_that_the_kernel_gave_up_is_not_trusted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
