/* Remedies that need a boot option. boot_change.c works out the options; this file words them. */

#include <string.h>

#include "diagnose/boot_change.h"
#include "diagnose/rules/advise.h"

static const struct {
	const char *option;	    /* its general form */
	const char *before, *after; /* the words around the CPUs that get it */
} effects[ISOLATIONS] = {
	[ISOLATION_TICK] = { "nohz_full=CPUS", "stops the tick on", " while one thread runs" },
	[ISOLATION_DOMAIN] = { "isolcpus=domain,CPUS", "ends load balancing on", "" },
	[ISOLATION_MANAGED_IRQ] = { "isolcpus=managed_irq,CPUS", "keeps managed IRQs off",
				    " where they have another CPU to go to" },
	[ISOLATION_RCU] = { "rcu_nocbs=CPUS", "hands the RCU callbacks of", " to movable threads" },
};

/* The user must see every CPU that changes, so this does not use a label, which may be cut. */
static void add_effect(struct buf *text, enum cmdline_isolation isolation,
		       const struct cpuset *cpus)
{
	buf_printf(text, "%s CPU%s ", effects[isolation].before, cpuset_count(cpus) > 1 ? "s" : "");
	cpuset_format(cpus, text);
	buf_puts(text, effects[isolation].after);
}

static void explain_override(struct draft *draft, const struct boot_loader *loader)
{
	draft_remedy(draft,
		     "%s overwrites GRUB_CMDLINE_LINUX, which would undo a separate file for this "
		     "option. Make the change in that file, and run update-grub.",
		     buf_str(&loader->last_reset));
}

static void advise_reboot(struct draft *draft, const char *arguments, enum boot_tool tool)
{
	draft_remedy(draft,
		     "The boot loader's settings already have %s. The change is pending until the "
		     "next boot%s.",
		     arguments, tool == BOOT_TOOL_GRUBBY ? "" : " after update-grub has run");
}

static void advise_partition(struct draft *draft)
{
	if (host_kernel_is_before(draft->host, 6, 1))
		draft_remedy(
			draft,
			"Give the workload a cpuset with %s, and remove %s from all other cpusets.",
			draft->where.text, draft->where.text);
	else
		draft_remedy(draft, "Put %s in an isolated cpuset partition instead.",
			     draft->where.text);
}

static void explain_other_cpus(struct draft *draft, const struct boot_change *change)
{
	AUTO_BUF struct buf effect = { 0 };
	bool has_both = change->steps[BOOT_ISOLCPUS].wanted.is_set &&
			change->steps[BOOT_NOHZ_FULL].wanted.is_set;

	add_effect(&effect, change->side_effect, &change->affected);
	draft_remedy(draft, "No boot option is advised: %s, so such a change also %s.",
		     has_both
			     ? "isolcpus= and nohz_full= must have one list of CPUs on this machine"
			     : "the flags of isolcpus= apply to its whole list",
		     draft_text(draft, &effect));
}

static void explain_old_kernel(struct draft *draft)
{
	draft_remedy(draft,
		     "No boot option is advised: the flag managed_irq came with Linux 5.6, and an "
		     "older kernel may ignore the whole isolcpus= option if it has that flag.");
}

static void explain_obstacle(struct draft *draft, const struct boot_change *change,
			     enum cmdline_isolation isolation)
{
	switch (change->obstacle) {
	case OBSTACLE_UNREADABLE:
		draft_remedy(draft,
			     "Add the latency-critical CPUs to the boot option %s by hand. There "
			     "is no command, because a present value is malformed, has an unknown "
			     "flag, or is given twice.",
			     effects[isolation].option);
		if (change->is_tied)
			draft_remedy(draft, "Give isolcpus= and nohz_full= the same list, or the "
					    "kernel ignores one of them.");
		return;
	case OBSTACLE_VARIABLE:
		draft_remedy(
			draft,
			"Add the latency-critical CPUs to the boot option %s by hand. There is no "
			"command, because the boot loader's settings take a value from a variable.",
			effects[isolation].option);
		break;
	case OBSTACLE_OLD_KERNEL:
		explain_old_kernel(draft);
		break;
	case OBSTACLE_OTHER_CPUS:
		explain_other_cpus(draft, change);
		break;
	case OBSTACLE_PARTITION:
		draft_remedy(draft,
			     "No boot option is advised: isolcpus= would take %s from a cpuset "
			     "partition, which can make the partition invalid.",
			     cpuset_label(&change->affected).text);
		break;
	case OBSTACLE_TOO_MANY:
		draft_remedy(draft,
			     "No boot option is advised: together with the CPUs that the options "
			     "already list, too few CPUs would be left for other work.");
		return;
	default:
		draft_remedy(draft, "No boot option is advised: the command line could become "
				    "longer than the kernel reads.");
		break;
	}
	if (isolation == ISOLATION_DOMAIN)
		advise_partition(draft);
}

static void explain_ignored(struct draft *draft, const struct boot_change *change)
{
	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++)
		if (change->steps[name].wanted.is_set && change->steps[name].is_ignored)
			draft_remedy(draft, "The kernel ignores the present %s=, because %s.",
				     boot_names[name],
				     draft->host->has_nohz_full
					     ? "isolcpus= and nohz_full= have different lists"
					     : "it was built without support for the flag nohz");
}

static void explain_gains(struct draft *draft, const struct boot_change *change)
{
	const char *lead = "This";

	for (enum cmdline_isolation isolation = 0; isolation < ISOLATIONS; isolation++) {
		AUTO_BUF struct buf effect = { 0 };

		if (cpuset_is_empty(&change->gained[isolation]))
			continue;
		add_effect(&effect, isolation, &change->gained[isolation]);
		draft_remedy(draft, "%s %s%s.", lead, draft_text(draft, &effect),
			     isolation == ISOLATION_DOMAIN
				     ? ", so that only the threads that you pin there run there"
				     : "");
		lead = "It also";
	}
}

static void explain_restored(struct draft *draft, const struct boot_change *change)
{
	for (enum cmdline_isolation isolation = 0; isolation < ISOLATIONS; isolation++) {
		AUTO_BUF struct buf effect = { 0 };

		if (cpuset_is_empty(&change->restored[isolation]))
			continue;
		add_effect(&effect, isolation, &change->restored[isolation]);
		draft_remedy(
			draft,
			"It reverts a change that is saved for the next boot, and so again %s.",
			draft_text(draft, &effect));
	}
}

/* Every option already has its wanted value, on the running command line or for the next boot. */
static void explain_no_change(struct draft *draft, const struct boot_change *change,
			      enum boot_tool tool)
{
	AUTO_BUF struct buf argument = { 0 };
	enum cmdline_option_name shown = change->own;
	bool is_pending = false;

	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++) {
		const struct boot_step *step = &change->steps[name];

		if (step->wanted.is_set && !boot_option_equal(&step->running, &step->next)) {
			is_pending = true;
			shown = name;
			break;
		}
	}
	boot_option_format(&change->steps[shown].wanted, shown, &argument);
	if (is_pending)
		advise_reboot(draft, draft_text(draft, &argument), tool);
	else
		draft_remedy(draft,
			     "The command line already has %s, so no boot option can do more. If "
			     "the kernel has refused it, dmesg says why.",
			     draft_text(draft, &argument));
}

/* `argument` is like "nohz_full=2-3", and the action takes only its value. */
static void set_option(struct draft *draft, const char *name, const struct buf *argument)
{
	const char *equals = strchr(draft_text(draft, argument), '=');

	if (equals)
		draft_set(draft, KNOB_BOOT_OPTION, name, equals + 1);
}

static void advise_change(struct draft *draft, const struct boot_change *change,
			  const struct boot_loader *loader)
{
	AUTO_BUF struct buf arguments = { 0 };
	int count = 0;
	bool does_replace = false, can_set = true, is_overridden = false;
	bool keeps_offloading =
		change->own != BOOT_RCU_NOCBS && change->steps[BOOT_RCU_NOCBS].wanted.is_set;

	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++) {
		const struct boot_step *step = &change->steps[name];
		AUTO_BUF struct buf argument = { 0 };

		if (!step->wanted.is_set || boot_option_equal(&step->wanted, &step->next))
			continue;
		boot_option_format(&step->wanted, name, &argument);
		buf_printf(&arguments, "%s%s", count ? " " : "", draft_text(draft, &argument));
		count++;
		set_option(draft, boot_names[name], &argument);
		does_replace |= step->next.is_set;
		can_set &= step->next.is_plain &&
			   boot_loader_can_set(loader, draft->host, boot_names[name]);
		is_overridden |= boot_loader_is_overridden(loader, boot_names[name]);
	}
	if (!count) {
		explain_no_change(draft, change, loader->tool);
		return;
	}
	draft_remedy(draft, "Boot with %s%s.", draft_text(draft, &arguments),
		     does_replace ? " in place of the present value" : "");
	if (count > (keeps_offloading ? 2 : 1))
		draft_remedy(
			draft,
			"The kernel accepts isolcpus= and nohz_full= only with the same list.");
	explain_gains(draft, change);
	explain_restored(draft, change);
	if (keeps_offloading)
		draft_remedy(
			draft,
			"This kernel offloads the RCU callbacks of all CPUs only as long as no "
			"option names any, so rcu_nocbs= keeps the isolated CPUs offloaded.");
	if (is_overridden)
		explain_override(draft, loader);
	if (can_set)
		draft->style.boot_tool = loader->tool;
}

/* Keeps the findings of one report from giving different values of isolcpus=. */
static void share_flags(struct isolation_plan *plan, const struct boot_change *change)
{
	const struct cmdline_option *isolcpus = &change->steps[BOOT_ISOLCPUS].wanted;

	if (!isolcpus->is_set)
		return;
	if (plan->flags && plan->flags != isolcpus->isolations)
		plan->is_outdated = true;
	plan->flags = isolcpus->isolations;
}

static bool is_boot_cpu_alone(const struct cpuset *cpus)
{
	return cpuset_count(cpus) == 1 && cpuset_has(cpus, 0);
}

void advise_boot_option(struct draft *draft, enum cmdline_isolation isolation)
{
	AUTO_BOOT_LOADER struct boot_loader loader = { 0 };
	struct isolation_plan *plan = &draft->context->plan;
	struct boot_change change;

	if (is_boot_cpu_alone(&draft->candidate->cpus)) {
		draft_remedy(draft, "CPU 0 is the boot CPU and has to keep this work, so no boot "
				    "option is advised for it.");
		return;
	}
	if (isolation == ISOLATION_MANAGED_IRQ && !boot_takes_managed_irq(draft->host)) {
		explain_old_kernel(draft);
		return;
	}
	if (cpuset_is_empty(&plan->cpus) || (isolation == ISOLATION_DOMAIN && !plan->is_picked)) {
		draft_remedy(draft,
			     "The boot option %s %s the CPUs that it lists%s. To get the command, "
			     "name only the latency-critical CPUs with -c.",
			     effects[isolation].option, effects[isolation].before,
			     effects[isolation].after);
		return;
	}

	draft_read_boot_loader(draft, &loader);

	struct boot_request request = {
		.isolation = isolation,
		.cpus = &plan->cpus,
		.flags = plan->flags,
		.saved = buf_str(&loader.options),
		.is_picked = plan->is_picked,
		.offloads_all = diagnose_rcu_offloads_all(draft->context),
	};
	boot_change_plan(&change, draft->host, &request);
	explain_ignored(draft, &change);
	if (change.obstacle != OBSTACLE_NONE) {
		explain_obstacle(draft, &change, isolation);
		return;
	}
	share_flags(plan, &change);
	advise_change(draft, &change, &loader);
	if (cpuset_has(&draft->candidate->cpus, 0))
		draft_remedy(draft, "CPU 0 is left out, because it is the boot CPU.");
}

bool advise_isolation(struct draft *draft)
{
	struct cpuset balanced = cpuset_minus(&draft->candidate->cpus, &draft->host->isolated);

	if (cpuset_is_empty(&balanced) || is_boot_cpu_alone(&balanced) ||
	    cpuset_is_empty(&draft->housekeeping))
		return false;
	advise_boot_option(draft, ISOLATION_DOMAIN);
	return true;
}

void advise_nohz_full(struct draft *draft)
{
	if (draft->host->has_nohz_full)
		advise_boot_option(draft, ISOLATION_TICK);
	else
		draft_remedy(
			draft,
			"This kernel cannot stop the tick on a busy CPU. To stop it, use a kernel "
			"built with CONFIG_NO_HZ_FULL, and boot with the option nohz_full.");
}

void advise_rcu_nocbs(struct draft *draft)
{
	if (draft->host->has_nohz_full || diagnose_has_rcu_offloaders(draft->context))
		advise_boot_option(draft, ISOLATION_RCU);
	else
		draft_remedy(draft, "To offload RCU callbacks, use a kernel built with "
				    "CONFIG_RCU_NOCB_CPU, and boot with the option rcu_nocbs.");
}

static void set_plain_option(struct draft *draft, const struct boot_loader *loader,
			     const char *name, const char *value)
{
	draft_set(draft, KNOB_BOOT_OPTION, name, value);
	if (boot_loader_is_overridden(loader, name))
		explain_override(draft, loader);
	if (boot_loader_can_set(loader, draft->host, name))
		draft->style.boot_tool = loader->tool;
}

void advise_full_preemption(struct draft *draft)
{
	AUTO_BOOT_LOADER struct boot_loader loader = { 0 };

	draft_read_boot_loader(draft, &loader);
	if (cmdline_has(buf_str(&loader.options), "preempt", "full")) {
		advise_reboot(draft, "preempt=full", loader.tool);
		return;
	}
	draft_remedy(
		draft,
		"Keep that thread off %s, or boot with preempt=full. That applies to every CPU, "
		"and costs throughput where threads contend for the kernel's locks.",
		draft->where.text);
	set_plain_option(draft, &loader, "preempt", "full");
}

void advise_skew_tick(struct draft *draft)
{
	AUTO_BOOT_LOADER struct boot_loader loader = { 0 };

	draft_read_boot_loader(draft, &loader);
	if (cmdline_has(buf_str(&loader.options), "skew_tick", "1")) {
		advise_reboot(draft, "skew_tick=1", loader.tool);
		return;
	}
	draft_remedy(draft, "If the tick has to stay, boot with skew_tick=1, which spreads the "
			    "ticks of all CPUs and costs some power.");
	set_plain_option(draft, &loader, "skew_tick", "1");
}

void advise_tsc_watchdog(struct draft *draft)
{
	AUTO_BOOT_LOADER struct boot_loader loader = { 0 };
	const char *running = draft->host->identity.cmdline;

	if (cmdline_has(running, "tsc", "nowatchdog") || cmdline_has(running, "tsc", "reliable")) {
		draft_remedy(draft, "The command line already exempts the TSC, so the kernel is "
				    "checking another clock, and no setting stops that.");
		return;
	}
	draft_read_boot_loader(draft, &loader);
	if (cmdline_has(buf_str(&loader.options), "tsc", "nowatchdog")) {
		advise_reboot(draft, "tsc=nowatchdog", loader.tool);
		return;
	}
	draft_remedy(draft, "Boot with tsc=nowatchdog. This stops the check on every CPU, so the "
			    "kernel no longer notices if the TSC drifts.");
	/* tsc= may be given several times, and an action would replace the other values. */
	if (cmdline_has(running, "tsc", NULL) || cmdline_has(buf_str(&loader.options), "tsc", NULL))
		return;
	set_plain_option(draft, &loader, "tsc", "nowatchdog");
}
