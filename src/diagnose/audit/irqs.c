/* The audit's rules for where interrupts may go. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/audit/rules.h"
#include "host/irq.h"

/* IRQs that go to the audited CPUs. Start from `{ 0 }`. */
struct irqs {
	struct audit_offenders found;
	struct audit_offenders pending; /* moved, which takes effect at their next interrupt */
	struct buf numbers;		/* those found, as words of a shell's loop */
};

static void irqs_free(struct irqs *irqs)
{
	audit_offenders_free(&irqs->found);
	audit_offenders_free(&irqs->pending);
	buf_free(&irqs->numbers);
}
#define AUTO_IRQS __attribute__((cleanup(irqs_free)))

/* Returns whether it was added to those found. */
static bool inspect_irq(const struct draft *draft, int irq, enum irq_kind kind, struct irqs *irqs)
{
	const struct cpuset *audited = &draft->candidate->cpus;
	const char *root = draft->host->root;
	AUTO_BUF struct buf name = { 0 };
	struct cpuset allowed, effective;
	char label[80];

	if (kfile_cpus(root, &allowed, "/proc/irq/%d/smp_affinity_list", irq) < 0)
		return false;
	if (kfile_cpus(root, &effective, "/proc/irq/%d/effective_affinity_list", irq) < 0)
		effective = allowed;
	if (!cpuset_overlaps(&effective, audited))
		return false;

	/* One without a handler never fires. */
	bool is_named = kfile_read(root, &name, "/sys/kernel/irq/%d/actions", irq) == 0;
	if ((is_named && !name.length) || irq_kind_of(root, irq, buf_str(&name)) != kind)
		return false;
	/* A queue that serves only these CPUs is silent until they submit I/O. */
	if (kind == IRQ_MANAGED && !cpuset_overlaps(&allowed, &draft->housekeeping))
		return false;

	bool is_pending = !cpuset_overlaps(&allowed, audited);
	STR_FORMAT(label, is_named ? "%d (%s)" : "%d", irq, buf_str(&name));
	audit_offenders_add(is_pending ? &irqs->pending : &irqs->found, &effective, label);
	return !is_pending;
}

static int compare_paths(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static void find_irqs(struct draft *draft, enum irq_kind kind, struct irqs *irqs)
{
	AUTO_KFILE_LIST struct kfile_list all = kfile_glob(draft->host->root, "/proc/irq/[0-9]*");
	int first = -1, last = -1; /* of the unbroken run of numbers that is being gathered */
	int64_t irq;

	if (!all.count)
		audit_cannot_read(draft, "/proc/irq");
	ARRAY_SORT(all.paths, all.count, compare_paths);
	FOR_EACH(path, all.paths, all.count) {
		if (!parse_i64(strrchr(*path, '/') + 1, 0, INT32_MAX, &irq) ||
		    !inspect_irq(draft, (int)irq, kind, irqs))
			continue;
		if (first >= 0 && irq - 1 != last) {
			advice_add_range(&irqs->numbers, first, last);
			first = -1;
		}
		if (first < 0)
			first = (int)irq;
		last = (int)irq;
	}
	if (first >= 0)
		advice_add_range(&irqs->numbers, first, last);
}

void audit_irqs(struct draft *draft)
{
	AUTO_IRQS struct irqs irqs = { 0 };
	AUTO_BUF struct buf target = { 0 }, pending = { 0 };

	find_irqs(draft, IRQ_MOVABLE, &irqs);
	if (irqs.pending.count) {
		buf_printf(&pending,
			   "the move of %zu IRQ%s is pending until the next interrupt of each: %s",
			   irqs.pending.count, irqs.pending.count > 1 ? "s" : "",
			   buf_str(&irqs.pending.names));
		audit_note_pending(draft, buf_str(&pending));
	}
	if (!audit_narrow_to(draft, &irqs.found.cpus))
		return;
	draft_evidence(draft, "Device IRQs that go to %s (%zu): %s.", draft->where.text,
		       irqs.found.count, buf_str(&irqs.found.names));
	if (cpuset_is_empty(&draft->housekeeping)) {
		draft_no_other_cpu(draft, "them");
		return;
	}
	cpuset_format(&draft->housekeeping, &target);
	draft_remedy(draft, "Move them to %s; the boot option irqaffinity= does so for good.",
		     cpuset_label(&draft->housekeeping).text);
	advice_words(draft, "sh -c");
	advice_word(draft, "for n in%s; do echo %s > /proc/irq/$n/smp_affinity_list; done",
		    buf_str(&irqs.numbers), buf_str(&target));
	draft->failed |= irqs.numbers.failed || target.failed;
}

void audit_managed_irqs(struct draft *draft)
{
	AUTO_IRQS struct irqs irqs = { 0 };

	find_irqs(draft, IRQ_MANAGED, &irqs);
	if (!audit_narrow_to(draft, &irqs.found.cpus))
		return;
	draft_evidence(draft, "IRQs that the kernel places itself go to %s (%zu): %s.",
		       draft->where.text, irqs.found.count, buf_str(&irqs.found.names));
	advise_boot_option(draft, ISOLATION_MANAGED_IRQ);
}

void audit_irqbalance(struct draft *draft)
{
	struct irqbalance daemon;

	if (irqbalance_read(draft->host, draft->tasks, &daemon) < 0) {
		audit_cannot_read(draft, "irqbalance's environment");
		memory_note_shortage();
		return;
	}
	if (!daemon.is_running) {
		if (draft->tasks->in_pid_namespace ||
		    !kfile_exists(draft->host->root, "/proc/1/stat"))
			audit_cannot_read(draft, "the host's list of processes");
		return;
	}
	if (daemon.is_hidden) {
		audit_cannot_read(draft, "irqbalance's environment");
		return;
	}
	if (!audit_narrow_outside(draft, &daemon.running.certain))
		return;
	draft_evidence(draft, "irqbalance is running, and may move any IRQ to %s.",
		       draft->where.text);
	if (daemon.running.is_doubtful)
		draft_evidence(draft, "Its %s is empty or malformed, and so may ban nothing.",
			       daemon.running.is_mask ? IRQBALANCE_MASK : IRQBALANCE_LIST);
	else if (daemon.running.is_mask)
		draft_evidence(draft, "It obeys " IRQBALANCE_MASK ", and then reads no list.");
	advise_irqbalance(draft, &daemon);
}
