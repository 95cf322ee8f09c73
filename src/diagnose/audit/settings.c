/* The audit's rules for boot options, sysctls and power management. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/audit/rules.h"
#include "diagnose/rules/advise.h"
#include "host/realtime.h"
#include "trace/clock_source.h"

void audit_isolcpus(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;

	if (!audit_narrow_outside(inspection, &draft->host->isolated))
		return;
	draft_evidence(draft,
		       "The scheduler may move any thread to %s, which neither isolcpus nor an "
		       "isolated cpuset partition covers.",
		       draft->where.text);
	if (cpuset_is_empty(&draft->housekeeping))
		draft_no_other_cpu(draft, "the rest of the machine");
	else
		advise_boot_option(draft, ISOLATION_DOMAIN);
}

void audit_nohz_full(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;

	if (!audit_narrow_outside(inspection, &draft->host->nohz_full))
		return;
	draft_evidence(draft, "The scheduler's tick interrupts %s, which nohz_full does not cover.",
		       draft->where.text);
	advise_nohz_full(draft);
}

void audit_rcu_nocbs(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	struct cpuset offloaded = diagnose_rcu_offloaded_cpus(draft->context);

	if (!audit_narrow_outside(inspection, &offloaded))
		return;
	draft_evidence(draft,
		       "RCU callbacks run on %s, which neither rcu_nocbs nor nohz_full covers.",
		       draft->where.text);
	advise_rcu_nocbs(draft);
}

void audit_sibling(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	struct cpuset reserved = cpuset_union(&draft->candidate->cpus, &draft->host->isolated);
	struct cpuset ordinary = cpuset_minus(&draft->host->online, &reserved), sharing = { 0 };

	CPUSET_FOR_EACH(cpu, &draft->candidate->cpus) {
		struct cpuset core = host_core_of(draft->host, cpu);

		if (cpuset_overlaps(&core, &ordinary))
			cpuset_add(&sharing, cpu);
	}
	if (!audit_narrow_to(inspection, &sharing))
		return;
	draft_evidence(
		draft,
		"Other work may run on the SMT sibling of %s, and compete for the same core.",
		draft->where.text);
	advise_sibling(draft);
}

void audit_governor(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	AUTO_BUF struct buf text = { 0 };
	struct cpuset scaling = { 0 };
	char name[32] = "";

	CPUSET_FOR_EACH(cpu, &draft->candidate->cpus)
		if (kfile_read(draft->host->root, &text,
			       KNOB_CPU_FOLDER "/cpu%d/cpufreq/scaling_governor", cpu) < 0) {
			audit_cannot_read(inspection, "cpufreq's scaling_governor");
		} else if (!str_has_word("performance userspace", buf_str(&text))) {
			cpuset_add(&scaling, cpu);
			STR_COPY(name, buf_str(&text));
		}
	if (!audit_narrow_to(inspection, &scaling))
		return;
	draft_evidence(draft, "The governor %s changes the frequency of %s with the load.", name,
		       draft->where.text);
	advise_governor(draft);
}

/* The longest exit latency among the idle states that the CPU may enter; -1 if it shows none. */
static int64_t idle_latency_us(const char *root, int cpu)
{
	AUTO_KFILE_LIST struct kfile_list states =
		kfile_glob(root, KNOB_CPU_FOLDER "/cpu%d/cpuidle/state*", cpu);
	AUTO_BUF struct buf text = { 0 };
	int64_t longest = -1, limit = 0;

	kfile_read(root, &text, KNOB_CPU_FOLDER "/cpu%d/power/pm_qos_resume_latency_us", cpu);
	if (str_equal(buf_str(&text), "n/a"))
		return 0;
	parse_i64(buf_str(&text), 0, INT64_MAX, &limit);
	FOR_EACH(path, states.paths, states.count) {
		int64_t latency, is_disabled = 0;

		kfile_number(root, &is_disabled, "%s/disable", *path);
		if (kfile_number(root, &latency, "%s/latency", *path) < 0)
			continue;

		bool is_excluded = is_disabled || (limit && latency > limit);
		longest = MAX(longest, is_excluded ? 0 : latency);
	}
	return longest;
}

void audit_idle_states(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	struct cpuset deep = { 0 };
	int64_t longest = 0;

	CPUSET_FOR_EACH(cpu, &draft->candidate->cpus) {
		int64_t latency = idle_latency_us(draft->host->root, cpu);

		if (latency < 0)
			audit_cannot_read(inspection, "cpuidle's states");
		if (latency > KNOB_IDLE_LATENCY_US)
			cpuset_add(&deep, cpu);
		longest = MAX(longest, latency);
	}
	if (!audit_narrow_to(inspection, &deep))
		return;
	draft_evidence(draft,
		       "%s may enter an idle state that takes %jd us to leave, unless a program "
		       "holds /dev/cpu_dma_latency.",
		       draft->where.text, (intmax_t)longest);
	advise_idle_states(draft);
}

/* A kernel that is built without a feature has no file for it, and the feature is then off. */
static int64_t read_sysctl(struct audit_inspection *inspection, const char *name, int64_t off)
{
	struct draft *draft = &inspection->draft;
	const char *root = draft->host->root;
	int64_t value;
	int rc = kfile_number(root, &value, "/proc/sys/kernel/%s", name);

	if (rc < 0 && (rc != -ENOENT || !kfile_exists(root, "/proc/sys/kernel/pid_max")))
		audit_cannot_read(inspection, "/proc/sys/kernel");
	return rc < 0 ? off : value;
}

static bool watchdog_covers(struct audit_inspection *inspection, const char *watchdog)
{
	struct draft *draft = &inspection->draft;
	struct cpuset covered;

	if (!read_sysctl(inspection, watchdog, 0))
		return false;
	return kfile_cpus(draft->host->root, &covered, "/proc/sys/kernel/watchdog_cpumask") < 0 ||
	       audit_narrow_to(inspection, &covered);
}

void audit_watchdog(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;

	if (!watchdog_covers(inspection, "watchdog"))
		return;
	draft_evidence(draft, "The lockup watchdog's timer interrupts %s every few seconds.",
		       draft->where.text);
	advise_watchdog(draft);
}

void audit_nmi_watchdog(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;

	if (!watchdog_covers(inspection, "nmi_watchdog"))
		return;
	draft_evidence(draft, "The NMI watchdog interrupts %s, and occupies a hardware counter.",
		       draft->where.text);
	advise_nmi_watchdog(draft);
}

/* Returns false if the server is known to be off on all of the CPUs. */
static bool audit_fair_server(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	struct realtime_fair_server server, longest = { 0 };
	struct cpuset serving = { 0 };
	bool is_hidden = false;

	CPUSET_FOR_EACH(cpu, &draft->candidate->cpus) {
		if (!fair_server_read(draft->host, cpu, &server)) {
			audit_cannot_read(inspection,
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
	audit_narrow_to(inspection, &serving);
	draft_evidence(draft,
		       "The fair server lets ordinary threads stop a real-time thread on %s for %s "
		       "of every %s. kernel.sched_rt_runtime_us does not control the fair server.",
		       draft->where.text, duration_label_exact(longest.runtime_ns).text,
		       duration_label_exact(longest.period_ns).text);
	advise_fair_server(draft);
	return true;
}

void audit_realtime_limit(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;

	if (fair_server_exists(draft->host) && audit_fair_server(inspection))
		return;
	/* From Linux 6.12, even reading these sysctls rebuilds the scheduler's domains. */
	if (!realtime_throttle_exists(draft->host))
		return;

	int64_t runtime_us = read_sysctl(inspection, "sched_rt_runtime_us", -1);
	int64_t period_us = read_sysctl(inspection, "sched_rt_period_us", 1000000);

	if (runtime_us < 0 || runtime_us >= period_us)
		return;
	draft_evidence(draft,
		       "Real-time throttling can stop a real-time thread that never sleeps for %s "
		       "of every %s.",
		       duration_label_exact((period_us - runtime_us) * NS_PER_US).text,
		       duration_label_exact(period_us * NS_PER_US).text);
	advise_realtime_limit(draft);
}

void audit_huge_pages(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	AUTO_BUF struct buf text = { 0 };

	if (kfile_read(draft->host->root, &text, KNOB_HUGE_PAGES_FILE) < 0 &&
	    !kfile_exists(draft->host->root, "/sys/kernel/mm"))
		audit_cannot_read(inspection, KNOB_HUGE_PAGES_FILE);
	if (!strstr(buf_str(&text), "[always]"))
		return;
	draft_evidence(draft,
		       "Transparent huge pages are always on, so khugepaged may remap the memory "
		       "of any process, which interrupts the CPUs that the process runs on.");
	advise_huge_pages(draft);
}

void audit_numa_balancing(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;

	if (!read_sysctl(inspection, "numa_balancing", 0))
		return;
	draft_evidence(draft, "NUMA balancing unmaps pages to see who uses them, which causes page "
			      "faults and TLB shootdowns.");
	draft_sysctl(draft, KNOB_NUMA_BALANCING, 0,
		     "Switch NUMA balancing off, and place memory with numactl.");
}

void audit_clock_source(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	AUTO_BUF struct buf current = { 0 }, available = { 0 };

	if (kfile_read(draft->host->root, &current, CLOCK_SOURCE_FOLDER "/current_clocksource") < 0)
		audit_cannot_read(inspection, CLOCK_SOURCE_FOLDER);
	if (!str_has_word("hpet acpi_pm pit jiffies refined-jiffies", buf_str(&current)))
		return;
	kfile_read(draft->host->root, &available, CLOCK_SOURCE_FOLDER "/available_clocksource");
	draft_evidence(draft,
		       "The clock source is %s, so each reading of the time is slow or coarse.",
		       buf_str(&current));
	if (!str_has_word(buf_str(&available), "tsc")) {
		draft_remedy(draft, "The kernel does not offer the TSC as a clock source. Look in "
				    "dmesg for the reason.");
		return;
	}
	draft_remedy(draft, "Use the TSC as the clock source.");
	draft_set(draft, KNOB_CLOCK_SOURCE, "", "tsc");
}

/*
 * Reads a knob that exists once, and returns true if its value is not the quiet one. A kernel that
 * lacks the feature has no file for it, but has `witness`.
 */
static bool is_noisy(struct audit_inspection *inspection, enum knob_id id, const char *witness,
		     struct buf *value)
{
	const struct host *host = inspection->draft.host;
	const struct knob *knob = knob_get(id);
	int rc = knob_read(knob, host, "", value);

	draft_check(&inspection->draft, rc);
	if (rc < 0 && (rc != -ENOENT || !kfile_exists(host->root, "%s", witness)))
		audit_cannot_read(inspection, knob->path);
	return rc == 0 && !knob_is_quiet(knob, buf_str(value));
}

static void advise_quiet_value(struct draft *draft, enum knob_id knob, const char *sentence)
{
	draft_remedy(draft, "%s", sentence);
	draft_set(draft, knob, "", knob_get(knob)->quiet_value);
}

void audit_stat_interval(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	AUTO_BUF struct buf seconds = { 0 };

	if (!is_noisy(inspection, KNOB_STAT_INTERVAL, "/proc/sys/vm/swappiness", &seconds))
		return;
	draft_evidence(draft, "A kworker may update the memory statistics of %s every %s s.",
		       draft->where.text, buf_str(&seconds));
	advise_stat_interval(draft);
}

void audit_machine_check_poll(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	AUTO_BUF struct buf seconds = { 0 }, ignores = { 0 };

	/* While corrected errors are ignored, the kernel does not poll for them. */
	if (!is_noisy(inspection, KNOB_MACHINE_CHECK_POLL, "/sys/devices/system/clocksource",
		      &seconds) ||
	    (knob_read(knob_get(KNOB_MACHINE_CHECK_IGNORE), draft->host, "", &ignores) == 0 &&
	     str_equal(buf_str(&ignores), "1")))
		return;
	draft_evidence(draft, "A timer polls %s for corrected hardware errors every %s s.",
		       draft->where.text, buf_str(&seconds));
	advise_quiet_value(draft, KNOB_MACHINE_CHECK_POLL,
			   "Stop the polling only if so rare a gap matters.");
}

void audit_ksm(struct audit_inspection *inspection)
{
	AUTO_BUF struct buf value = { 0 };

	if (!is_noisy(inspection, KNOB_KSM, "/sys/kernel/mm", &value))
		return;
	draft_evidence(&inspection->draft,
		       "KSM merges equal pages of the programs that allow it, such as virtual "
		       "machines, which causes page faults and TLB shootdowns.");
	advise_quiet_value(&inspection->draft, KNOB_KSM, "Stop KSM.");
}

void audit_skew_tick(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	const char *cmdline = draft->host->identity.cmdline;

	if (!*cmdline)
		audit_cannot_read(inspection, "/proc/cmdline");
	if (!*cmdline || cmdline_has(cmdline, "skew_tick", "1") ||
	    cpuset_count(&draft->host->online) == 1 ||
	    !audit_narrow_outside(inspection, &draft->host->nohz_full))
		return;
	draft_evidence(draft,
		       "The tick of %s comes at the same moment as that of every other CPU, so it "
		       "can wait for the same locks.",
		       draft->where.text);
	advise_skew_tick(draft);
}
