/* Remedies for IPIs, NMIs and softirqs, and for time that the kernel never saw. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/draft.h"
#include "result/kernel_functions.h"

#define IPI_EVENTS "/sys/kernel/tracing/events/ipi"

/* The command that records who sends IPIs. Before Linux 6.4 only Arm traces that, in its own way.
 */
static void record_senders(struct draft *draft)
{
	const struct host *host = draft->host;
	bool is_old = host_kernel_is_before(host, 6, 4);

	if (kfile_exists(host->root, IPI_EVENTS))
		is_old = !kfile_exists(host->root, IPI_EVENTS "/ipi_send_cpu");
	advice_words(draft, "perf record -ag -e");
	advice_words(draft, is_old ? "ipi:ipi_raise" : "ipi:ipi_send_cpu,ipi:ipi_send_cpumask");
	advice_words(draft, "sleep 10");
}

/* Returns the sender's name, or NULL if that is not known. */
static const char *state_sender(struct draft *draft)
{
	const struct cause_detail *function = draft->candidate->function;
	const struct cause_detail *any =
		cause_top_detail(draft->candidate->cause, RELATION_SENT_BY);

	if (function && function->sender[0]) {
		draft_evidence(draft, "At least %ju were sent by %s.",
			       (uintmax_t)function->sender_count, function->sender);
		return function->sender;
	}
	if (function || !any)
		return NULL;
	draft_evidence(draft, "Of all %ju %s IPIs, %ju were sent by %s.",
		       (uintmax_t)draft->candidate->cause->count, draft->candidate->cause->id.name,
		       (uintmax_t)any->count, any->name);
	return any->name;
}

void advise_huge_pages(struct draft *draft)
{
	draft_remedy(draft, "Switch transparent huge pages off for the whole machine. No program "
			    "then gets new ones, neither at a page fault nor through madvise, "
			    "which can slow those that use much memory.");
	advice_words(draft, "sh -c");
	advice_word(draft, "echo never > " HUGE_PAGES_FILE);
}

void rule_tlb(struct draft *draft)
{
	AUTO_BUF struct buf huge_pages = { 0 };

	draft_summary(draft, "tlb-shootdown", "interrupt", "TLB shootdowns");

	const char *sender = state_sender(draft);
	if (sender && str_after(sender, KERNEL_SENDER_PREFIX "kcompactd") &&
	    draft_sysctl(draft, "vm.compaction_proactiveness", 0,
			 "Stop the kernel from compacting memory ahead of need."))
		return;
	if (sender && str_equal(sender, KERNEL_SENDER_PREFIX "khugepaged") &&
	    kfile_read(draft->host->root, &huge_pages, HUGE_PAGES_FILE) == 0 &&
	    !strstr(buf_str(&huge_pages), "[never]")) {
		advise_huge_pages(draft);
		return;
	}
	draft_remedy(draft, "They follow changes to memory that is mapped on this CPU, the "
			    "kernel's own included, and affinity does not stop them. Have the "
			    "sender keep its mappings instead of changing them. This shows where "
			    "it does that:");
	if (sender) {
		record_senders(draft);
		return;
	}
	/* Reason 4 is the sending of a shootdown. */
	advice_words(draft, "perf record -ag -e tlb:tlb_flush --filter");
	advice_word(draft, "reason == 4");
	advice_words(draft, "sleep 10");
}

static void advise_wakeups(struct draft *draft)
{
	if (draft_workload_wakeups(draft) > draft->candidate->count / 2)
		draft_remedy(draft, "The workload's own threads woke about as often, so these "
				    "most likely announce that, and nothing needs to be moved.");
	else
		draft_remedy(draft, "Most announce a thread that was woken on this CPU. Unless "
				    "it is your workload's, move that thread.");
}

void rule_ipi(struct draft *draft)
{
	const char *function = draft->candidate->name;

	draft_summary(draft, "ipi", "interrupt", "%s IPIs%s%s", draft->candidate->cause->id.name,
		      *function ? " for " : "", function);

	const char *sender = state_sender(draft);
	if (str_equal(draft->candidate->cause->id.name, "reschedule") ||
	    kernel_function_purpose(function) == PURPOSE_WAKEUP) {
		advise_wakeups(draft);
	} else if (sender) {
		draft_remedy(draft, "They cannot be moved; stop the sender, or what it does. This "
				    "shows where it sends them:");
		record_senders(draft);
	} else {
		draft_remedy(draft, "They cannot be moved, and their sender is not known (x86 "
				    "traces it from Linux 6.4). Common senders read this CPU's "
				    "counters, MSRs or frequency.");
	}
}

void advise_nmi_watchdog(struct draft *draft)
{
	draft_sysctl(draft, "kernel.nmi_watchdog", 0,
		     "Switch the NMI watchdog off. That holds for every CPU, so a hard lockup then "
		     "goes unreported.");
}

static bool has_nmi_watchdog(const struct draft *draft)
{
	const char *root = draft->host->root;
	struct cpuset watched;
	int64_t is_on;

	if (kfile_number(root, &is_on, "/proc/sys/kernel/nmi_watchdog") < 0 || !is_on)
		return false;
	return kfile_cpus(root, &watched, "/proc/sys/kernel/watchdog_cpumask") < 0 ||
	       cpuset_overlaps(&watched, &draft->candidate->cpus);
}

void rule_nmi(struct draft *draft)
{
	const struct cause_detail *handler =
		cause_top_detail(draft->candidate->cause, RELATION_FUNCTION);

	draft_summary(draft, "nmi", "handler run", "NMIs");
	if (handler)
		draft_evidence(draft, "Most of it was in %s.", handler->name);
	/* Every handler runs for each NMI, so the slowest one need not be the source. */
	if (has_nmi_watchdog(draft)) {
		advise_nmi_watchdog(draft);
		return;
	}
	draft_remedy(draft, "The NMI watchdog is off on %s.", draft->where.text);
	if (handler && str_after(handler->name, "ghes_"))
		draft_remedy(draft,
			     "That handler asks the firmware for hardware errors at each NMI. Look "
			     "for errors in dmesg and in the firmware's event log; if there are "
			     "none, look for a profiler that samples this CPU.");
	else
		draft_remedy(draft, "Look for a profiler that samples this CPU, or for a "
				    "hardware error log that fills.");
}

void rule_cpu_interrupt(struct draft *draft)
{
	static const struct {
		const char *names, *words;
	} known_vectors[] = {
		{ "threshold_apic deferred_error_apic",
		  "It reports hardware errors that were corrected or deferred, most often in "
		  "memory. Find the failing part in dmesg or with rasdaemon, and replace it." },
		{ "thermal_apic",
		  "It reports that the CPU crossed a limit of temperature or power. "
		  "Check fans, airflow and the heat sink, or switch turbo off." },
		{ "error_apic spurious_apic",
		  "It reports a fault in the delivery of interrupts. Look for APIC messages in "
		  "dmesg, and for a firmware update." },
	};
	const char *name = draft->candidate->name;

	draft_summary(draft, "cpu-interrupt", "run", "The interrupt %s", name);
	draft_remedy(draft, "The CPU raises this itself, so it cannot be moved.");
	FOR_EACH(known, known_vectors, ARRAY_SIZE(known_vectors))
		if (str_has_word(known->names, name))
			draft_remedy(draft, "%s", known->words);
}

void rule_rcu(struct draft *draft)
{
	struct cpuset offloaded = advice_rcu_offloaded(draft);

	draft_summary(draft, "rcu-callbacks", "run", "RCU");
	if (draft_is_within(draft, &offloaded))
		draft_remedy(draft, "Callbacks are already offloaded. What is left reports to "
				    "grace periods, and ends when the tick stops.");
	else
		advise_rcu_nocbs(draft);
}

static bool advise_steering(struct draft *draft)
{
	const char *root = draft->host->root, *first = NULL;
	AUTO_KFILE_LIST struct kfile_list queues =
		kfile_glob(root, "/sys/class/net/*/queues/rx-*/rps_cpus");
	AUTO_BUF struct buf state = { 0 };
	struct cpuset mask, target;
	size_t count = 0;

	FOR_EACH(path, queues.paths, queues.count) {
		kfile_read(root, &state, "%.*s/operstate",
			   (int)(strstr(*path, "/queues/rx-") - *path), *path);
		kfile_mask(root, &mask, "%s", *path);
		if (str_equal(buf_str(&state), "down") ||
		    !cpuset_overlaps(&mask, &draft->candidate->cpus) || count++)
			continue;
		first = *path;
		target = cpuset_common(&mask, &draft->housekeeping);
	}
	if (!first)
		return false;
	draft_remedy(draft, "Packet steering (RPS) sends this work to %s.", draft->where.text);
	if (count > 1) {
		draft_remedy(draft,
			     "%zu queues have that in their mask, such as %s; take it out of "
			     "those of the busy device.",
			     count, first);
	} else {
		draft_remedy(draft, "Take that out of the queue's mask.");
		advice_write_cpus(draft, &target, true, first);
	}
	return true;
}

void rule_softirq(struct draft *draft)
{
	const char *name = draft->candidate->name;

	draft_summary(draft, "softirq", "run", "The %s softirq", name);
	if (draft->candidate->was_steered && advise_steering(draft))
		return;
	if (str_equal(name, "SCHED")) {
		draft_remedy(draft, "This is load balancing.");
		if (!advise_isolation(draft))
			draft_remedy(draft, "Nothing more can be set against it here.");
	} else if (str_equal(name, "TIMER") || str_equal(name, "HRTIMER")) {
		if (draft_sysctl(draft, "kernel.timer_migration", 1,
				 "Let the kernel move timers that are not pinned."))
			return;
		draft_remedy(draft, "It runs timers that were started on this CPU, so move the "
				    "threads and IRQs that start them, unless they are your "
				    "workload's. This shows them:");
		draft_hint_record(draft,
				  *name == 'H' ? "timer:hrtimer_start" : "timer:timer_start");
	} else {
		draft_remedy(draft,
			     "It runs where it is raised: by a device's IRQ, by packet "
			     "steering, or by a thread that sends. Move that one, unless it is "
			     "your workload's. This shows which it is:");
		draft_hint_record(draft, "irq:softirq_raise");
	}
}

void rule_unexplained(struct draft *draft)
{
	uint64_t smis = 0, steal_ns = 0;
	bool has_smis = true, has_steal = true;

	FOR_EACH(cpu, draft->result->noise.cpus, draft->result->noise.cpu_count) {
		if (!cpuset_has(&draft->candidate->cpus, cpu->cpu))
			continue;
		has_smis &= !noise_cpu_absent(cpu, "smi_count");
		has_steal &= !noise_cpu_absent(cpu, "steal_ns");
		smis = MAX(smis, cpu->smi_count); /* one SMI stops every CPU */
		steal_ns += cpu->steal_ns;
	}

	bool is_hypervisor = steal_ns || (draft->host->is_virtual && !smis);
	draft_summary(draft, is_hypervisor ? "hypervisor" : "firmware", "gap",
		      "Something that the kernel did not see");
	if (has_smis)
		draft_evidence(draft, "SMIs counted: %ju.", (uintmax_t)smis);
	if (steal_ns)
		draft_evidence(draft, "Steal time was %s.", duration_label(steal_ns).text);
	else if (has_steal && is_hypervisor)
		draft_evidence(draft, "Steal time was under its step of 10 ms.");
	if (is_hypervisor) {
		draft_remedy(draft, "This is a virtual machine, and nothing inside it can stop "
				    "that. On its host, give each vCPU a quiet core of its own, or "
				    "ask for a dedicated instance.");
		return;
	}
	if (draft->host->may_be_virtual)
		draft_remedy(draft, "If this is a virtual machine, suspect its host, and give "
				    "each vCPU a quiet core there.");
	draft_remedy(draft, has_smis && !smis ? "No SMI did it, so suspect frequency changes, "
						"which stop the core briefly."
					      : "On real hardware, firmware is the usual cause.");
	draft_remedy(draft, "In the firmware's set-up, pick the low-latency profile, and turn "
			    "off what polls: power capping, memory error polling and legacy USB. "
			    "This checks it with interrupts off, and stalls the CPU meanwhile:");
	advice_words(draft, "hwlatdetect --duration=30 --threshold=1 --cpu-list");
	advice_word_cpus(draft, &draft->candidate->cpus);
}
