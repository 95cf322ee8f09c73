/* The audit's rules for boot options, sysctls and power management. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/audit/rules.h"
#include "host/realtime.h"
#include "trace/clock_source.h"

void audit_isolcpus(struct advice *advice)
{
	if (!audit_blame_outside(advice, &advice->host->isolated))
		return;
	advice_evidence(advice,
			"The scheduler may move any thread to %s: neither isolcpus nor an isolated "
			"cpuset partition has that.",
			advice->where.text);
	if (cpuset_is_empty(&advice->elsewhere))
		remedy_no_other_cpu(advice, "the rest of the machine");
	else
		advice_boot(advice, ISOLATION_DOMAIN);
}

void audit_nohz_full(struct advice *advice)
{
	if (!audit_blame_outside(advice, &advice->host->nohz_full))
		return;
	advice_evidence(advice, "The scheduler's tick interrupts %s: nohz_full does not have that.",
			advice->where.text);
	remedy_tick(advice);
}

void audit_rcu_nocbs(struct advice *advice)
{
	struct cpuset offloaded = advice_rcu_offloaded(advice);

	if (!audit_blame_outside(advice, &offloaded))
		return;
	advice_evidence(advice,
			"RCU callbacks run on %s: neither rcu_nocbs nor nohz_full holds for that.",
			advice->where.text);
	remedy_rcu(advice);
}

void audit_sibling(struct advice *advice)
{
	struct cpuset set_aside = cpuset_union(&advice->candidate->cpus, &advice->host->isolated);
	struct cpuset open = cpuset_minus(&advice->host->online, &set_aside), sharing = { 0 };

	CPUSET_FOR_EACH(cpu, &advice->candidate->cpus) {
		struct cpuset core = host_core_of(advice->host, cpu);

		if (cpuset_overlaps(&core, &open))
			cpuset_add(&sharing, cpu);
	}
	if (!audit_blame(advice, &sharing))
		return;
	advice_evidence(advice,
			"Other work may run on the SMT sibling of %s, and take a part of its core.",
			advice->where.text);
	remedy_sibling(advice);
}

void audit_governor(struct advice *advice)
{
	AUTO_BUF struct buf text = { 0 };
	struct cpuset scaling = { 0 };
	char name[32] = "";

	CPUSET_FOR_EACH(cpu, &advice->candidate->cpus)
		if (kfile_read(advice->host->root, &text,
			       CPU_FOLDER "/cpu%d/cpufreq/scaling_governor", cpu) < 0) {
			audit_cannot_read(advice, "cpufreq's scaling_governor");
		} else if (!str_has_word("performance userspace", buf_str(&text))) {
			cpuset_add(&scaling, cpu);
			STR_COPY(name, buf_str(&text));
		}
	if (!audit_blame(advice, &scaling))
		return;
	advice_evidence(advice, "The governor %s changes the clock of %s with the load.", name,
			advice->where.text);
	remedy_governor(advice);
}

/* The longest way out of an idle state that the CPU may enter; -1 if it shows none. */
static int64_t idle_latency_us(const char *root, int cpu)
{
	AUTO_KFILE_LIST struct kfile_list states =
		kfile_glob(root, CPU_FOLDER "/cpu%d/cpuidle/state*", cpu);
	AUTO_BUF struct buf text = { 0 };
	int64_t longest = -1, limit = 0;

	kfile_read(root, &text, CPU_FOLDER "/cpu%d/power/pm_qos_resume_latency_us", cpu);
	if (str_equal(buf_str(&text), "n/a"))
		return 0;
	parse_i64(buf_str(&text), 0, INT64_MAX, &limit);
	FOR_EACH(path, states.paths, states.count) {
		int64_t latency, is_disabled = 0;

		kfile_number(root, &is_disabled, "%s/disable", *path);
		if (kfile_number(root, &latency, "%s/latency", *path) == 0)
			longest = MAX(longest,
				      is_disabled || (limit && latency > limit) ? 0 : latency);
	}
	return longest;
}

void audit_idle_states(struct advice *advice)
{
	struct cpuset deep = { 0 };
	int64_t longest = 0;

	CPUSET_FOR_EACH(cpu, &advice->candidate->cpus) {
		int64_t latency = idle_latency_us(advice->host->root, cpu);

		if (latency < 0)
			audit_cannot_read(advice, "cpuidle's states");
		if (latency > IDLE_LATENCY_US)
			cpuset_add(&deep, cpu);
		longest = MAX(longest, latency);
	}
	if (!audit_blame(advice, &deep))
		return;
	advice_evidence(advice,
			"%s may enter an idle state that takes %jd us to leave, unless a program "
			"holds /dev/cpu_dma_latency.",
			advice->where.text, (intmax_t)longest);
	remedy_idle_states(advice);
}

/* A kernel that is built without the feature has no file for it, and then that is off. */
static int64_t read_sysctl(struct advice *advice, const char *name, int64_t off)
{
	const char *root = advice->host->root;
	int64_t value;
	int rc = kfile_number(root, &value, "/proc/sys/kernel/%s", name);

	if (rc < 0 && (rc != -ENOENT || !kfile_exists(root, "/proc/sys/kernel/pid_max")))
		audit_cannot_read(advice, "/proc/sys/kernel");
	return rc < 0 ? off : value;
}

static bool is_watched(struct advice *advice, const char *watchdog)
{
	struct cpuset watched;

	if (!read_sysctl(advice, watchdog, 0))
		return false;
	return kfile_cpus(advice->host->root, &watched, "/proc/sys/kernel/watchdog_cpumask") < 0 ||
	       audit_blame(advice, &watched);
}

void audit_watchdog(struct advice *advice)
{
	if (!is_watched(advice, "watchdog"))
		return;
	advice_evidence(advice, "The lockup watchdog's timer interrupts %s every few seconds.",
			advice->where.text);
	remedy_watchdog(advice);
}

void audit_nmi_watchdog(struct advice *advice)
{
	if (!is_watched(advice, "nmi_watchdog"))
		return;
	advice_evidence(advice, "The NMI watchdog interrupts %s, and holds a hardware counter.",
			advice->where.text);
	remedy_nmi_watchdog(advice);
}

/* Returns false if the server is known to be off on all of the CPUs. */
static bool audit_fair_server(struct advice *advice)
{
	struct realtime_fair_server server, longest = { 0 };
	struct cpuset serving = { 0 };
	bool is_hidden = false;

	CPUSET_FOR_EACH(cpu, &advice->candidate->cpus) {
		if (!fair_server_read(advice->host, cpu, &server)) {
			audit_cannot_read(advice,
					  "the fair server's runtime in " FAIR_SERVER_FOLDER);
			is_hidden = true;
			continue;
		}
		if (server.runtime_ns)
			cpuset_add(&serving, cpu);
		if (server.runtime_ns > longest.runtime_ns)
			longest = server;
	}
	if (cpuset_is_empty(&serving))
		return is_hidden;
	audit_blame(advice, &serving);
	advice_evidence(
		advice,
		"The fair server lets ordinary threads stop a real-time thread on %s for %s "
		"of every %s. kernel.sched_rt_runtime_us does not govern it.",
		advice->where.text, duration_label_exact(longest.runtime_ns).text,
		duration_label_exact(longest.period_ns).text);
	remedy_fair_server(advice);
	return true;
}

void audit_realtime_limit(struct advice *advice)
{
	if (fair_server_exists(advice->host) && audit_fair_server(advice))
		return;

	int64_t runtime_us = read_sysctl(advice, "sched_rt_runtime_us", -1);
	int64_t period_us = read_sysctl(advice, "sched_rt_period_us", 1000000);

	if (runtime_us < 0 || runtime_us >= period_us || !realtime_throttle_exists(advice->host))
		return;
	advice_evidence(advice,
			"A real-time thread that never sleeps can be stopped for %s of every %s.",
			duration_label_exact((period_us - runtime_us) * NS_PER_US).text,
			duration_label_exact(period_us * NS_PER_US).text);
	remedy_realtime_limit(advice);
}

void audit_huge_pages(struct advice *advice)
{
	AUTO_BUF struct buf text = { 0 };

	if (kfile_read(advice->host->root, &text, HUGE_PAGES_FILE) < 0 &&
	    !kfile_exists(advice->host->root, "/sys/kernel/mm"))
		audit_cannot_read(advice, HUGE_PAGES_FILE);
	if (!strstr(buf_str(&text), "[always]"))
		return;
	advice_evidence(advice, "Transparent huge pages are always on, so khugepaged remaps any "
				"process's memory, and interrupts its CPUs.");
	remedy_huge_pages(advice);
}

void audit_numa_balancing(struct advice *advice)
{
	if (!read_sysctl(advice, "numa_balancing", 0))
		return;
	advice_evidence(advice, "NUMA balancing unmaps pages to see who uses them, which causes "
				"page faults and TLB shootdowns.");
	advice_sysctl(advice, "kernel.numa_balancing", 0,
		      "Switch it off, and place memory with numactl.");
}

void audit_clock_source(struct advice *advice)
{
	AUTO_BUF struct buf current = { 0 }, available = { 0 };

	if (kfile_read(advice->host->root, &current, CLOCK_SOURCE_FOLDER "/current_clocksource") <
	    0)
		audit_cannot_read(advice, CLOCK_SOURCE_FOLDER);
	if (!str_has_word("hpet acpi_pm pit jiffies refined-jiffies", buf_str(&current)))
		return;
	kfile_read(advice->host->root, &available, CLOCK_SOURCE_FOLDER "/available_clocksource");
	advice_evidence(advice,
			"The clock source is %s, so each reading of the time is slow or coarse.",
			buf_str(&current));
	if (!str_has_word(buf_str(&available), "tsc")) {
		advice_remedy(advice, "The kernel offers no TSC; its log says why.");
		return;
	}
	advice_remedy(advice, "Use the TSC.");
	advice_words(advice, "sh -c");
	advice_word(advice, "echo tsc > " CLOCK_SOURCE_FOLDER "/current_clocksource");
}
