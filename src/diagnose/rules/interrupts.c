/* Remedies for IPIs, NMIs and softirqs, and for time that the kernel never saw. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/rule.h"
#include "result/kernel_functions.h"

#define IPI_EVENTS "/sys/kernel/tracing/events/ipi"

/* The command that records who sends IPIs. Before Linux 6.4 only Arm traces that, in its own way.
 */
static void record_senders(struct advice *advice)
{
	const struct host *host = advice->host;
	bool is_old = host_kernel_is_before(host, 6, 4);

	if (kfile_exists(host->root, IPI_EVENTS))
		is_old = !kfile_exists(host->root, IPI_EVENTS "/ipi_send_cpu");
	advice_words(advice, "perf record -ag -e");
	advice_words(advice, is_old ? "ipi:ipi_raise" : "ipi:ipi_send_cpu,ipi:ipi_send_cpumask");
	advice_words(advice, "sleep 10");
}

/* Returns the sender's name, or NULL if that is not known. */
static const char *state_sender(struct advice *advice)
{
	const struct cause_detail *function = advice->candidate->function;
	const struct cause_detail *any =
		cause_top_detail(advice->candidate->cause, RELATION_SENT_BY);

	if (function && function->sender[0]) {
		advice_evidence(advice, "At least %ju were sent by %s.",
				(uintmax_t)function->sender_count, function->sender);
		return function->sender;
	}
	if (function || !any)
		return NULL;
	advice_evidence(advice, "Of all %ju %s IPIs, %ju were sent by %s.",
			(uintmax_t)advice->candidate->cause->count,
			advice->candidate->cause->id.name, (uintmax_t)any->count, any->name);
	return any->name;
}

void remedy_huge_pages(struct advice *advice)
{
	advice_remedy(advice, "Switch transparent huge pages off for the whole machine. No program "
			      "then gets new ones, neither at a page fault nor through madvise, "
			      "which can slow those that use much memory.");
	advice_words(advice, "sh -c");
	advice_word(advice, "echo never > " HUGE_PAGES_FILE);
}

void advise_tlb(struct advice *advice)
{
	AUTO_BUF struct buf huge_pages = { 0 };

	advice_state(advice, "tlb-shootdown", "interrupt", "TLB shootdowns");

	const char *sender = state_sender(advice);
	if (sender && str_after(sender, KERNEL_SENDER_PREFIX "kcompactd") &&
	    advice_sysctl(advice, "vm.compaction_proactiveness", 0,
			  "Stop the kernel from compacting memory ahead of need."))
		return;
	if (sender && str_equal(sender, KERNEL_SENDER_PREFIX "khugepaged") &&
	    kfile_read(advice->host->root, &huge_pages, HUGE_PAGES_FILE) == 0 &&
	    !strstr(buf_str(&huge_pages), "[never]")) {
		remedy_huge_pages(advice);
		return;
	}
	advice_remedy(advice, "They follow changes to memory that is mapped on this CPU, the "
			      "kernel's own included, and affinity does not stop them. Have the "
			      "sender keep its mappings instead of changing them. This shows where "
			      "it does that:");
	if (sender) {
		record_senders(advice);
		return;
	}
	/* Reason 4 is the sending of a shootdown. */
	advice_words(advice, "perf record -ag -e tlb:tlb_flush --filter");
	advice_word(advice, "reason == 4");
	advice_words(advice, "sleep 10");
}

static void advise_wakeups(struct advice *advice)
{
	if (advice_workload_wakeups(advice) > advice->candidate->count / 2)
		advice_remedy(advice, "The workload's own threads woke about as often, so these "
				      "most likely announce that, and nothing needs to be moved.");
	else
		advice_remedy(advice, "Most announce a thread that was woken on this CPU. Unless "
				      "it is your workload's, move that thread.");
}

void advise_ipi(struct advice *advice)
{
	const char *function = advice->candidate->name;

	advice_state(advice, "ipi", "interrupt", "%s IPIs%s%s", advice->candidate->cause->id.name,
		     *function ? " for " : "", function);

	const char *sender = state_sender(advice);
	if (str_equal(advice->candidate->cause->id.name, "reschedule") ||
	    kernel_function_purpose(function) == PURPOSE_WAKEUP) {
		advise_wakeups(advice);
	} else if (sender) {
		advice_remedy(advice,
			      "They cannot be moved; stop the sender, or what it does. This "
			      "shows where it sends them:");
		record_senders(advice);
	} else {
		advice_remedy(advice, "They cannot be moved, and their sender is not known (x86 "
				      "traces it from Linux 6.4). Common senders read this CPU's "
				      "counters, MSRs or frequency.");
	}
}

void remedy_nmi_watchdog(struct advice *advice)
{
	advice_sysctl(
		advice, "kernel.nmi_watchdog", 0,
		"Switch the NMI watchdog off. That holds for every CPU, so a hard lockup then "
		"goes unreported.");
}

static bool has_nmi_watchdog(const struct advice *advice)
{
	const char *root = advice->host->root;
	struct cpuset watched;
	int64_t is_on;

	if (kfile_number(root, &is_on, "/proc/sys/kernel/nmi_watchdog") < 0 || !is_on)
		return false;
	return kfile_cpus(root, &watched, "/proc/sys/kernel/watchdog_cpumask") < 0 ||
	       cpuset_overlaps(&watched, &advice->candidate->cpus);
}

void advise_nmi(struct advice *advice)
{
	const struct cause_detail *handler =
		cause_top_detail(advice->candidate->cause, RELATION_FUNCTION);

	advice_state(advice, "nmi", "handler run", "NMIs");
	if (handler)
		advice_evidence(advice, "Most of it was in %s.", handler->name);
	/* Every handler runs for each NMI, so the slowest one need not be the source. */
	if (has_nmi_watchdog(advice)) {
		remedy_nmi_watchdog(advice);
		return;
	}
	advice_remedy(advice, "The NMI watchdog is off on %s.", advice->where.text);
	if (handler && str_after(handler->name, "ghes_"))
		advice_remedy(
			advice,
			"That handler asks the firmware for hardware errors at each NMI. Look "
			"for errors in dmesg and in the firmware's event log; if there are "
			"none, look for a profiler that samples this CPU.");
	else
		advice_remedy(advice, "Look for a profiler that samples this CPU, or for a "
				      "hardware error log that fills.");
}

void advise_cpu_interrupt(struct advice *advice)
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
	const char *name = advice->candidate->name;

	advice_state(advice, "cpu-interrupt", "run", "The interrupt %s", name);
	advice_remedy(advice, "The CPU raises this itself, so it cannot be moved.");
	FOR_EACH(known, known_vectors, ARRAY_SIZE(known_vectors))
		if (str_has_word(known->names, name))
			advice_remedy(advice, "%s", known->words);
}

void advise_rcu(struct advice *advice)
{
	struct cpuset offloaded = advice_rcu_offloaded(advice);

	advice_state(advice, "rcu-callbacks", "run", "RCU");
	if (advice_is_within(advice, &offloaded))
		advice_remedy(advice, "Callbacks are already offloaded. What is left reports to "
				      "grace periods, and ends when the tick stops.");
	else
		remedy_rcu(advice);
}

static bool advise_steering(struct advice *advice)
{
	const char *root = advice->host->root, *first = NULL;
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
		    !cpuset_overlaps(&mask, &advice->candidate->cpus) || count++)
			continue;
		first = *path;
		target = cpuset_common(&mask, &advice->elsewhere);
	}
	if (!first)
		return false;
	advice_remedy(advice, "Packet steering (RPS) sends this work to %s.", advice->where.text);
	if (count > 1) {
		advice_remedy(advice,
			      "%zu queues have that in their mask, such as %s; take it out of "
			      "those of the busy device.",
			      count, first);
	} else {
		advice_remedy(advice, "Take that out of the queue's mask.");
		advice_write_cpus(advice, &target, true, first);
	}
	return true;
}

void advise_softirq(struct advice *advice)
{
	const char *name = advice->candidate->name;

	advice_state(advice, "softirq", "run", "The %s softirq", name);
	if (advice->candidate->was_steered && advise_steering(advice))
		return;
	if (str_equal(name, "SCHED")) {
		advice_remedy(advice, "This is load balancing.");
		if (!advice_isolate(advice))
			advice_remedy(advice, "Nothing more can be set against it here.");
	} else if (str_equal(name, "TIMER") || str_equal(name, "HRTIMER")) {
		if (advice_sysctl(advice, "kernel.timer_migration", 1,
				  "Let the kernel move timers that are not pinned."))
			return;
		advice_remedy(advice, "It runs timers that were started on this CPU, so move the "
				      "threads and IRQs that start them, unless they are your "
				      "workload's. This shows them:");
		advice_record(advice, *name == 'H' ? "timer:hrtimer_start" : "timer:timer_start");
	} else {
		advice_remedy(advice,
			      "It runs where it is raised: by a device's IRQ, by packet "
			      "steering, or by a thread that sends. Move that one, unless it is "
			      "your workload's. This shows which it is:");
		advice_record(advice, "irq:softirq_raise");
	}
}

void advise_unexplained(struct advice *advice)
{
	uint64_t smis = 0, steal_ns = 0;
	bool has_smis = true, has_steal = true;

	FOR_EACH(cpu, advice->result->noise.cpus, advice->result->noise.cpu_count) {
		if (!cpuset_has(&advice->candidate->cpus, cpu->cpu))
			continue;
		has_smis &= !noise_cpu_absent(cpu, "smi_count");
		has_steal &= !noise_cpu_absent(cpu, "steal_ns");
		smis = MAX(smis, cpu->smi_count); /* one SMI stops every CPU */
		steal_ns += cpu->steal_ns;
	}

	bool is_hypervisor = steal_ns || (advice->host->is_virtual && !smis);
	advice_state(advice, is_hypervisor ? "hypervisor" : "firmware", "gap",
		     "Something that the kernel did not see");
	if (has_smis)
		advice_evidence(advice, "SMIs counted: %ju.", (uintmax_t)smis);
	if (steal_ns)
		advice_evidence(advice, "Steal time was %s.", duration_label(steal_ns).text);
	else if (has_steal && is_hypervisor)
		advice_evidence(advice, "Steal time was under its step of 10 ms.");
	if (is_hypervisor) {
		advice_remedy(advice,
			      "This is a virtual machine, and nothing inside it can stop "
			      "that. On its host, give each vCPU a quiet core of its own, or "
			      "ask for a dedicated instance.");
		return;
	}
	if (advice->host->may_be_virtual)
		advice_remedy(advice, "If this is a virtual machine, suspect its host, and give "
				      "each vCPU a quiet core there.");
	advice_remedy(advice, has_smis && !smis ? "No SMI did it, so suspect frequency changes, "
						  "which stop the core briefly."
						: "On real hardware, firmware is the usual cause.");
	advice_remedy(advice, "In the firmware's set-up, pick the low-latency profile, and turn "
			      "off what polls: power capping, memory error polling and legacy USB. "
			      "This checks it with interrupts off, and stalls the CPU meanwhile:");
	advice_words(advice, "hwlatdetect --duration=30 --threshold=1 --cpu-list");
	advice_word_cpus(advice, &advice->candidate->cpus);
}
