/* What slows a workload without taking its CPU. Most of it is only seen at the same time. */

#include "base/kfile.h"
#include "diagnose/classify.h"

#define FAULTS_LEAST 100
#define FAULTS_SHARE 0.002 /* of the run */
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
	draft_evidence(draft, "This was seen at the same time; no loss from it was measured.");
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
	struct cpuset needed = cpuset_union(&draft->plan->workload, &draft->plan->idle_workload);

	needed = cpuset_union(&needed, &draft->plan->cpus);
	if (cpuset_is_empty(&siblings) || cpuset_overlaps(&siblings, &needed)) {
		draft_remedy(draft, "Use only one hardware thread of each core.");
	} else if (cpuset_has(&siblings, 0) || cpuset_overlaps(&siblings, &draft->host->quiet) ||
		   cpuset_count(&draft->housekeeping) <= cpuset_count(&siblings)) {
		draft_remedy(draft, "Keep other work off %s.", cpuset_label(&siblings).text);
	} else {
		draft_remedy(draft, "Keep work off %s, or take that offline:",
			     cpuset_label(&siblings).text);
		advice_write_each_cpu(draft, &siblings, "0", CPU_FOLDER, "online");
	}
}

static void rule_sibling(struct draft *draft)
{
	draft->id = "busy-sibling";
	draft_evidence(draft,
		       "CPU %d may have been slowed by the other thread of its core, which was "
		       "busy %.0f%% of the time.",
		       cpu_of(draft), 100 * contention_of(draft)->sibling_busy.value);
	state_correlation(draft);
	advise_sibling(draft);
}

static void rule_heat(struct draft *draft)
{
	const struct noise_contention *seen = contention_of(draft);

	draft->id = "thermal-throttle";
	draft_evidence(draft,
		       "CPU %d was slowed by heat: it or its package was throttled %.0f time%s.",
		       cpu_of(draft), seen->thermal_throttles.value,
		       seen->thermal_throttles.value == 1 ? "" : "s");
	draft_evidence(draft, "What that cost the workload was not measured.");
	draft_remedy(draft, "Check fans, airflow and the heat sink, or switch turbo off.");
}

static void rule_power(struct draft *draft)
{
	const struct noise_contention *seen = contention_of(draft);

	draft->id = "power-limit";
	draft_evidence(draft, "CPU %d may have been slowed by a power limit.", cpu_of(draft));
	if (seen->package_limit_watts.is_known)
		draft_evidence(draft, "Its package drew %.0f W of the %.0f W that it may.",
			       seen->package_watts.value, seen->package_limit_watts.value);
	if (seen->power_throttles.value > 0)
		draft_evidence(draft, "Limit events counted: %.0f.", seen->power_throttles.value);
	state_correlation(draft);
	draft_remedy(draft, "Raise the limit, in the firmware or under /sys/class/powercap, or "
			    "take load off the package.");
}

void advise_governor(struct draft *draft)
{
	draft_remedy(draft, "Use the performance governor.");
	advice_write_each_cpu(draft, &draft->candidate->cpus, "performance", CPU_FOLDER,
			      "cpufreq/scaling_governor");
}

static void rule_frequency(struct draft *draft)
{
	AUTO_BUF struct buf governor = { 0 };

	draft->id = "low-frequency";
	draft_evidence(draft,
		       "CPU %d was slowed by its clock: it ran at %.2f GHz of a nominal %.2f.",
		       cpu_of(draft), contention_of(draft)->frequency_hz.value / GIGA,
		       contention_of(draft)->nominal_hz.value / GIGA);
	draft_evidence(draft, "What that cost the workload was not measured.");
	if (kfile_read(draft->host->root, &governor, CPU_FOLDER "/cpu%d/cpufreq/scaling_governor",
		       cpu_of(draft)) == 0 &&
	    !str_equal(buf_str(&governor), "performance"))
		advise_governor(draft);
	else
		draft_remedy(
			draft,
			"Look at cpufreq's scaling_max_freq, and at the firmware's power profile.");
}

static void rule_memory_stalls(struct draft *draft)
{
	draft->id = "memory-stalls";
	draft_evidence(draft,
		       "CPU %d may have been slowed by memory: it ran %.2f instructions a cycle, "
		       "with %.0f cache misses in each thousand.",
		       cpu_of(draft), contention_of(draft)->ipc.value,
		       contention_of(draft)->misses_per_kilo_instruction.value);
	state_correlation(draft);
	draft_remedy(draft, "Keep the data small, and on this CPU's memory node. This shows "
			    "where the misses are:");
	advice_words(draft, "perf record -e cache-misses -C");
	advice_word_cpus(draft, &draft->candidate->cpus);
	advice_words(draft, "sleep 10");
}

static void rule_cache(struct draft *draft)
{
	const struct noise_contention *seen = contention_of(draft);

	draft->id = "cache-hog";
	draft_evidence(
		draft,
		"CPU %d may have been crowded out of the cache by its neighbours: they held %.1f "
		"MiB of it against its %.1f, and moved %.1f GB/s against its %.1f.",
		cpu_of(draft), seen->neighbours_llc_bytes.value / MEBI,
		seen->llc_bytes.value / MEBI, seen->neighbours_memory_bytes_per_s.value / GIGA,
		seen->memory_bytes_per_s.value / GIGA);
	if (seen->top_neighbour.is_known)
		draft_evidence(draft, "CPU %.0f moved most.", seen->top_neighbour.value);
	state_correlation(draft);
	draft_remedy(draft, "Move that work to another L3 cache, or give yours a part of the "
			    "cache with a resctrl group. This shows who uses it:");
	advice_words(draft, "quietcore rdt");
}

/* Each returns a guess at the part of the CPU's time that was lost; 0 if there is no sign of it. */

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
	double share = seen->frequency_hz.is_known
			       ? 1 - seen->frequency_hz.value / seen->nominal_hz.value
			       : 0;

	return share >= 0.2 ? share : 0;
}

static double guess_stalls(const struct noise_contention *seen)
{
	return seen->ipc.is_known && seen->ipc.value < 0.5 &&
			       seen->misses_per_kilo_instruction.value > 10
		       ? 0.05
		       : 0;
}

static double guess_cache(const struct noise_contention *seen)
{
	return seen->neighbours_llc_bytes.is_known &&
			       seen->neighbours_memory_bytes_per_s.is_known &&
			       seen->neighbours_llc_bytes.value > 4 * seen->llc_bytes.value &&
			       seen->neighbours_memory_bytes_per_s.value >=
				       MAX(GIGA, 2 * seen->memory_bytes_per_s.value)
		       ? 0.2
		       : 0;
}

static const struct {
	double (*guess)(const struct noise_contention *seen);
	draft_writer *advise;
} signs[] = {
	{ guess_sibling, rule_sibling },      { guess_heat, rule_heat },
	{ guess_power, rule_power },	      { guess_frequency, rule_frequency },
	{ guess_stalls, rule_memory_stalls }, { guess_cache, rule_cache },
};

static void rule_page_faults(struct draft *draft)
{
	const struct noise_result *noise = &draft->result->noise;
	const struct noise_thread *worst = noise->workload.threads;

	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		worst = thread->fault_ns > worst->fault_ns ? thread : worst;
	draft_summary(draft, "page-faults", "fault", "The workload's page faults");
	draft_evidence(draft, "Thread \"%s\" spent longest in them, and %ju waited for a disk.",
		       worst->name, (uintmax_t)noise->workload.major_faults);
	draft_remedy(
		draft,
		"Allocate and touch memory before the work starts, lock it with mlockall, and do "
		"not give it back. This shows where they are:");
	draft_hint_record(draft, "page-faults");
}

static void gather_faults(struct candidates *all, const struct noise_result *noise)
{
	struct candidate sum = { rule_page_faults, .count = noise->workload.faults,
				 .total_ns = noise->workload.fault_ns, .matters = true };

	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (thread->fault_ns && thread->cpu >= 0 && thread->cpu < CPUSET_LIMIT)
			cpuset_add(&sum.cpus, thread->cpu);

	sum.weight_ns = (double)sum.total_ns;
	if (cpuset_is_empty(&sum.cpus) || (sum.count < FAULTS_LEAST && sum.total_ns < NS_PER_MS) ||
	    sum.weight_ns < FAULTS_SHARE * (double)noise->duration_ns)
		return;

	struct candidate *candidate = candidates_get(all, rule_page_faults, 0, "");
	if (candidate)
		*candidate = sum;
}

void candidates_gather_contention(struct candidates *all, const struct noise_result *noise)
{
	gather_faults(all, noise);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		FOR_EACH(sign, signs, noise_cpu_measured(cpu) ? ARRAY_SIZE(signs) : 0) {
			uint64_t busy_ns =
				noise_cpu_is_passive(cpu) ? cpu->passive.busy_ns : cpu->runtime_ns;
			double ns = sign->guess(&cpu->contention) *
				    (double)(busy_ns - MIN(busy_ns, cpu->noise_ns));
			struct candidate *candidate =
				ns >= NS_PER_MS ? candidates_get(all, sign->advise, 0, "") : NULL;

			if (!candidate)
				continue;
			if (ns > (double)candidate->largest_ns) {
				candidate->largest_ns = (uint64_t)ns;
				candidate->cpu = cpu;
			}
			cpuset_add(&candidate->cpus, cpu->cpu);
			candidate->weight_ns += ns;
			candidate->basis = BASIS_CORRELATED;
			candidate->matters = true;
		}
}

void advise_idle_states(struct draft *draft)
{
	char limit[16];

	STR_FORMAT(limit, "%d", IDLE_LATENCY_US);
	draft_remedy(draft, "Allow only idle states that are left within %s us.", limit);
	advice_write_each_cpu(draft, &draft->candidate->cpus, limit, CPU_FOLDER,
			      "power/pm_qos_resume_latency_us");
}

static bool are_idle_states_limited(const struct draft *draft)
{
	AUTO_BUF struct buf text = { 0 };
	int64_t limit;

	CPUSET_FOR_EACH(cpu, &draft->candidate->cpus) {
		kfile_read(draft->host->root, &text,
			   CPU_FOLDER "/cpu%d/power/pm_qos_resume_latency_us", cpu);
		/* 0 is no limit, and "n/a" allows no idle state at all. */
		if (!str_equal(buf_str(&text), "n/a") &&
		    !parse_i64(buf_str(&text), 1, IDLE_LATENCY_US, &limit))
			return false;
	}
	return true;
}

void rule_slow_wakeup(struct draft *draft)
{
	draft_summary(draft, "slow-wakeup", "wake-up", "Waking the idle CPU");
	if (draft->host->is_virtual)
		draft_remedy(
			draft,
			"This is a virtual machine, whose host runs other work while a vCPU idles. "
			"Give each vCPU a core of its own there, or poll instead of sleeping.");
	else if (are_idle_states_limited(draft))
		draft_remedy(draft, "Its idle states are already limited. Only a thread that "
				    "polls instead of sleeping avoids the rest.");
	else
		advise_idle_states(draft);
}
