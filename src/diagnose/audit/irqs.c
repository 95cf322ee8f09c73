/* The audit's rules for where interrupts may go. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/audit/rules.h"
#include "diagnose/rules/advise.h"
#include "host/irq.h"

/* IRQs that go to the audited CPUs. Start from `{ 0 }`. */
struct irqs {
	struct audit_offenders found;
	struct audit_offenders pending; /* moved, with effect from their next interrupt */
	int *numbers;			/* of those found, in ascending order */
	size_t number_count;
};

static void irqs_free(struct irqs *irqs)
{
	audit_offenders_free(&irqs->found);
	audit_offenders_free(&irqs->pending);
	free(irqs->numbers);
}
#define AUTO_IRQS __attribute__((cleanup(irqs_free)))

/* Returns whether the IRQ was added to `irqs->found`. */
static bool inspect_irq(const struct draft *draft, int irq, enum irq_kind kind, struct irqs *irqs)
{
	const struct cpuset *audited = &draft->candidate->cpus;
	const char *root = draft->host->root;
	AUTO_BUF struct buf name = { 0 };
	struct cpuset allowed, effective;
	char label[80];

	if (kfile_cpus(root, &allowed, "/proc/irq/%d/smp_affinity_list", irq) < 0)
		return false;
	irq_read_effective(root, irq, &effective);
	if (!cpuset_overlaps(&effective, audited))
		return false;

	/* An IRQ without a handler never fires. */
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

static void find_irqs(struct audit_inspection *inspection, enum irq_kind kind, struct irqs *irqs)
{
	struct draft *draft = &inspection->draft;
	AUTO_KFILE_LIST struct kfile_list folders = irq_list(draft->host->root);
	int64_t irq;

	if (!folders.count)
		audit_cannot_read(inspection, "/proc/irq");
	FOR_EACH(path, folders.paths, folders.count) {
		if (!parse_i64(strrchr(*path, '/') + 1, 0, INT32_MAX, &irq) ||
		    !inspect_irq(draft, (int)irq, kind, irqs))
			continue;

		int *number = ARRAY_PUSH(irqs->numbers, irqs->number_count);
		if (!number) {
			draft_check(draft, -ENOMEM);
			return;
		}
		*number = (int)irq;
	}
}

void audit_irqs(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	AUTO_IRQS struct irqs irqs = { 0 };

	find_irqs(inspection, IRQ_MOVABLE, &irqs);
	if (irqs.pending.count)
		STR_FORMAT(inspection->check->reason,
			   "the move of %zu IRQ%s is pending until the next interrupt of each: %s",
			   irqs.pending.count, irqs.pending.count > 1 ? "s" : "",
			   draft_text(draft, &irqs.pending.names));
	if (!audit_narrow_to(inspection, &irqs.found.cpus))
		return;
	draft_evidence(draft, "%zu device IRQ%s delivered to %s: %s.", irqs.found.count,
		       irqs.found.count == 1 ? " is" : "s are", draft->where.text,
		       draft_text(draft, &irqs.found.names));
	if (cpuset_is_empty(&draft->housekeeping)) {
		draft_no_other_cpu(draft, "device IRQs");
		return;
	}
	draft_remedy(draft,
		     "Move each of these IRQs to %s. To keep them there after a reboot, use the "
		     "boot option irqaffinity=.",
		     cpuset_label(&draft->housekeeping).text);
	FOR_EACH(irq, irqs.numbers, irqs.number_count)
		draft_move_irq(draft, *irq, &draft->housekeeping);
	draft->style.always_loops = true;
}

void audit_default_irq_affinity(struct audit_inspection *inspection)
{
	const char *path = knob_get(KNOB_DEFAULT_IRQ_AFFINITY)->path;
	struct draft *draft = &inspection->draft;
	struct cpuset mask;

	if (kfile_mask(draft->host->root, &mask, "%s", path) < 0)
		audit_cannot_read(inspection, path);
	if (!audit_narrow_to(inspection, &mask))
		return;
	draft_evidence(draft, "An IRQ that a driver sets up from now on may go to %s.",
		       draft->where.text);

	struct cpuset target = draft_destination(draft, &mask);
	if (cpuset_is_empty(&target)) {
		draft_no_other_cpu(draft, "such IRQs");
		return;
	}
	draft_remedy(draft, "Make %s the default for new IRQs.", cpuset_label(&target).text);
	draft_set_cpus(draft, KNOB_DEFAULT_IRQ_AFFINITY, "", &target);
}

void audit_managed_irqs(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	AUTO_IRQS struct irqs irqs = { 0 };

	find_irqs(inspection, IRQ_MANAGED, &irqs);
	if (!audit_narrow_to(inspection, &irqs.found.cpus))
		return;
	draft_evidence(draft,
		       "%zu managed IRQ%s, whose affinity only the kernel can set, %s delivered to "
		       "%s: %s.",
		       irqs.found.count, irqs.found.count == 1 ? "" : "s",
		       irqs.found.count == 1 ? "is" : "are", draft->where.text,
		       draft_text(draft, &irqs.found.names));
	advise_boot_option(draft, ISOLATION_MANAGED_IRQ);
}

void audit_irqbalance(struct audit_inspection *inspection)
{
	struct draft *draft = &inspection->draft;
	struct irqbalance daemon;
	int rc = irqbalance_read(draft->host, draft->context->tasks, &daemon);

	if (rc < 0) {
		draft_check(draft, rc);
		return;
	}
	if (!daemon.is_running) {
		if (draft->context->tasks->in_pid_namespace ||
		    !kfile_exists(draft->host->root, "/proc/1/stat"))
			audit_cannot_read(inspection, "the host's list of processes");
		return;
	}
	if (daemon.is_hidden) {
		audit_cannot_read(inspection, "irqbalance's environment");
		return;
	}
	if (!audit_narrow_outside(inspection, &daemon.running.certain))
		return;
	draft_evidence(draft, "irqbalance is running, and may move any IRQ to %s.",
		       draft->where.text);
	if (daemon.running.is_doubtful)
		draft_evidence(draft, "Its %s is empty or malformed, and so may ban nothing.",
			       daemon.running.is_mask ? IRQBALANCE_MASK : IRQBALANCE_LIST);
	else if (daemon.running.is_mask)
		draft_evidence(draft, "It obeys " IRQBALANCE_MASK
				      ", and therefore ignores " IRQBALANCE_LIST ".");
	advise_irqbalance(draft, &daemon);
}
