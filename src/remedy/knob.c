/* The table of knobs, and how their present values are read. */

#include "remedy/knob.h"

#include <assert.h>
#include <string.h>

#include "base/kfile.h"
#include "host/cmdline.h"
#include "host/realtime.h"
#include "trace/clock_source.h"

#define NO_OTHER_CPU "A program in it can then no longer pin itself to another CPU."
#define MORE_POWER "The CPU then uses more power and runs hotter."

/* clang-format off */
static const struct knob knobs[KNOBS] = {
	[KNOB_THREAD_AFFINITY] = {
		"thread-affinity", KNOB_BY_TASKSET, .taskset_flags = "-pc",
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
	[KNOB_IRQ_AFFINITY] = {
		"irq-affinity", KNOB_BY_FILE, "/proc/irq/", "/smp_affinity_list",
	},
	[KNOB_IRQBALANCE_BAN] = {
		"irqbalance-ban", KNOB_BY_HAND,
	},
	[KNOB_WORKQUEUE_MASK] = {
		"workqueue-mask", KNOB_BY_FILE, KNOB_WORKQUEUE_FILE, .takes_mask = true,
	},
	[KNOB_RPS_MASK] = {
		"rps-mask", KNOB_BY_FILE, KNOB_NET_FOLDER, "/rps_cpus", .takes_mask = true,
	},
	[KNOB_WATCHDOG_MASK] = {
		"watchdog-mask", KNOB_BY_SYSCTL, "/proc/sys/kernel/watchdog_cpumask",
		.danger = "A lockup there then goes unreported.",
	},
	[KNOB_WATCHDOG] = {
		"watchdog", KNOB_BY_SYSCTL, "/proc/sys/kernel/watchdog",
		.danger = "The watchdog is then off on every CPU, so a lockup goes unreported.",
	},
	[KNOB_NMI_WATCHDOG] = {
		"nmi-watchdog", KNOB_BY_SYSCTL, "/proc/sys/kernel/nmi_watchdog",
		.danger = "The setting applies to every CPU, so a hard lockup then goes "
			  "unreported.",
	},
	[KNOB_STAT_INTERVAL] = {
		"stat-interval", KNOB_BY_SYSCTL, "/proc/sys/vm/stat_interval",
		.danger = "The machine's memory statistics can then lag by that many seconds.",
	},
	[KNOB_TIMER_MIGRATION] = {
		"timer-migration", KNOB_BY_SYSCTL, "/proc/sys/kernel/timer_migration",
	},
	[KNOB_NUMA_BALANCING] = {
		"numa-balancing", KNOB_BY_SYSCTL, "/proc/sys/kernel/numa_balancing",
		.danger = "The setting applies to every program, and can slow those that rely on "
			  "the kernel to move their memory.",
	},
	[KNOB_COMPACTION] = {
		"compaction", KNOB_BY_SYSCTL, "/proc/sys/vm/compaction_proactiveness",
		.danger = "Allocating a huge page can then take longer.",
	},
	[KNOB_HUGE_PAGES] = {
		"transparent-hugepages", KNOB_BY_FILE, KNOB_HUGE_PAGES_FILE, .lists_choices = true,
		.danger = "No program then gets new huge pages, neither at a page fault nor "
			  "through madvise, which can slow programs that use much memory.",
	},
	[KNOB_CLOCK_SOURCE] = {
		"clock-source", KNOB_BY_FILE, CLOCK_SOURCE_FOLDER "/current_clocksource",
	},
	[KNOB_IDLE_LATENCY] = {
		"idle-latency", KNOB_BY_FILE, KNOB_CPU_FOLDER "/cpu",
		"/power/pm_qos_resume_latency_us", .danger = MORE_POWER,
	},
	[KNOB_GOVERNOR] = {
		"governor", KNOB_BY_FILE, KNOB_CPU_FOLDER "/cpu", "/cpufreq/scaling_governor",
		.danger = MORE_POWER,
	},
	[KNOB_CPU_ONLINE] = {
		"cpu-online", KNOB_BY_FILE, KNOB_CPU_FOLDER "/cpu", "/online",
		.danger = "Threads and IRQs that are pinned to a CPU lose their pinning when it "
			  "goes offline.",
	},
	[KNOB_RT_THROTTLING] = {
		"rt-throttling", KNOB_BY_SYSCTL, "/proc/sys/kernel/sched_rt_runtime_us",
		.danger = "The setting applies to every CPU: a real-time thread that never sleeps "
			  "then starves everything else on its CPU, kernel workers included, "
			  "which can hang the machine.",
	},
	[KNOB_FAIR_SERVER] = {
		"fair-server", KNOB_BY_FILE, FAIR_SERVER_FOLDER "/cpu", "/runtime",
		.danger = "A real-time thread that never sleeps then starves every ordinary thread "
			  "there, kernel workers included, and anything that waits for one of "
			  "them hangs.",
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

void knob_add_path(const struct knob *knob, const char *target, struct buf *out)
{
	assert(knob->path);
	buf_printf(out, "%s%s%s", knob->path, target, knob->path_end ? knob->path_end : "");
}

/*
 * If the command line repeats an option, this gives the last value. An option that is given without
 * a value has none to report, since "" stands for an option that is not given.
 */
static int read_boot_option(const struct host *host, const char *name, struct buf *out)
{
	const char *cursor = host->identity.cmdline;
	struct cmdline_word word;
	bool is_bare = false;

	if (!*cursor)
		return -ENOENT;
	buf_clear(out);
	while (cmdline_next(&cursor, &word))
		if (str_equal(word.name, name)) {
			buf_clear(out);
			buf_puts(out, word.has_value ? word.value : "");
			is_bare = !word.has_value || !word.value[0];
		}
	if (is_bare)
		return -ENODATA;
	return out->failed ? -ENOMEM : 0;
}

static int read_file(const struct knob *knob, const struct host *host, const char *target,
		     struct buf *out)
{
	AUTO_BUF struct buf path = { 0 }, text = { 0 };

	knob_add_path(knob, target, &path);
	if (path.failed)
		return -ENOMEM;

	int rc = kfile_read(host->root, &text, "%s", buf_str(&path));
	if (rc < 0)
		return rc;

	const char *value = buf_str(&text), *end = value + text.length;
	if (knob->lists_choices) {
		const char *bracket = strchr(value, '[');

		end = bracket ? strchr(bracket, ']') : NULL;
		if (!end)
			return -EINVAL;
		value = bracket + 1;
	}
	/* Older kernels end some files with a second newline. */
	while (end > value && strchr("\n ", end[-1]))
		end--;
	buf_clear(out);
	buf_add(out, value, end - value);
	return out->failed ? -ENOMEM : 0;
}

int knob_read(const struct knob *knob, const struct host *host, const char *target, struct buf *out)
{
	if (knob->method == KNOB_BY_BOOT_LOADER)
		return read_boot_option(host, target, out);
	return read_file(knob, host, target, out);
}
