/* The choice of measured and housekeeping CPUs, and the occupancy check's verdicts. */

#include "unit.h"

#include "run/cpu_select.h"
#include "run/occupancy.h"

#define CPU_DIR "/sys/devices/system/cpu"

static const struct plan_case {
	const char *online, *isolated, *partition, *affinity, *allowed, *asked;
	const char *cpus, *housekeeping, *error, *occupied, *rt_busy;
} cases[] = {
	/* CPUs 0 and 4 are one core. */
	{ "0-7", "", "", "0-7", "0-7", "", "1-3,5-7", "0,4" },
	{ "0,4", "", "", "0,4", "0,4", "", "0,4", "0" },
	{ "0-7", "", "", "0-7", "0-7", "0-7", "0-7", "0" },
	{ "0-7", "", "", "0-7", "0-7", "0", "0", "1-3,5-7" },
	{ "0-7", "6-7", "", "0-5", "0-7", "", "6-7", "0-5" },
	{ "0-7", "6-7", "", "0-5", "0-7", "0-5", "0-5", "0" },
	{ "0-7", "", "", "2", "0-7", "2", "2", "0-1,3-7" },
	{ "0-7", "", "6-7", "0-5", "0-5", "", "6-7", "0-5" },
	{ "0-7", "6-7", "", "2-3", "2-3", "", "3", "2" },
	{ "0-7", "2-7", "", "5-7", "5-7", "", "6-7", "5" },
	{ "0-7", "2-7", "", "5", "5", "", "5", "5" },
	{ "0-1,3-7", "", "", "0-1,3-7", "0-1,3-7", "3", "3", "0-1,4-7" },
	{ "1-2,1020-1100,8191", "1024-1100,8191", "", "1-2", "1-2,1020-1100,8191", "",
	  "1024-1100,8191", "1-2" },
	{ "0-7", "", "", "0-7", "0-7", "", "0,2-7", "1", .occupied = "0" },
	{ "0-7", "", "", "0-7", "0-7", "7", "7", "2-6", .occupied = "0-1" },
	{ "0-1", "", "", "0-1", "0-1", "", "1", "0", .occupied = "0" },
	{ "0-1", "", "", "0-1", "0-1", "1", "1", "1", .occupied = "0", .rt_busy = "0" },
	{ "0-1", "", "", "0-1", "0-1", "0-1", "0-1", "1", .occupied = "0" },
	{ "0-1,3-7", "", "", "0", "0-7", "2", .error = "CPU 2 is offline" },
	{ "0-7", "", "", "0", "0-7", "9000", .error = "CPU 9000 does not exist" },
	{ "0-7", "", "", "2-3", "2-3", "1-2", .error = "CPU 1: our cpuset allows only CPUs 2-3" },
};

TEST(cpus_are_chosen)
{
	FOR_EACH(one, cases, ARRAY_SIZE(cases)) {
		AUTO_TREE struct tree tree = tree_new();
		struct cpu_select_limits limits = { cpus(one->affinity), cpus(one->allowed),
						    cpus(one->occupied ?: ""),
						    cpus(one->rt_busy ?: "") };
		struct run_request request = { .cpus.measured = cpus(one->asked) };
		struct error err;
		struct host host;
		struct cpu_selection plan;

		tree_put(&tree, CPU_DIR "/present", "0-8191");
		tree_put(&tree, CPU_DIR "/online", one->online);
		tree_put(&tree, CPU_DIR "/isolated", one->isolated);
		tree_put(&tree, CPU_DIR "/nohz_full", "  (null)");
		tree_put(&tree, CPU_DIR "/cpu0/topology/thread_siblings_list", "0,4");
		tree_put(&tree, "/sys/fs/cgroup/cgroup.controllers", "cpuset");
		tree_put(&tree, "/sys/fs/cgroup/rt/cpuset.cpus.partition", "isolated");
		tree_put(&tree, "/sys/fs/cgroup/rt/cpuset.cpus.effective", one->partition);
		assert_int_equal(host_read(tree.root, &host, &err), 0);

		int rc = cpu_select(&request, &host, &limits, &plan, &err);
		assert_int_equal(rc < 0, one->error != NULL);
		if (one->error) {
			assert_contains(err.text, one->error);
			continue;
		}
		assert_cpus(&plan.cpus, one->cpus);
		assert_cpus(&plan.housekeeping, one->housekeeping);
	}
}

/* One thread on a machine with CPUs 0-7, of which 6 is isolated. */
static const struct occupancy_case {
	const char *affinity, *probed;
	struct occupancy_thread thread;
	const char *occupied, *occupied_for_realtime;
} occupancy_cases[] = {
	{ "2", "2-3", { .cpu = 2, .is_realtime = true }, "2", "2" },
	{ "2", "2-3", { .cpu = 2, .has_run = true, .wakeups = 20 }, "2", "2" },
	{ "2", "2-3", { .cpu = 2, .has_run = true, .percent = 10 }, "2", "2" },
	{ "2", "2-3", { .cpu = 2, .has_run = true, .wakeups = 19, .percent = 9 }, "", "2" },
	/* It can get out of the way, to CPU 4. */
	{ "2-4", "2-3", { .cpu = 2, .has_run = true, .is_realtime = true }, "", "" },
	{ "2-3", "2-3", { .cpu = 2, .has_run = true, .wakeups = 200 }, "2", "2" },
	{ "2-3", "2-3", { .cpu = 2, .has_run = true, .is_realtime = true }, "2-3", "2-3" },
	{ "0-7", "0-7", { .cpu = 2, .has_run = true, .wakeups = 200 }, "", "" },
	/* Nothing moves it off an isolated CPU. */
	{ "0-7", "6", { .cpu = 6, .has_run = true, .wakeups = 200 }, "6", "6" },
};

TEST(a_pinned_thread_occupies_its_cpu)
{
	const struct host host = { .online = cpus("0-7"), .isolated = cpus("6") };

	FOR_EACH(one, occupancy_cases, ARRAY_SIZE(occupancy_cases)) {
		AUTO_OCCUPANCY struct occupancy occupancy = { &host };
		struct occupancy_thread *thread =
			ARRAY_PUSH(occupancy.pinned_threads, occupancy.pinned_count);
		struct cpuset probed = cpus(one->probed);

		*thread = one->thread;
		thread->affinity = cpus(one->affinity);
		assert_int_equal(occupancy_judge(&occupancy, &probed, false), 0);
		assert_cpus(&occupancy.occupied, one->occupied);
		assert_int_equal(occupancy_judge(&occupancy, &probed, true), 0);
		assert_cpus(&occupancy.occupied, one->occupied_for_realtime);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { RUN(cpus_are_chosen),
					    RUN(a_pinned_thread_occupies_its_cpu) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
