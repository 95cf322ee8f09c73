/* Remedies for the IRQs of devices, and for irqbalance, which moves them. */

#include "base/kfile.h"
#include "diagnose/boot_change.h"
#include "diagnose/rule.h"
#include "host/irq.h"

static void advise_managed(struct advice *advice, const struct cpuset *affinity)
{
	struct cpuset avoided = boot_managed_irq_cpus(advice->host);

	advice_remedy(advice, "The kernel manages this IRQ, so it cannot be moved.");
	/* That flag helps only a queue that also serves a CPU which is not isolated. */
	if (cpuset_overlaps(affinity, &advice->elsewhere) && !advice_is_within(advice, &avoided))
		advice_boot(advice, ISOLATION_MANAGED_IRQ);
	else
		advice_remedy(advice,
			      "It fires for I/O that is submitted from %s; do that elsewhere.",
			      cpuset_label(affinity).text);
}

static void advise_fixed(struct advice *advice, const char *name)
{
	if (str_equal(name, "arm-pmu"))
		advice_remedy(advice,
			      "This is the CPU's own interrupt for its hardware counters, so it "
			      "cannot be moved. It fires for each sample of a profiler, and when a "
			      "32-bit counter overflows. Stop what samples this CPU, and count "
			      "with the term long, as in armv8_pmuv3/event=0x11,long/.");
	else
		advice_remedy(advice, "This IRQ is the CPU's own, or its controller cannot steer "
				      "it, so it cannot be moved. Only its source can be stopped.");
}

/* Whether a restart alone would ban the suspect's CPUs, and lift no ban. */
static bool is_ban_pending(const struct advice *advice, const struct irqbalance *daemon)
{
	const struct irqbalance_ban *saved = &daemon->saved;
	struct cpuset lifted = cpuset_minus(&daemon->running.possible, &saved->certain);

	/* A mask that is not in the file comes from elsewhere, and would still win. */
	if (!saved->is_set || (daemon->running.is_mask && !saved->is_mask))
		return false;
	return advice_is_within(advice, &saved->certain) && cpuset_is_empty(&lifted);
}

void remedy_irqbalance(struct advice *advice, const struct irqbalance *daemon)
{
	const struct irqbalance_ban *running = &daemon->running, *saved = &daemon->saved;
	const char *file = daemon->file ? daemon->file
					: "/etc/default/irqbalance or /etc/sysconfig/irqbalance";
	AUTO_BUF struct buf value = { 0 };

	if (daemon->is_hidden) {
		advice_remedy(advice,
			      "Its bans cannot be read here; check as root that they include %s.",
			      advice->where.text);
		return;
	}
	if (is_ban_pending(advice, daemon)) {
		advice_remedy(advice,
			      "%s already bans %s; that is pending until irqbalance is "
			      "restarted.",
			      file, advice->where.text);
		return;
	}

	/* With all of the plan's CPUs, each finding of a report gives the same value. */
	struct cpuset banned = cpuset_union(&advice->candidate->cpus, &advice->plan->cpus);
	banned = cpuset_union(&banned, &running->possible);

	/* Without a variable, irqbalance would avoid what the next boot sets aside. */
	struct cpuset later = saved->is_set ? saved->possible : advice_saved_quiet(advice);
	banned = cpuset_union(&banned, &later);

	struct cpuset left = cpuset_minus(&advice->host->online, &banned);
	if (cpuset_is_empty(&left)) {
		advice_remedy(advice,
			      "A ban on %s would leave irqbalance no CPU. Stop it, and "
			      "place the IRQs yourself.",
			      advice->where.text);
		return;
	}

	bool as_mask = !daemon->has_list || running->is_mask || saved->is_mask;
	(as_mask ? cpuset_format_mask : cpuset_format)(&banned, &value);
	advice_remedy(advice,
		      "Set %s=%s in %s, and restart irqbalance. That bans %s, and keeps every ban "
		      "that is in force.",
		      as_mask ? IRQBALANCE_MASK : IRQBALANCE_LIST, buf_str(&value), file,
		      cpuset_label(&banned).text);
	advice->failed |= value.failed;
}

static void warn_of_irqbalance(struct advice *advice)
{
	struct irqbalance daemon;

	advice->failed |= irqbalance_read(advice->host, advice->tasks, &daemon) < 0;
	if (!daemon.is_running ||
	    (!daemon.is_hidden && advice_is_within(advice, &daemon.running.certain)))
		return;
	advice_remedy(advice, "irqbalance is running and may move it back, so see to that first.");
	remedy_irqbalance(advice, &daemon);
}

void advise_device(struct advice *advice)
{
	AUTO_BUF struct buf name = { 0 };
	const char *root = advice->host->root;
	int irq = advice->candidate->number;
	struct cpuset affinity;
	char path[64];

	STR_FORMAT(path, "/proc/irq/%d/smp_affinity_list", irq);
	if (kfile_read(root, &name, "/sys/kernel/irq/%d/actions", irq) < 0 || !name.length)
		buf_puts(&name, advice->candidate->cause->id.name);
	advice_state(advice, "device-irq", "run", "IRQ %d (%s)", irq, buf_str(&name));

	enum irq_kind kind = irq_kind_of(root, irq, buf_str(&name));
	if (kind == IRQ_FIXED) {
		advise_fixed(advice, buf_str(&name));
		return;
	}
	if (kfile_cpus(root, &affinity, "%s", path) < 0) {
		advice_remedy(advice,
			      "%s cannot be read here; move the IRQ through it on the host.", path);
		return;
	}
	if (kind == IRQ_MANAGED) {
		advise_managed(advice, &affinity);
		return;
	}

	struct cpuset target = advice_target(advice, &affinity);
	if (!cpuset_overlaps(&affinity, &advice->candidate->cpus) ||
	    cpuset_equal(&affinity, &target)) {
		advice_remedy(advice, "It has since been moved to %s; measure again.",
			      cpuset_label(&affinity).text);
		return;
	}
	if (cpuset_is_empty(&target)) {
		remedy_no_other_cpu(advice, "it");
		return;
	}
	advice_remedy(advice, "Move it to %s.", cpuset_label(&target).text);
	warn_of_irqbalance(advice);
	advice_write_cpus(advice, &target, false, path);
}
