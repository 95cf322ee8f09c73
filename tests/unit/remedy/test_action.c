/* The table of knobs, reading their values, and showing actions as commands. */

#include "unit.h"

#include "remedy/action.h"

#define AUTO_FINDING __attribute__((cleanup(finding_free)))
#define CPU_FOLDER "/sys/devices/system/cpu"
#define MACHINE_CHECK "/sys/devices/system/machinecheck/machinecheck0"

static void add(struct result_finding *finding, enum knob_id knob, const char *target,
		const char *value)
{
	assert_int_equal(action_add(finding, knob_get(knob), target, NULL, value), 0);
}

/* `expected` has a "|" after each word. */
static void assert_command(struct result_finding *finding, struct action_style style,
			   const char *expected)
{
	AUTO_BUF struct buf words = { 0 };

	assert_int_equal(action_render(finding, &style), 0);
	FOR_EACH(word, finding->command, finding->command_count)
		buf_printf(&words, "%s|", word->text);
	assert_string_equal(buf_str(&words), expected);
}

TEST(every_knob_has_its_name_and_its_command)
{
	static const struct {
		const char *name, *target, *value, *command;
	} cases[] = {
		{ "fair-server", "2", "0",
		  "sh|-c|echo 0 > /sys/kernel/debug/sched/fair_server/cpu2/runtime|" },
		{ "cpuset-controller", "", "on", "" },
		{ "cpuset", "", "2-3", "" },
		{ "process-cgroup", "77", "/sys/fs/cgroup/rt", "" },
		{ "partition", "", "isolated", "" },
		{ "thread-affinity", "77", "0-1", "taskset|-pc|0-1|77|" },
		{ "process-affinity", "77", "0,3", "taskset|-apc|0,3|77|" },
		{ "unit-cpus", "a\\x2db.service", "0-1",
		  "systemctl|set-property|a\\x2db.service|AllowedCPUs=0-1|" },
		{ "user-unit-cpus", "a b/%v.service", "0",
		  "systemctl|--user|--machine=a b@.host|set-property|%v.service|AllowedCPUs=0|" },
		{ "unit-affinity", "cron.service", "0", "" },
		{ "docker-cpus", "0123abcd", "0,2", "docker|update|--cpuset-cpus=0,2|0123abcd|" },
		{ "podman-cpus", "0123abcd", "0,2", "podman|update|--cpuset-cpus=0,2|0123abcd|" },
		{ "vcpu-pin", "7/2", "0-1",
		  "virsh|--connect=qemu:///system|vcpupin|--live|7|2|0-1|" },
		{ "emulator-pin", "7", "0",
		  "virsh|--connect=qemu:///system|emulatorpin|--live|7|0|" },
		{ "irqbalance-ban", "", "2-3", "" },
		{ "default-irq-affinity", "", "3",
		  "sh|-c|echo 3 > /proc/irq/default_smp_affinity|" },
		{ "irq-affinity", "40", "0-1", "sh|-c|echo 0-1 > /proc/irq/40/smp_affinity_list|" },
		{ "workqueue-mask", "", "3",
		  "sh|-c|echo 3 > /sys/devices/virtual/workqueue/cpumask|" },
		{ "rps-mask", "e';x/queues/rx-0", "2",
		  "sh|-c|echo 2 > '/sys/class/net/e'\\'';x/queues/rx-0/rps_cpus'|" },
		{ "watchdog-mask", "", "0-1", "sysctl|-w|kernel.watchdog_cpumask=0-1|" },
		{ "watchdog", "", "0", "sysctl|-w|kernel.watchdog=0|" },
		{ "nmi-watchdog", "", "0", "sysctl|-w|kernel.nmi_watchdog=0|" },
		{ "stat-interval", "", "120", "sysctl|-w|vm.stat_interval=120|" },
		{ "timer-migration", "", "1", "sysctl|-w|kernel.timer_migration=1|" },
		{ "numa-balancing", "", "0", "sysctl|-w|kernel.numa_balancing=0|" },
		{ "compaction", "", "0", "sysctl|-w|vm.compaction_proactiveness=0|" },
		{ "ksm", "", "0", "sh|-c|echo 0 > /sys/kernel/mm/ksm/run|" },
		{ "transparent-hugepages", "", "never",
		  "sh|-c|echo never > /sys/kernel/mm/transparent_hugepage/enabled|" },
		{ "machine-check-poll", "", "0",
		  "sh|-c|echo 0 > " MACHINE_CHECK "/check_interval|" },
		{ "machine-check-ignore", "", "1", "sh|-c|echo 1 > " MACHINE_CHECK "/ignore_ce|" },
		{ "clock-source", "", "tsc",
		  "sh|-c|echo tsc > /sys/devices/system/clocksource/clocksource0/"
		  "current_clocksource|" },
		{ "idle-latency", "2", "10",
		  "sh|-c|echo 10 > " CPU_FOLDER "/cpu2/power/pm_qos_resume_latency_us|" },
		{ "governor", "2", "performance",
		  "sh|-c|echo performance > " CPU_FOLDER "/cpu2/cpufreq/scaling_governor|" },
		{ "rt-throttling", "", "-1", "sysctl|-w|kernel.sched_rt_runtime_us=-1|" },
		{ "cpu-online", "3", "0", "sh|-c|echo 0 > " CPU_FOLDER "/cpu3/online|" },
		{ "boot-option", "nohz_full", "2", "" },
	};

	assert_int_equal(ARRAY_SIZE(cases), KNOBS);
	for (enum knob_id id = 0; id < KNOBS; id++) {
		AUTO_FINDING struct result_finding finding = { 0 };

		assert_ptr_equal(knob_find(cases[id].name), knob_get(id));
		add(&finding, id, cases[id].target, cases[id].value);
		assert_int_equal(finding.actions->needs_reboot, id == KNOB_BOOT_OPTION);
		assert_command(&finding, (struct action_style){ 0 }, cases[id].command);
	}
	assert_null(knob_find("of-a-later-release"));
}

TEST(many_targets_make_a_loop_with_seq_for_long_runs)
{
	AUTO_FINDING struct result_finding finding = { 0 };
	struct cpuset irqs = cpus("0,2-9,20-28,30");

	CPUSET_FOR_EACH(irq, &irqs) {
		char target[16];

		STR_FORMAT(target, "%d", irq);
		add(&finding, KNOB_IRQ_AFFINITY, target, "0");
	}
	assert_command(&finding, (struct action_style){ 0 },
		       "sh|-c|for n in 0 2 3 4 5 6 7 8 9 $(seq 20 28) 30; do "
		       "echo 0 > /proc/irq/$n/smp_affinity_list; done|");
}

TEST(the_style_can_ask_for_a_loop_over_one_target)
{
	AUTO_FINDING struct result_finding finding = { 0 };

	add(&finding, KNOB_IRQ_AFFINITY, "30", "0");
	assert_command(&finding, (struct action_style){ .always_loops = true },
		       "sh|-c|for n in 30; do echo 0 > /proc/irq/$n/smp_affinity_list; done|");
}

TEST(an_action_that_is_done_by_hand_is_left_out_of_the_command)
{
	AUTO_FINDING struct result_finding finding = { 0 };

	add(&finding, KNOB_IRQBALANCE_BAN, "", "2");
	add(&finding, KNOB_IRQ_AFFINITY, "40", "0");
	assert_command(&finding, (struct action_style){ 0 },
		       "sh|-c|echo 0 > /proc/irq/40/smp_affinity_list|");
}

static void assert_boot_command(enum boot_tool tool, const char *expected)
{
	AUTO_FINDING struct result_finding finding = { 0 };

	add(&finding, KNOB_BOOT_OPTION, "isolcpus", "domain,2");
	add(&finding, KNOB_BOOT_OPTION, "nohz_full", "2");
	assert_command(&finding, (struct action_style){ .boot_tool = tool }, expected);
}

TEST(boot_options_are_set_together_by_the_boot_loaders_tool)
{
	assert_boot_command(BOOT_TOOL_GRUBBY,
			    "grubby|--update-kernel=DEFAULT|--args=isolcpus=domain,2 nohz_full=2|");
	assert_boot_command(
		BOOT_TOOL_UPDATE_GRUB,
		"sh|-c|"
		"echo GRUB_CMDLINE_LINUX=\\\"\\$GRUB_CMDLINE_LINUX isolcpus=domain,2\\\""
		" > /etc/default/grub.d/quietcore-isolcpus.cfg && "
		"echo GRUB_CMDLINE_LINUX=\\\"\\$GRUB_CMDLINE_LINUX nohz_full=2\\\""
		" > /etc/default/grub.d/quietcore-nohz_full.cfg && update-grub|");
}

/* `expected` is NULL if the knob cannot be read. */
static void assert_value(const struct host *host, enum knob_id knob, const char *target,
			 const char *expected)
{
	AUTO_BUF struct buf value = { 0 };
	int rc = knob_read(knob_get(knob), host, target, &value);

	assert_int_equal(rc == 0, expected != NULL);
	if (expected)
		assert_string_equal(buf_str(&value), expected);
}

TEST(a_file_is_read_in_the_form_in_which_it_is_written)
{
	AUTO_TREE struct tree tree = tree_new();
	struct host host = { .root = tree.root };

	tree_put(&tree, "/proc/irq/40/smp_affinity_list", "0-3\n");
	assert_value(&host, KNOB_IRQ_AFFINITY, "40", "0-3");
	assert_value(&host, KNOB_IRQ_AFFINITY, "41", NULL);
	tree_put(&tree, KNOB_HUGE_PAGES_FILE, "always [madvise] never");
	assert_value(&host, KNOB_HUGE_PAGES, "", "madvise");
	tree_put(&tree, KNOB_HUGE_PAGES_FILE, "always [madvise");
	assert_value(&host, KNOB_HUGE_PAGES, "", NULL);
}

TEST(a_boot_option_is_read_from_the_running_command_line)
{
	struct host host = { .root = "" };

	assert_value(&host, KNOB_BOOT_OPTION, "isolcpus", NULL);
	STR_COPY(host.identity.cmdline, "nohz_full=1 nohz-full=\"2-3\" -- isolcpus=1");
	assert_value(&host, KNOB_BOOT_OPTION, "nohz_full", "2-3");
	assert_value(&host, KNOB_BOOT_OPTION, "isolcpus", "");
	STR_COPY(host.identity.cmdline, "quiet rcu_nocbs");
	assert_value(&host, KNOB_BOOT_OPTION, "rcu_nocbs", NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(every_knob_has_its_name_and_its_command),
		RUN(many_targets_make_a_loop_with_seq_for_long_runs),
		RUN(the_style_can_ask_for_a_loop_over_one_target),
		RUN(an_action_that_is_done_by_hand_is_left_out_of_the_command),
		RUN(boot_options_are_set_together_by_the_boot_loaders_tool),
		RUN(a_file_is_read_in_the_form_in_which_it_is_written),
		RUN(a_boot_option_is_read_from_the_running_command_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
