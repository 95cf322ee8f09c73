/* The table of knobs. */

#include <assert.h>

#include "host/cgroup.h"
#include "host/realtime.h"
#include "remedy/access.h"
#include "trace/clock_source.h"

#define NO_OTHER_CPU "A program in it can then no longer pin itself to another CPU."
#define MORE_POWER "The CPU then uses more power and runs hotter."
#define HIDES_ERRORS                                                                            \
	"The setting applies to every CPU, and corrected errors, the usual warning of failing " \
	"memory, can then go unseen."
/* Every CPU has such a folder, but they all share these settings. */
#define MACHINE_CHECK_FOLDER "/sys/devices/system/machinecheck/machinecheck0"

static bool is_long_interval(const char *value)
{
	int64_t seconds;

	return parse_i64(value, KNOB_STAT_INTERVAL_S, INT64_MAX, &seconds);
}

/* 0 means no limit, and "n/a" forbids every idle state. */
static bool is_short_latency(const char *value)
{
	int64_t us;

	return str_equal(value, "n/a") || parse_i64(value, 1, KNOB_IDLE_LATENCY_US, &us);
}

/* With 2, KSM has stopped and has split its pages again. */
static bool is_unmerging(const char *value)
{
	return str_equal(value, "2");
}

/* clang-format off */
static const struct knob knobs[KNOBS] = {
	[KNOB_FAIR_SERVER] = {
		"fair-server", KNOB_BY_FILE, FAIR_SERVER_FOLDER "/cpu", "/runtime",
		.danger = "A real-time thread that never sleeps then starves every ordinary thread "
			  "there, kernel workers included, and anything that waits for one of "
			  "them hangs.",
		.use = KNOB_TUNED_BY_NAME, .targets = KNOB_EACH_CPU,
		.quiet_value = "0", .checks = "rt-throttling",
	},
	[KNOB_CPUSET_CONTROLLER] = {
		"cpuset-controller", KNOB_BY_HAND, .access = &cpuset_controller_access,
		.use = KNOB_TUNED_AS_STEP, .goes_with = "partition",
	},
	[KNOB_CPUSET] = {
		"cpuset", KNOB_BY_HAND, .access = &cpuset_access, .takes_list = true,
		.use = KNOB_TUNED_AS_STEP, .goes_with = "partition",
	},
	[KNOB_PROCESS_CGROUP] = {
		"process-cgroup", KNOB_BY_HAND, .access = &process_cgroup_access,
		.danger = "The process leaves its own cgroup, and that cgroup's limits and "
			  "accounting.",
		.use = KNOB_TUNED_AS_STEP, .targets = KNOB_EACH_TASK, .goes_with = "partition",
	},
	[KNOB_PARTITION] = {
		"partition", KNOB_BY_HAND, CGROUP_QUIET "/cpuset.cpus.partition",
		.access = &partition_access,
		.danger = "Only programs in " CGROUP_QUIET_SLICE " can then use these CPUs.",
		.use = KNOB_TUNED_BY_DEFAULT, .checks = "stray-threads isolcpus cpuset",
	},
	[KNOB_THREAD_AFFINITY] = {
		"thread-affinity", KNOB_BY_TASKSET, .taskset_flags = "-pc",
		.access = &thread_affinity_access, .takes_list = true,
		.use = KNOB_TUNED_BY_DEFAULT, .targets = KNOB_EACH_TASK,
		.checks = "stray-threads", .goes_with = "partition",
	},
	[KNOB_PROCESS_AFFINITY] = {
		"process-affinity", KNOB_BY_TASKSET, .taskset_flags = "-apc",
	},
	[KNOB_UNIT_CPUS] = {
		"unit-cpus", KNOB_BY_MANAGER, .danger = NO_OTHER_CPU,
		.command = "systemctl set-property %t AllowedCPUs=%v",
	},
	[KNOB_USER_UNIT_CPUS] = {
		"user-unit-cpus", KNOB_BY_MANAGER, .danger = NO_OTHER_CPU,
		.command = "systemctl --user --machine=%o@.host set-property %t AllowedCPUs=%v",
	},
	[KNOB_UNIT_AFFINITY] = {
		"unit-affinity", KNOB_BY_HAND,
	},
	[KNOB_DOCKER_CPUS] = {
		"docker-cpus", KNOB_BY_MANAGER, .danger = NO_OTHER_CPU,
		.command = "docker update --cpuset-cpus=%v %t",
	},
	[KNOB_PODMAN_CPUS] = {
		"podman-cpus", KNOB_BY_MANAGER, .danger = NO_OTHER_CPU,
		.command = "podman update --cpuset-cpus=%v %t",
	},
	[KNOB_VCPU_PIN] = {
		"vcpu-pin", KNOB_BY_MANAGER,
		.command = "virsh --connect=qemu:///system vcpupin --live %o %t %v",
	},
	[KNOB_EMULATOR_PIN] = {
		"emulator-pin", KNOB_BY_MANAGER,
		.command = "virsh --connect=qemu:///system emulatorpin --live %t %v",
	},
	[KNOB_IRQBALANCE_BAN] = {
		"irqbalance-ban", KNOB_BY_HAND,
		.access = &irqbalance_ban_access, .takes_list = true,
		.use = KNOB_TUNED_BY_DEFAULT, .checks = "irqbalance", .goes_with = "irq-affinity",
	},
	[KNOB_DEFAULT_IRQ_AFFINITY] = {
		"default-irq-affinity", KNOB_BY_FILE, "/proc/irq/default_smp_affinity",
		.takes_mask = true,
		.use = KNOB_TUNED_BY_DEFAULT, .checks = "default-irq-affinity", .goes_with = "irq-affinity",
	},
	[KNOB_IRQ_AFFINITY] = {
		"irq-affinity", KNOB_BY_FILE, "/proc/irq/", "/smp_affinity_list",
		.takes_list = true,
		.use = KNOB_TUNED_BY_DEFAULT, .targets = KNOB_EACH_IRQ, .checks = "irq-affinity",
	},
	[KNOB_WORKQUEUE_MASK] = {
		"workqueue-mask", KNOB_BY_FILE, KNOB_WORKQUEUE_FILE, .takes_mask = true,
		.requested_path = KNOB_WORKQUEUE_FILE "_requested",
		.use = KNOB_TUNED_BY_DEFAULT, .checks = "workqueue-mask",
	},
	[KNOB_RPS_MASK] = {
		"rps-mask", KNOB_BY_FILE, KNOB_NET_FOLDER, "/rps_cpus", .takes_mask = true,
		.use = KNOB_TUNED_BY_NAME, .targets = KNOB_EACH_QUEUE,
	},
	[KNOB_WATCHDOG_MASK] = {
		"watchdog-mask", KNOB_BY_SYSCTL, "/proc/sys/kernel/watchdog_cpumask",
		.danger = "A lockup there then goes unreported.",
		.takes_list = true, .use = KNOB_TUNED_BY_DEFAULT, .checks = "watchdog nmi-watchdog",
	},
	[KNOB_WATCHDOG] = {
		"watchdog", KNOB_BY_SYSCTL, "/proc/sys/kernel/watchdog",
		.danger = "The watchdog is then off on every CPU, so a lockup goes unreported.",
	},
	[KNOB_NMI_WATCHDOG] = {
		"nmi-watchdog", KNOB_BY_SYSCTL, "/proc/sys/kernel/nmi_watchdog",
		.danger = "The setting applies to every CPU, so a hard lockup then goes "
			  "unreported.",
		.use = KNOB_TUNED_BY_NAME, .quiet_value = "0", .checks = "nmi-watchdog",
	},
	[KNOB_STAT_INTERVAL] = {
		"stat-interval", KNOB_BY_SYSCTL, "/proc/sys/vm/stat_interval",
		.danger = "The machine's memory statistics can then lag by that many seconds.",
		.use = KNOB_TUNED_BY_DEFAULT, .quiet_value = TEXT_OF(KNOB_STAT_INTERVAL_S),
		.is_quiet_enough = is_long_interval, .checks = "stat-interval",
	},
	[KNOB_TIMER_MIGRATION] = {
		"timer-migration", KNOB_BY_SYSCTL, "/proc/sys/kernel/timer_migration",
		.use = KNOB_TUNED_BY_NAME, .quiet_value = "1",
	},
	[KNOB_NUMA_BALANCING] = {
		"numa-balancing", KNOB_BY_SYSCTL, "/proc/sys/kernel/numa_balancing",
		.danger = "The setting applies to every program, and can slow those that rely on "
			  "the kernel to move their memory.",
		.use = KNOB_TUNED_BY_NAME, .quiet_value = "0", .checks = "numa-balancing",
	},
	[KNOB_COMPACTION] = {
		"compaction", KNOB_BY_SYSCTL, "/proc/sys/vm/compaction_proactiveness",
		.danger = "Allocating a huge page can then take longer.",
		.use = KNOB_TUNED_BY_NAME, .quiet_value = "0",
	},
	[KNOB_KSM] = {
		"ksm", KNOB_BY_FILE, "/sys/kernel/mm/ksm/run",
		.danger = "Equal pages are then no longer merged, so virtual machines can need "
			  "more memory.",
		.use = KNOB_TUNED_BY_NAME, .quiet_value = "0", .is_quiet_enough = is_unmerging,
		.checks = "ksm",
	},
	[KNOB_HUGE_PAGES] = {
		"transparent-hugepages", KNOB_BY_FILE, KNOB_HUGE_PAGES_FILE, .lists_choices = true,
		.danger = "No program then gets new huge pages, neither at a page fault nor "
			  "through madvise, which can slow programs that use much memory.",
		.use = KNOB_TUNED_BY_NAME, .quiet_value = "never", .checks = "transparent-hugepages",
	},
	[KNOB_MACHINE_CHECK_POLL] = {
		"machine-check-poll", KNOB_BY_FILE, MACHINE_CHECK_FOLDER "/check_interval",
		.danger = HIDES_ERRORS,
		.use = KNOB_TUNED_BY_NAME, .quiet_value = "0", .checks = "machine-check-poll",
	},
	[KNOB_MACHINE_CHECK_IGNORE] = {
		"machine-check-ignore", KNOB_BY_FILE, MACHINE_CHECK_FOLDER "/ignore_ce",
		.danger = HIDES_ERRORS,
		.use = KNOB_TUNED_BY_NAME, .quiet_value = "1", .checks = "machine-check-poll",
	},
	[KNOB_CLOCK_SOURCE] = {
		"clock-source", KNOB_BY_FILE, CLOCK_SOURCE_FOLDER "/current_clocksource",
	},
	[KNOB_IDLE_LATENCY] = {
		"idle-latency", KNOB_BY_FILE, KNOB_CPU_FOLDER "/cpu",
		"/power/pm_qos_resume_latency_us", .danger = MORE_POWER,
		.use = KNOB_TUNED_BY_NAME, .targets = KNOB_EACH_CPU, .checks = "idle-states",
		.quiet_value = TEXT_OF(KNOB_IDLE_LATENCY_US), .is_quiet_enough = is_short_latency,
	},
	[KNOB_GOVERNOR] = {
		"governor", KNOB_BY_FILE, KNOB_CPU_FOLDER "/cpu", "/cpufreq/scaling_governor",
		.danger = MORE_POWER,
		.use = KNOB_TUNED_BY_NAME, .targets = KNOB_EACH_CPU,
		.quiet_value = "performance", .checks = "governor",
	},
	[KNOB_RT_THROTTLING] = {
		"rt-throttling", KNOB_BY_SYSCTL, "/proc/sys/kernel/sched_rt_runtime_us",
		.danger = "The setting applies to every CPU: a real-time thread that never sleeps "
			  "then starves everything else on its CPU, kernel workers included, "
			  "which can hang the machine.",
		.use = KNOB_TUNED_BY_NAME, .quiet_value = "-1", .checks = "rt-throttling",
	},
	[KNOB_CPU_ONLINE] = {
		"cpu-online", KNOB_BY_FILE, KNOB_CPU_FOLDER "/cpu", "/online",
		.danger = "Threads and IRQs that are pinned to a CPU lose their pinning when it "
			  "goes offline.",
		.use = KNOB_TUNED_BY_NAME, .targets = KNOB_EACH_SIBLING,
		.quiet_value = "0", .checks = "smt-sibling",
	},
	[KNOB_BOOT_OPTION] = {
		"boot-option", KNOB_BY_BOOT_LOADER, .needs_reboot = true,
	},
};
/* clang-format on */

const struct knob *knob_get(enum knob_id id)
{
	assert(id < KNOBS && knobs[id].name);
	return &knobs[id];
}

const struct knob *knob_find(const char *name)
{
	FOR_EACH(knob, knobs, KNOBS)
		if (str_equal(knob->name, name))
			return knob;
	return NULL;
}

enum knob_id knob_id_of(const struct knob *knob)
{
	return (enum knob_id)(knob - knobs);
}
