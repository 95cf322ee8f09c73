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
static bool inspect_irq(const struct advice *advice, int irq, enum irq_kind kind, struct irqs *irqs)
{
	const struct cpuset *audited = &advice->candidate->cpus;
	const char *root = advice->host->root;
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
	if (kind == IRQ_MANAGED && !cpuset_overlaps(&allowed, &advice->elsewhere))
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

static void find_irqs(struct advice *advice, enum irq_kind kind, struct irqs *irqs)
{
	AUTO_KFILE_LIST struct kfile_list all = kfile_glob(advice->host->root, "/proc/irq/[0-9]*");
	int first = -1, last = -1; /* of the unbroken run of numbers that is being gathered */
	int64_t irq;

	if (!all.count)
		audit_cannot_read(advice, "/proc/irq");
	ARRAY_SORT(all.paths, all.count, compare_paths);
	FOR_EACH(path, all.paths, all.count) {
		if (!parse_i64(strrchr(*path, '/') + 1, 0, INT32_MAX, &irq) ||
		    !inspect_irq(advice, (int)irq, kind, irqs))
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

void audit_irqs(struct advice *advice)
{
	AUTO_IRQS struct irqs irqs = { 0 };
	AUTO_BUF struct buf target = { 0 }, pending = { 0 };

	find_irqs(advice, IRQ_MOVABLE, &irqs);
	if (irqs.pending.count) {
		buf_printf(&pending,
			   "the move of %zu IRQ%s is pending until the next interrupt of each: %s",
			   irqs.pending.count, irqs.pending.count > 1 ? "s" : "",
			   buf_str(&irqs.pending.names));
		audit_note_pending(advice, buf_str(&pending));
	}
	if (!audit_blame(advice, &irqs.found.cpus))
		return;
	advice_evidence(advice, "Device IRQs that go to %s (%zu): %s.", advice->where.text,
			irqs.found.count, buf_str(&irqs.found.names));
	if (cpuset_is_empty(&advice->elsewhere)) {
		remedy_no_other_cpu(advice, "them");
		return;
	}
	cpuset_format(&advice->elsewhere, &target);
	advice_remedy(advice, "Move them to %s; the boot option irqaffinity= does so for good.",
		      cpuset_label(&advice->elsewhere).text);
	advice_words(advice, "sh -c");
	advice_word(advice, "for n in%s; do echo %s > /proc/irq/$n/smp_affinity_list; done",
		    buf_str(&irqs.numbers), buf_str(&target));
	advice->failed |= irqs.numbers.failed || target.failed;
}

void audit_managed_irqs(struct advice *advice)
{
	AUTO_IRQS struct irqs irqs = { 0 };

	find_irqs(advice, IRQ_MANAGED, &irqs);
	if (!audit_blame(advice, &irqs.found.cpus))
		return;
	advice_evidence(advice, "IRQs that the kernel places itself go to %s (%zu): %s.",
			advice->where.text, irqs.found.count, buf_str(&irqs.found.names));
	advice_boot(advice, ISOLATION_MANAGED_IRQ);
}

void audit_irqbalance(struct advice *advice)
{
	struct irqbalance daemon;

	if (irqbalance_read(advice->host, advice->tasks, &daemon) < 0) {
		audit_cannot_read(advice, "irqbalance's environment");
		memory_note_shortage();
		return;
	}
	if (!daemon.is_running) {
		if (advice->tasks->in_pid_namespace ||
		    !kfile_exists(advice->host->root, "/proc/1/stat"))
			audit_cannot_read(advice, "the host's list of processes");
		return;
	}
	if (daemon.is_hidden) {
		audit_cannot_read(advice, "irqbalance's environment");
		return;
	}
	if (!audit_blame_outside(advice, &daemon.running.certain))
		return;
	advice_evidence(advice, "irqbalance is running, and may move any IRQ to %s.",
			advice->where.text);
	if (daemon.running.is_doubtful)
		advice_evidence(advice, "Its %s is empty or malformed, and so may ban nothing.",
				daemon.running.is_mask ? IRQBALANCE_MASK : IRQBALANCE_LIST);
	else if (daemon.running.is_mask)
		advice_evidence(advice, "It obeys " IRQBALANCE_MASK ", and then reads no list.");
	remedy_irqbalance(advice, &daemon);
}
