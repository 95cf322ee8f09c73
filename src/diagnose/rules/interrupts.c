/* Rules for IPIs, NMIs, the CPU's own interrupts, and softirqs. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/origin.h"
#include "diagnose/rules/advise.h"
#include "diagnose/rules/rules.h"
#include "result/kernel_functions.h"

#define IPI_EVENTS "/sys/kernel/tracing/events/ipi"

/* The hint that records who sends IPIs. Before Linux 6.4, only Arm has an event for that. */
static void record_senders(struct draft *draft)
{
	const struct host *host = draft->host;
	bool is_old = host_kernel_is_before(host, 6, 4);

	if (kfile_exists(host->root, IPI_EVENTS))
		is_old = !kfile_exists(host->root, IPI_EVENTS "/ipi_send_cpu");
	draft_hint(draft, "perf record -ag -e");
	draft_hint(draft, is_old ? "ipi:ipi_raise" : "ipi:ipi_send_cpu,ipi:ipi_send_cpumask");
	draft_hint(draft, "sleep 10");
}

/* Returns the sender's name, or NULL if that is not known. */
static const char *state_sender(struct draft *draft)
{
	const struct cause_detail *function = draft->candidate->function;
	const struct cause_detail *any =
		cause_top_detail(draft->candidate->cause, RELATION_SENT_BY);

	if (function && function->sender[0]) {
		draft_evidence(draft, "At least %ju of them were sent by %s.",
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

/* Returns false if no stack shows the sender's code. */
static bool state_sending_code(struct draft *draft)
{
	const struct cause_detail *function = draft->candidate->function;
	/* A function's sender is the main one only if it has the majority. */
	bool has_main_sender = function && function->sender_count > function->count / 2;

	return origin_state_code(draft, RELATION_SENT_BY, has_main_sender ? function->sender : NULL,
				 function ? function->name : NULL);
}

void advise_huge_pages(struct draft *draft)
{
	draft_remedy(draft, "Switch transparent huge pages off for the whole machine.");
	draft_set(draft, KNOB_HUGE_PAGES, "", "never");
}

void rule_tlb(struct draft *draft)
{
	AUTO_BUF struct buf huge_pages = { 0 };

	draft_summary(draft, "interrupt", "TLB shootdowns");

	const char *sender = state_sender(draft);
	bool has_code = state_sending_code(draft);
	if (sender && str_after(sender, KERNEL_SENDER_PREFIX "kcompactd") &&
	    draft_sysctl(draft, KNOB_COMPACTION, 0,
			 "Stop the kernel from compacting memory in the background."))
		return;
	if (sender && str_equal(sender, KERNEL_SENDER_PREFIX "khugepaged") &&
	    kfile_read(draft->host->root, &huge_pages, KNOB_HUGE_PAGES_FILE) == 0 &&
	    !strstr(buf_str(&huge_pages), "[never]")) {
		advise_huge_pages(draft);
		return;
	}
	draft_remedy(draft,
		     "A shootdown follows a change to memory that is mapped on this CPU, including "
		     "the kernel's own, so affinity does not stop it. Have the sender keep its "
		     "mappings instead of changing them.");
	if (has_code || !origin_needs_other_tool(draft, "see where it changes them"))
		return;
	if (sender) {
		record_senders(draft);
		return;
	}
	/* Reason 4 is the sending of a shootdown. */
	draft_hint(draft, "perf record -ag -e tlb:tlb_flush --filter");
	draft_hint_word(draft, "reason == 4");
	draft_hint(draft, "sleep 10");
}

static void advise_wakeups(struct draft *draft)
{
	if (draft_workload_wakeups(draft) > draft->candidate->count / 2)
		draft_remedy(draft,
			     "The workload's own threads woke about as often, so these IPIs most "
			     "likely signal those wake-ups, and nothing needs to be moved.");
	else
		draft_remedy(draft, "Most of these IPIs signal that a thread was woken on this "
				    "CPU. Move that thread, unless it is part of your workload.");
}

/* Returns the sender's name, or NULL if that is not known. */
static const char *state_ipis(struct draft *draft)
{
	const char *function = draft->candidate->key.name;

	draft_summary(draft, "interrupt", "%s IPIs%s%s", draft->candidate->cause->id.name,
		      *function ? " for " : "", function);
	return state_sender(draft);
}

void rule_reschedule_ipi(struct draft *draft)
{
	state_ipis(draft);
	state_sending_code(draft);
	advise_wakeups(draft);
}

void rule_ipi(struct draft *draft)
{
	const char *sender = state_ipis(draft);
	bool has_code = state_sending_code(draft);

	if (kernel_function_purpose(draft->candidate->key.name) == PURPOSE_WAKEUP) {
		advise_wakeups(draft);
	} else if (sender || has_code) {
		draft_remedy(draft, "IPIs cannot be moved, so stop the sender or the operation "
				    "that sends them.");
		if (!has_code && origin_needs_other_tool(draft, "see which code sends them"))
			record_senders(draft);
	} else {
		draft_remedy(draft, "IPIs cannot be moved, and the sender of these is not known "
				    "(on x86, tracing it needs Linux 6.4). Look for a program that "
				    "reads this CPU's counters, MSRs or frequency.");
	}
}

void advise_nmi_watchdog(struct draft *draft)
{
	draft_sysctl(draft, KNOB_NMI_WATCHDOG, 0, "Switch the NMI watchdog off.");
}

static bool has_nmi_watchdog(const struct draft *draft)
{
	const char *root = draft->host->root;
	struct cpuset covered;
	int64_t is_on;

	if (kfile_number(root, &is_on, "/proc/sys/kernel/nmi_watchdog") < 0 || !is_on)
		return false;
	return kfile_cpus(root, &covered, "/proc/sys/kernel/watchdog_cpumask") < 0 ||
	       cpuset_overlaps(&covered, &draft->candidate->cpus);
}

void rule_nmi(struct draft *draft)
{
	const struct cause_detail *handler =
		cause_top_detail(draft->candidate->cause, RELATION_FUNCTION);

	draft_summary(draft, "handler run", "NMIs");
	if (handler)
		draft_evidence(draft, "Most of that time was spent in %s.", handler->name);
	/* Every handler runs for each NMI, so the slowest one need not be the source. */
	if (has_nmi_watchdog(draft)) {
		advise_nmi_watchdog(draft);
		return;
	}
	draft_remedy(draft, "The NMI watchdog is off on %s.", draft->where.text);
	if (handler && str_after(handler->name, "ghes_"))
		draft_remedy(draft,
			     "That handler asks the firmware for hardware errors at each NMI. Look "
			     "for errors in dmesg and in the firmware's event log. If there are "
			     "none, look for a profiler that samples this CPU.");
	else
		draft_remedy(draft, "Look for a profiler that samples this CPU, or for a growing "
				    "log of hardware errors.");
}

void rule_cpu_interrupt(struct draft *draft)
{
	static const struct {
		const char *names, *words;
	} known_vectors[] = {
		{ "threshold_apic deferred_error_apic",
		  "It reports hardware errors that were corrected or deferred, most often in "
		  "memory. Find the failing part in dmesg or with rasdaemon, and replace it." },
		{ "thermal_apic", "It reports that the CPU crossed a temperature or power limit. "
				  "Check fans, airflow and the heat sink, or switch turbo off." },
		{ "error_apic spurious_apic",
		  "It reports a fault in the delivery of interrupts. Look for APIC messages in "
		  "dmesg, and for a firmware update." },
	};
	const char *name = draft->candidate->key.name;

	draft_summary(draft, "run", "The interrupt %s", name);
	draft_remedy(draft, "The CPU raises this interrupt itself, so it cannot be moved.");
	FOR_EACH(known, known_vectors, ARRAY_SIZE(known_vectors))
		if (str_has_word(known->names, name))
			draft_remedy(draft, "%s", known->words);
}

void rule_rcu(struct draft *draft)
{
	struct cpuset offloaded = diagnose_rcu_offloaded_cpus(draft->context);

	draft_summary(draft, "run", "RCU");
	if (draft_is_within(draft, &offloaded))
		draft_remedy(draft, "RCU callbacks are already offloaded. The remaining work "
				    "tracks grace periods, and ends when the tick stops.");
	else
		advise_rcu_nocbs(draft);
}

/* `path` is that of a receive queue's rps_cpus. */
static void set_steering(struct draft *draft, const char *path, const struct cpuset *cpus)
{
	const char *start = path + strlen(KNOB_NET_FOLDER);
	AUTO_BUF struct buf queue = { 0 };

	buf_add(&queue, start, strrchr(start, '/') - start);
	draft_set_cpus(draft, KNOB_RPS_MASK, draft_text(draft, &queue), cpus);
}

/* Returns false if no queue steers packets to the candidate's CPUs. */
static bool advise_steering(struct draft *draft)
{
	const char *root = draft->host->root, *first = NULL;
	AUTO_KFILE_LIST struct kfile_list queues =
		kfile_glob(root, KNOB_NET_FOLDER "*/queues/rx-*/rps_cpus");
	AUTO_BUF struct buf state = { 0 };
	struct cpuset mask, target;
	size_t count = 0;

	FOR_EACH(path, queues.paths, queues.count) {
		kfile_read(root, &state, "%.*s/operstate",
			   (int)(strstr(*path, "/queues/rx-") - *path), *path);
		kfile_mask(root, &mask, "%s", *path);
		if (str_equal(buf_str(&state), "down") ||
		    !cpuset_overlaps(&mask, &draft->candidate->cpus))
			continue;
		if (!first) {
			first = *path;
			target = cpuset_common(&mask, &draft->housekeeping);
		}
		count++;
	}
	if (!first)
		return false;
	draft_remedy(draft, "Packet steering (RPS) sends this work to %s.", draft->where.text);
	if (count > 1) {
		draft_remedy(draft,
			     "%zu queues steer packets there, such as %s. Remove %s from the masks "
			     "of the busy device's queues.",
			     count, first, draft->where.text);
	} else {
		draft_remedy(draft, "Remove %s from the queue's mask.", draft->where.text);
		set_steering(draft, first, &target);
	}
	return true;
}

static void advise_timer_softirq(struct draft *draft, const char *start_event)
{
	const struct cause_detail *armer = origin_state(draft, RELATION_ARMED_BY, NULL);

	if (draft_sysctl(draft, KNOB_TIMER_MIGRATION, 1,
			 "Let the kernel move timers that are not pinned."))
		return;
	draft_remedy(draft, "This softirq runs timers that were started on this CPU.");
	if (advise_origin(draft, armer))
		return;
	draft_remedy(draft, "Move the threads and IRQs that start them, unless they are part of "
			    "your workload.");
	if (!armer)
		advise_unknown_armer(draft, "find them", start_event);
}

static void advise_raiser(struct draft *draft)
{
	const struct cause_detail *raiser = origin_state(draft, RELATION_RAISED_BY, NULL);

	if (advise_origin(draft, raiser))
		return;
	draft_remedy(draft, "A softirq runs on the CPU where it is raised: by a device's IRQ, by "
			    "packet steering, or by a thread that sends data. Move that source, "
			    "unless it is part of your workload.");
	if (!raiser && origin_needs_other_tool(draft, "find the source"))
		draft_hint_record(draft, "irq:softirq_raise");
}

void rule_softirq(struct draft *draft)
{
	const char *name = draft->candidate->key.name;

	draft_summary(draft, "run", "The %s softirq", name);
	if (draft->candidate->was_steered && advise_steering(draft))
		return;
	if (str_equal(name, "SCHED")) {
		draft_remedy(draft, "This softirq does the scheduler's load balancing.");
		if (!advise_isolation(draft))
			draft_remedy(draft, "No further setting reduces it here.");
	} else if (str_equal(name, "TIMER")) {
		advise_timer_softirq(draft, "timer:timer_start");
	} else if (str_equal(name, "HRTIMER")) {
		advise_timer_softirq(draft, "timer:hrtimer_start");
	} else {
		advise_raiser(draft);
	}
}
