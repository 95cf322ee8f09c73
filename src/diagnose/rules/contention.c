/*
 * Rules for what slows a workload without taking its CPU. Except for page faults, the lost time is
 * not measured, so these findings are correlations and are ranked by a guess.
 */

#include "base/kfile.h"
#include "diagnose/rules/advise.h"
#include "diagnose/rules/rules.h"

/* Page faults get a finding from this count (or 1 ms), if they also take this share of the run. */
#define FAULTS_LEAST 100
#define FAULTS_SHARE 0.002
#define GIGA 1e9
#define MEBI 1048576.0

static const struct noise_contention *contention_of(const struct draft *draft)
{
	return &draft->candidate->cpu->contention;
}

static int cpu_of(const struct draft *draft)
{
	return draft->candidate->cpu->cpu;
}

static void state_correlation(struct draft *draft)
{
	draft_evidence(draft,
		       "This was only observed at the same time; no loss from it was measured.");
}

static struct cpuset siblings_of(const struct draft *draft)
{
	struct cpuset siblings = { 0 };

	CPUSET_FOR_EACH(cpu, &draft->candidate->cpus) {
		struct cpuset core = host_core_of(draft->host, cpu);

		siblings = cpuset_union(&siblings, &core);
	}
	return cpuset_minus(&siblings, &draft->candidate->cpus);
}

void advise_sibling(struct draft *draft)
{
	struct cpuset siblings = siblings_of(draft);
	struct cpuset needed =
		cpuset_union(&draft->context->plan.workload, &draft->context->plan.idle_workload);

	needed = cpuset_union(&needed, &draft->context->plan.cpus);
	if (cpuset_is_empty(&siblings) || cpuset_overlaps(&siblings, &needed)) {
		draft_remedy(draft, "Use only one hardware thread of each core.");
	} else if (cpuset_has(&siblings, 0) || cpuset_overlaps(&siblings, &draft->host->quiet) ||
		   cpuset_count(&draft->housekeeping) <= cpuset_count(&siblings)) {
		draft_remedy(draft, "Keep other work off %s.", cpuset_label(&siblings).text);
	} else {
		draft_remedy(draft,
			     "Keep other work off %s. If you cannot, take the sibling offline.",
			     cpuset_label(&siblings).text);
		draft_set_on_each(draft, KNOB_CPU_ONLINE, &siblings, "0");
	}
}

void rule_sibling(struct draft *draft)
{
	draft_evidence(draft,
		       "CPU %d may have been slowed by its SMT sibling, which was busy %.0f%% of "
		       "the time.",
		       cpu_of(draft), 100 * contention_of(draft)->sibling_busy.value);
	state_correlation(draft);
	advise_sibling(draft);
}

void rule_heat(struct draft *draft)
{
	const struct noise_contention *seen = contention_of(draft);

	draft_evidence(draft,
		       "CPU %d was slowed by heat: it or its package was throttled %.0f time%s.",
		       cpu_of(draft), seen->thermal_throttles.value,
		       seen->thermal_throttles.value == 1 ? "" : "s");
	draft_evidence(draft, "The cost to the workload was not measured.");
	draft_remedy(draft, "Check fans, airflow and the heat sink, or switch turbo off.");
}

void rule_power(struct draft *draft)
{
	const struct noise_contention *seen = contention_of(draft);

	draft_evidence(draft, "CPU %d may have been slowed by a power limit.", cpu_of(draft));
	if (seen->package_limit_watts.is_known)
		draft_evidence(draft, "Its package drew %.0f W, against a limit of %.0f W.",
			       seen->package_watts.value, seen->package_limit_watts.value);
	if (seen->power_throttles.value > 0)
		draft_evidence(draft, "It hit the limit %.0f time%s.", seen->power_throttles.value,
			       seen->power_throttles.value == 1 ? "" : "s");
	state_correlation(draft);
	draft_remedy(draft, "Raise the limit, in the firmware or under /sys/class/powercap, or "
			    "take load off the package.");
}

void advise_governor(struct draft *draft)
{
	draft_remedy(draft, "Use the performance governor.");
	draft_set_on_each(draft, KNOB_GOVERNOR, &draft->candidate->cpus, "performance");
}

void rule_frequency(struct draft *draft)
{
	AUTO_BUF struct buf governor = { 0 };

	draft_evidence(draft,
		       "CPU %d was slowed by its clock: it ran at %.2f GHz of a nominal %.2f GHz.",
		       cpu_of(draft), contention_of(draft)->frequency_hz.value / GIGA,
		       contention_of(draft)->nominal_hz.value / GIGA);
	draft_evidence(draft, "The cost to the workload was not measured.");
	if (kfile_read(draft->host->root, &governor,
		       KNOB_CPU_FOLDER "/cpu%d/cpufreq/scaling_governor", cpu_of(draft)) == 0 &&
	    !str_equal(buf_str(&governor), "performance"))
		advise_governor(draft);
	else
		draft_remedy(draft,
			     "Check cpufreq's scaling_max_freq and the firmware's power profile.");
}

void rule_memory_stalls(struct draft *draft)
{
	draft_evidence(draft,
		       "CPU %d may have been slowed by memory: it ran %.2f instructions per cycle, "
		       "with %.0f cache misses per thousand instructions.",
		       cpu_of(draft), contention_of(draft)->ipc.value,
		       contention_of(draft)->misses_per_kilo_instruction.value);
	state_correlation(draft);
	draft_remedy(draft, "Keep the working set small, and on this CPU's NUMA node. To see which "
			    "code misses the cache, run:");
	draft_hint(draft, "perf record -e cache-misses -C");
	draft_hint_cpus(draft);
	draft_hint(draft, "sleep 10");
}

void rule_cache(struct draft *draft)
{
	const struct noise_contention *seen = contention_of(draft);

	draft_evidence(draft,
		       "CPU %d may have been crowded out of the cache by its neighbours: they held "
		       "%.1f MiB of the cache against its %.1f MiB, and used %.1f GB/s of memory "
		       "bandwidth against its %.1f GB/s.",
		       cpu_of(draft), seen->neighbours_llc_bytes.value / MEBI,
		       seen->llc_bytes.value / MEBI,
		       seen->neighbours_memory_bytes_per_s.value / GIGA,
		       seen->memory_bytes_per_s.value / GIGA);
	if (seen->top_neighbour.is_known)
		draft_evidence(draft, "CPU %.0f used the most bandwidth.",
			       seen->top_neighbour.value);
	state_correlation(draft);
	draft_remedy(
		draft,
		"Move the neighbours' work to CPUs with another L3 cache, or reserve a part of the "
		"cache for your workload with a resctrl group. To see who uses the cache, run:");
	draft_hint(draft, "quietcore rdt");
}

/* Each of these guesses the share of the CPU's time that was lost, or 0 if there is no sign. */

static double guess_sibling(const struct noise_contention *seen)
{
	return seen->sibling_busy.value >= 0.25 ? 0.3 * seen->sibling_busy.value : 0;
}

static double guess_heat(const struct noise_contention *seen)
{
	return seen->thermal_throttles.value > 0 ? 0.2 : 0;
}

static double guess_power(const struct noise_contention *seen)
{
	bool is_near = seen->package_limit_watts.is_known &&
		       seen->package_watts.value >= 0.97 * seen->package_limit_watts.value;

	return is_near || seen->power_throttles.value > 0 ? 0.1 : 0;
}

static double guess_frequency(const struct noise_contention *seen)
{
	if (!seen->frequency_hz.is_known)
		return 0;

	double share = 1 - seen->frequency_hz.value / seen->nominal_hz.value;
	return share >= 0.2 ? share : 0;
}

static double guess_stalls(const struct noise_contention *seen)
{
	bool is_slow = seen->ipc.is_known && seen->ipc.value < 0.5;

	return is_slow && seen->misses_per_kilo_instruction.value > 10 ? 0.05 : 0;
}

static double guess_cache(const struct noise_contention *seen)
{
	if (!seen->neighbours_llc_bytes.is_known || !seen->neighbours_memory_bytes_per_s.is_known)
		return 0;

	bool hold_more = seen->neighbours_llc_bytes.value > 4 * seen->llc_bytes.value;
	bool move_more = seen->neighbours_memory_bytes_per_s.value >=
			 MAX(GIGA, 2 * seen->memory_bytes_per_s.value);
	return hold_more && move_more ? 0.2 : 0;
}

static const struct {
	double (*guess)(const struct noise_contention *seen);
	enum rule_id rule;
} signs[] = {
	{ guess_sibling, RULE_SIBLING },      { guess_heat, RULE_HEAT },
	{ guess_power, RULE_POWER },	      { guess_frequency, RULE_FREQUENCY },
	{ guess_stalls, RULE_MEMORY_STALLS }, { guess_cache, RULE_CACHE },
};

static void describe_all_faults(struct draft *draft)
{
	const struct noise_result *noise = draft->context->noise;
	const struct noise_thread *worst = noise->workload.threads;

	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (thread->fault_ns > worst->fault_ns)
			worst = thread;
	draft_summary(draft, "fault", "The workload's page faults");
	draft_evidence(draft,
		       "Thread \"%s\" spent the most time in them, and %ju of the faults waited "
		       "for a disk.",
		       worst->name, (uintmax_t)noise->workload.major_faults);
}

void rule_page_faults(struct draft *draft)
{
	/* Otherwise the candidate counts only bursts, and not single faults. */
	if (draft->candidate->count == draft->context->noise->workload.faults &&
	    draft->context->noise->workload.thread_count)
		describe_all_faults(draft);

	bool has_stack = rule_describe_stall(draft);
	draft_remedy(draft, "Allocate and touch memory before the work starts, lock it with "
			    "mlockall, and do not return it to the kernel.");
	/* Only a burst has its stack taken. */
	if (has_stack)
		return;
	draft_remedy(draft, "To see which code causes the faults, run:");
	draft_hint_record(draft, "page-faults");
}

static int find_page_faults(struct candidate_list *list, const struct noise_result *noise)
{
	struct candidate sum = {
		.key.rule = RULE_PAGE_FAULTS,
		.count = noise->workload.faults,
		.total_ns = noise->workload.fault_ns,
		.weight_ns = (double)noise->workload.fault_ns,
		.matters = true,
	};

	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (thread->fault_ns && thread->cpu >= 0 && thread->cpu < CPUSET_LIMIT)
			cpuset_add(&sum.cpus, thread->cpu);
	if (cpuset_is_empty(&sum.cpus) || (sum.count < FAULTS_LEAST && sum.total_ns < NS_PER_MS) ||
	    sum.weight_ns < FAULTS_SHARE * (double)noise->duration_ns)
		return 0;

	struct candidate *candidate = candidate_list_get(list, sum.key);
	if (!candidate)
		return -ENOMEM;
	*candidate = sum;
	return 0;
}

static int find_signs(struct candidate_list *list, const struct noise_cpu *cpu)
{
	uint64_t busy_ns = noise_cpu_is_passive(cpu) ? cpu->passive.busy_ns : cpu->runtime_ns;
	uint64_t working_ns = busy_ns - MIN(busy_ns, cpu->noise_ns);

	FOR_EACH(sign, signs, ARRAY_SIZE(signs)) {
		double lost_ns = sign->guess(&cpu->contention) * (double)working_ns;

		if (lost_ns < NS_PER_MS)
			continue;

		struct candidate *candidate =
			candidate_list_get(list, (struct candidate_key){ .rule = sign->rule });
		if (!candidate)
			return -ENOMEM;
		if (lost_ns > (double)candidate->largest_ns) {
			candidate->largest_ns = (uint64_t)lost_ns;
			candidate->cpu = cpu;
		}
		cpuset_add(&candidate->cpus, cpu->cpu);
		candidate->weight_ns += lost_ns;
		candidate->basis = BASIS_CORRELATED;
		candidate->matters = true;
	}
	return 0;
}

int rule_find_contention(struct candidate_list *list, const struct noise_result *noise)
{
	int rc = find_page_faults(list, noise);

	if (rc < 0)
		return rc;
	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		/* A sleeping probe does no work that could be slowed. */
		if (!noise_cpu_measured(cpu) || noise_cpu_times_wakeups(cpu))
			continue;
		rc = find_signs(list, cpu);
		if (rc < 0)
			return rc;
	}
	return 0;
}
