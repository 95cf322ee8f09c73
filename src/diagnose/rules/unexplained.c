/* Rules for time that no kernel event explains: the hypervisor, firmware, and idle states. */

#include "base/kfile.h"
#include "diagnose/rules/advise.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/table.h"
#include "host/idle.h"

/* The counters that point outside the kernel, over the candidate's CPUs. */
struct outside_signs {
	uint64_t smis, steal_ns, unexplained_steal_ns;
	bool has_smis, has_steal; /* the counter could be read on every CPU */
};

static struct outside_signs read_signs(const struct draft *draft)
{
	const struct noise_result *noise = draft->context->noise;
	struct outside_signs signs = { .has_smis = true, .has_steal = true };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		if (!cpuset_has(&draft->candidate->cpus, cpu->cpu))
			continue;
		signs.has_smis &= !noise_cpu_absent(cpu, "smi_count");
		signs.has_steal &= !noise_cpu_absent(cpu, "steal_ns");
		signs.smis = MAX(signs.smis, cpu->smi_count); /* one SMI stops every CPU */
		signs.steal_ns += cpu->steal_ns;
		signs.unexplained_steal_ns += cpu->unexplained_steal_ns;
	}
	return signs;
}

/* Names the largest train of the candidate's CPUs. */
static void state_train(struct draft *draft)
{
	const struct noise_result *noise = draft->context->noise;
	const struct noise_cpu *worst = NULL;
	uint64_t regular_ns = 0;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		if (!cpuset_has(&draft->candidate->cpus, cpu->cpu) || !cpu->train_count)
			continue;
		FOR_EACH(train, cpu->trains, cpu->train_count)
			regular_ns += train->total_ns;
		if (!worst || cpu->trains->total_ns > worst->trains->total_ns)
			worst = cpu;
	}
	if (!worst || !worst->trains->count)
		return;
	draft_evidence(draft,
		       "%s of it came at regular intervals, as from a timer outside this kernel. "
		       "The largest train took %s every %s.",
		       duration_label(regular_ns).text,
		       duration_label(worst->trains->total_ns / worst->trains->count).text,
		       duration_label(worst->trains->period_ns).text);
}

static void state_unexplained(struct draft *draft, const struct outside_signs *signs)
{
	draft_summary(draft, "gap", "Something that the kernel did not see");
	state_train(draft);
	if (signs->has_smis)
		draft_evidence(draft, "The CPU counted %ju SMI%s (system management interrupts).",
			       (uintmax_t)signs->smis, signs->smis == 1 ? "" : "s");
}

void rule_hypervisor(struct draft *draft)
{
	struct outside_signs signs = read_signs(draft);

	state_unexplained(draft, &signs);
	if (signs.unexplained_steal_ns)
		draft_evidence(draft, "About %s was steal time, in which the host ran other work.",
			       duration_label(signs.unexplained_steal_ns).text);
	else if (signs.steal_ns)
		draft_evidence(draft, "Steal time was %s.", duration_label(signs.steal_ns).text);
	else if (signs.has_steal)
		draft_evidence(draft, "Steal time was below its resolution of 10 ms.");
	draft_remedy(draft, "This is a virtual machine, and no setting inside it prevents these "
			    "gaps. On its host, give each vCPU an isolated core of its own, or ask "
			    "your provider for a dedicated instance.");
}

void rule_unexplained(struct draft *draft)
{
	struct outside_signs signs = read_signs(draft);

	if (signs.steal_ns || signs.unexplained_steal_ns ||
	    (draft->host->is_virtual && !signs.smis)) {
		rule_apply(RULE_HYPERVISOR, draft);
		return;
	}
	state_unexplained(draft, &signs);
	if (draft->host->may_be_virtual)
		draft_remedy(draft, "If this is a virtual machine, its host is the likely cause, "
				    "so give each vCPU an isolated core there.");
	if (signs.has_smis && !signs.smis)
		draft_remedy(draft, "No SMI occurred, so the likely cause is frequency changes, "
				    "which stop the core briefly.");
	else
		draft_remedy(draft, "On real hardware, firmware is the usual cause.");
	draft_remedy(draft,
		     "In the firmware's setup, pick the low-latency profile, and turn off the "
		     "features that poll: power capping, memory error polling and legacy USB. The "
		     "following command measures such gaps with interrupts off. It stalls the CPU "
		     "while it runs, so do not run it beside your workload:");
	draft_hint(draft, "hwlatdetect --duration=30 --threshold=1 --cpu-list");
	draft_hint_cpus(draft);
}

void advise_idle_states(struct draft *draft)
{
	char limit[16];

	STR_FORMAT(limit, "%d", KNOB_IDLE_LATENCY_US);
	draft_remedy(draft, "Allow only idle states with an exit latency of at most %s us.", limit);
	draft_set_on_each(draft, KNOB_IDLE_LATENCY, &draft->candidate->cpus, limit);
}

bool advise_are_idle_states_limited(const struct draft *draft)
{
	AUTO_BUF struct buf text = { 0 };
	int32_t request_us;
	int64_t limit;

	if (idle_read_request(draft->host->root, &request_us) && request_us <= KNOB_IDLE_LATENCY_US)
		return true;
	CPUSET_FOR_EACH(cpu, &draft->candidate->cpus) {
		kfile_read(draft->host->root, &text,
			   KNOB_CPU_FOLDER "/cpu%d/power/pm_qos_resume_latency_us", cpu);
		/* 0 means no limit, and "n/a" allows no idle state at all. */
		if (!str_equal(buf_str(&text), "n/a") &&
		    !parse_i64(buf_str(&text), 1, KNOB_IDLE_LATENCY_US, &limit))
			return false;
	}
	return true;
}

void advise_idle_vcpu(struct draft *draft)
{
	draft_remedy(draft,
		     "This is a virtual machine, whose host runs other work while a vCPU idles. "
		     "Give each vCPU a core of its own on the host, or poll instead of sleeping.");
}

void rule_slow_wakeup(struct draft *draft)
{
	draft_summary(draft, "wake-up", "Waking the idle CPU");
	if (draft->host->is_virtual)
		advise_idle_vcpu(draft);
	else if (advise_are_idle_states_limited(draft))
		draft_remedy(draft, "The CPU's idle states are already limited. To avoid the "
				    "remaining delay, poll instead of sleeping.");
	else
		advise_idle_states(draft);
}
