/* The rule for the IRQs of devices, and the remedy for irqbalance, which moves them. */

#include "base/kfile.h"
#include "diagnose/boot_change.h"
#include "diagnose/rules/advise.h"
#include "diagnose/rules/rules.h"
#include "host/irq.h"
#include "remedy/access.h"

static void advise_managed(struct draft *draft, const struct cpuset *affinity)
{
	struct cpuset avoided = boot_managed_irq_cpus(draft->host);

	draft_remedy(draft,
		     "The kernel manages this IRQ's affinity, so it cannot be moved by hand.");
	/* isolcpus=managed_irq helps only if the IRQ's queue also serves a housekeeping CPU. */
	if (cpuset_overlaps(affinity, &draft->housekeeping) && !draft_is_within(draft, &avoided))
		advise_boot_option(draft, ISOLATION_MANAGED_IRQ);
	else
		draft_remedy(draft,
			     "It fires for I/O that is submitted from %s, so submit that I/O from "
			     "other CPUs.",
			     cpuset_label(affinity).text);
}

static void advise_fixed(struct draft *draft, const char *name)
{
	if (str_equal(name, "arm-pmu"))
		draft_remedy(draft, "This is the CPU's own interrupt for its hardware counters, so "
				    "it cannot be moved. It fires for each sample of a profiler, "
				    "and when a 32-bit counter overflows. Stop any profiler that "
				    "samples this CPU, and make counters 64 bits wide with the "
				    "term long, as in armv8_pmuv3/event=0x11,long/.");
	else
		draft_remedy(draft,
			     "This IRQ cannot be moved: either it is the CPU's own, or its "
			     "controller cannot steer it. The only remedy is to stop its source.");
}

/* Whether a restart alone would ban the candidate's CPUs, and lift no ban. */
static bool is_ban_pending(const struct draft *draft, const struct irqbalance *daemon)
{
	const struct irqbalance_ban *saved = &daemon->saved;
	struct cpuset lifted = cpuset_minus(&daemon->running.possible, &saved->certain);

	/* A mask that is not in the file comes from elsewhere, and would still win. */
	if (!saved->is_set || (daemon->running.is_mask && !saved->is_mask))
		return false;
	return draft_is_within(draft, &saved->certain) && cpuset_is_empty(&lifted);
}

/* The CPUs that the options for the next boot isolate, or make tickless. */
static struct cpuset isolated_at_next_boot(struct draft *draft)
{
	AUTO_BOOT_LOADER struct boot_loader loader = { 0 };

	draft_read_boot_loader(draft, &loader);

	const char *saved = buf_str(&loader.options);
	struct cmdline_option isolcpus = boot_option_read(draft->host, saved, BOOT_ISOLCPUS);
	struct cmdline_option nohz_full = boot_option_read(draft->host, saved, BOOT_NOHZ_FULL);
	if (boot_option_gives(&isolcpus, ISOLATION_DOMAIN) ||
	    boot_option_gives(&isolcpus, ISOLATION_TICK))
		return cpuset_union(&isolcpus.cpus, &nohz_full.cpus);
	return nohz_full.cpus;
}

void advise_irqbalance(struct draft *draft, const struct irqbalance *daemon)
{
	const struct irqbalance_ban *running = &daemon->running, *saved = &daemon->saved;
	const char *file = daemon->file ? daemon->file
					: "/etc/default/irqbalance or /etc/sysconfig/irqbalance";
	AUTO_BUF struct buf value = { 0 };

	if (daemon->is_hidden) {
		draft_remedy(draft,
			     "irqbalance's banned CPUs cannot be read here. Check as root that "
			     "they include %s.",
			     draft->where.text);
		return;
	}
	if (is_ban_pending(draft, daemon)) {
		draft_remedy(
			draft,
			"%s already bans %s, but the ban is pending until you restart irqbalance.",
			file, draft->where.text);
		return;
	}

	/* Banning all of the plan's CPUs makes every finding of a report give the same value. */
	struct cpuset banned = cpuset_union(&draft->candidate->cpus, &draft->context->plan.cpus);
	banned = cpuset_union(&banned, &running->possible);

	/* Without a variable, irqbalance would avoid the CPUs that the next boot isolates. */
	struct cpuset later = saved->is_set ? saved->possible : isolated_at_next_boot(draft);
	banned = cpuset_union(&banned, &later);

	struct cpuset left = cpuset_minus(&draft->host->online, &banned);
	if (cpuset_is_empty(&left)) {
		draft_remedy(draft,
			     "A ban on %s would leave irqbalance no CPU. Stop irqbalance, and set "
			     "the IRQs' affinities yourself.",
			     draft->where.text);
		return;
	}

	access_add_ban_variable(daemon, &banned, &value);
	draft_remedy(draft,
		     "Set %s in %s, and restart irqbalance. This value bans %s, and keeps every "
		     "ban that is in force.",
		     draft_text(draft, &value), file, cpuset_label(&banned).text);

	/* The present ban is not known if versions of irqbalance read the variable differently. */
	bool is_known = cpuset_equal(&running->certain, &running->possible);
	draft_change_cpus(draft, KNOB_IRQBALANCE_BAN, "", is_known ? &running->certain : NULL,
			  &banned);
}

static void warn_of_irqbalance(struct draft *draft)
{
	struct irqbalance daemon;
	int rc = irqbalance_read(draft->host, draft->context->tasks, &daemon);

	draft_check(draft, rc);
	if (rc < 0 || !daemon.is_running ||
	    (!daemon.is_hidden && draft_is_within(draft, &daemon.running.certain)))
		return;
	draft_remedy(
		draft,
		"irqbalance is running and may move the IRQ back, so deal with irqbalance first.");
	advise_irqbalance(draft, &daemon);
}

void advise_device_irq(struct draft *draft, int irq, const char *name)
{
	const char *root = draft->host->root;
	enum irq_kind kind = irq_kind_of(root, irq, name);
	struct cpuset affinity;
	char path[64];

	STR_FORMAT(path, "/proc/irq/%d/smp_affinity_list", irq);
	if (kind == IRQ_FIXED) {
		advise_fixed(draft, name);
		return;
	}
	if (kfile_cpus(root, &affinity, "%s", path) < 0) {
		draft_remedy(
			draft,
			"%s cannot be read here. Move the IRQ by writing to that file on the host.",
			path);
		return;
	}
	if (kind == IRQ_MANAGED) {
		advise_managed(draft, &affinity);
		return;
	}

	struct cpuset target = draft_destination(draft, &affinity);
	if (!cpuset_overlaps(&affinity, &draft->candidate->cpus) ||
	    cpuset_equal(&affinity, &target)) {
		draft_remedy(draft, "The IRQ has since been moved to %s. Measure again.",
			     cpuset_label(&affinity).text);
		return;
	}
	if (cpuset_is_empty(&target)) {
		draft_no_other_cpu(draft, "the IRQ");
		return;
	}
	draft_remedy(draft, "Move the IRQ to %s.", cpuset_label(&target).text);
	warn_of_irqbalance(draft);
	draft_move_irq(draft, irq, &target);
}

void rule_device_irq(struct draft *draft)
{
	AUTO_BUF struct buf name = { 0 };
	int irq = draft->candidate->key.irq;

	if (kfile_read(draft->host->root, &name, "/sys/kernel/irq/%d/actions", irq) < 0 ||
	    !name.length)
		buf_puts(&name, draft->candidate->cause->id.name);
	draft_summary(draft, "run", "IRQ %d (%s)", irq, buf_str(&name));
	advise_device_irq(draft, irq, buf_str(&name));
}
