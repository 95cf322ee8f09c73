/* Remedies that take a boot option. */

#include "diagnose/boot_change.h"
#include "diagnose/rule.h"
#include "host/boot_loader.h"

static const struct {
	const char *option;	    /* its general form */
	const char *before, *after; /* the words around the CPUs that get it */
} effects[ISOLATIONS] = {
	[ISOLATION_TICK] = { "nohz_full=CPUS", "stops the tick on", " while one thread runs" },
	[ISOLATION_DOMAIN] = { "isolcpus=domain,CPUS", "ends load balancing on", "" },
	[ISOLATION_MANAGED_IRQ] = { "isolcpus=managed_irq,CPUS", "keeps managed IRQs off",
				    " where they have another CPU" },
	[ISOLATION_RCU] = { "rcu_nocbs=CPUS", "hands the RCU callbacks of", " to movable threads" },
};

/* Unlike a label, the list is never cut. */
static void add_effect(struct buf *text, enum cmdline_isolation isolation,
		       const struct cpuset *cpus)
{
	buf_printf(text, "%s CPU%s ", effects[isolation].before, cpuset_count(cpus) > 1 ? "s" : "");
	cpuset_format(cpus, text);
	buf_puts(text, effects[isolation].after);
}

static void read_boot_loader(struct advice *advice, struct boot_loader *loader)
{
	/* The files that a container sees are its own. */
	if (!advice->tasks->in_pid_namespace || *advice->host->root)
		advice->failed |= boot_loader_read(advice->host, loader) < 0;
}

struct cpuset advice_saved_quiet(struct advice *advice)
{
	AUTO_BOOT_LOADER struct boot_loader loader = { 0 };

	read_boot_loader(advice, &loader);

	const char *saved = buf_str(&loader.options);
	struct cmdline_option isolcpus = boot_option_read(advice->host, saved, BOOT_ISOLCPUS);
	struct cmdline_option nohz_full = boot_option_read(advice->host, saved, BOOT_NOHZ_FULL);
	if (boot_option_gives(&isolcpus, ISOLATION_DOMAIN) ||
	    boot_option_gives(&isolcpus, ISOLATION_TICK))
		return cpuset_union(&isolcpus.cpus, &nohz_full.cpus);
	return nohz_full.cpus;
}

/* Options to set with one command. Start from `{ 0 }`. */
struct boot_command {
	struct buf arguments;
	struct buf script; /* writes each of them to its file for update-grub */
	size_t count;
};

static void boot_command_free(struct boot_command *command)
{
	buf_free(&command->arguments);
	buf_free(&command->script);
}
#define AUTO_BOOT_COMMAND __attribute__((cleanup(boot_command_free)))

static void add_argument(struct boot_command *command, const char *name, const char *argument)
{
	buf_printf(&command->arguments, "%s%s", command->count++ ? " " : "", argument);
	buf_printf(&command->script,
		   "echo GRUB_CMDLINE_LINUX=\\\"\\$GRUB_CMDLINE_LINUX %s\\\" > " GRUB_FILE_FORMAT
		   " && ",
		   argument, name);
}

static void give_command(struct advice *advice, const struct boot_command *command,
			 enum boot_tool tool)
{
	if (tool == BOOT_TOOL_GRUBBY) {
		advice_words(advice, "grubby --update-kernel=DEFAULT");
		advice_word(advice, "--args=%s", buf_str(&command->arguments));
	} else if (tool == BOOT_TOOL_UPDATE_GRUB) {
		advice_words(advice, "sh -c");
		advice_word(advice, "%supdate-grub", buf_str(&command->script));
	}
	advice->failed |= command->arguments.failed || command->script.failed;
}

static void explain_override(struct advice *advice, const struct boot_loader *loader)
{
	advice_remedy(
		advice,
		"%s sets GRUB_CMDLINE_LINUX anew, which undoes a file of quietcore's, so make "
		"the change there and run update-grub.",
		buf_str(&loader->last_reset));
}

static void advise_reboot(struct advice *advice, const char *arguments, enum boot_tool tool)
{
	advice_remedy(advice,
		      "The boot loader's settings already have %s; the change is pending until "
		      "the next boot%s.",
		      arguments, tool == BOOT_TOOL_GRUBBY ? "" : " after update-grub has run");
}

static void advise_partition(struct advice *advice)
{
	if (host_kernel_is_before(advice->host, 6, 1))
		advice_remedy(advice,
			      "Give the workload a cpuset with %s, and take that out of "
			      "all other cpusets.",
			      advice->where.text);
	else
		advice_remedy(advice, "Put %s in an isolated cpuset partition instead.",
			      advice->where.text);
}

static void explain_bystanders(struct advice *advice, const struct boot_change *change)
{
	AUTO_BUF struct buf effect = { 0 };
	bool has_both = change->steps[BOOT_ISOLCPUS].wanted.is_set &&
			change->steps[BOOT_NOHZ_FULL].wanted.is_set;

	add_effect(&effect, change->harm, &change->harmed);
	advice_remedy(advice, "No boot option is advised: %s, so the change also %s.",
		      has_both ? "isolcpus= and nohz_full= must have one list here"
			       : "the flags of isolcpus= hold for its whole list",
		      buf_str(&effect));
	advice->failed |= effect.failed;
}

static void explain_old_kernel(struct advice *advice)
{
	advice_remedy(advice,
		      "No boot option is advised: the flag managed_irq came with Linux 5.6, "
		      "and an older kernel may drop all of an isolcpus= that has it.");
}

static void explain_obstacle(struct advice *advice, const struct boot_change *change,
			     enum cmdline_isolation isolation)
{
	switch (change->obstacle) {
	case OBSTACLE_UNREADABLE:
		advice_remedy(advice,
			      "Add the CPUs that must be quiet to the boot option %s. There is no "
			      "command, as a present value is malformed, has an unknown flag, or "
			      "is given twice.",
			      effects[isolation].option);
		if (change->is_tied)
			advice_remedy(advice, "Give isolcpus= and nohz_full= the same list, or the "
					      "kernel drops one of them.");
		return;
	case OBSTACLE_VARIABLE:
		advice_remedy(
			advice,
			"Add the CPUs that must be quiet to the boot option %s. There is no "
			"command, as the boot loader's settings take a value from a variable.",
			effects[isolation].option);
		break;
	case OBSTACLE_OLD_KERNEL:
		explain_old_kernel(advice);
		break;
	case OBSTACLE_BYSTANDERS:
		explain_bystanders(advice, change);
		break;
	case OBSTACLE_PARTITION:
		advice_remedy(advice,
			      "No boot option is advised: isolcpus= would take %s from a cpuset "
			      "partition, which can make that invalid.",
			      cpuset_label(&change->harmed).text);
		break;
	case OBSTACLE_TOO_MANY:
		advice_remedy(advice, "No boot option is advised: with the CPUs that the options "
				      "list already, too few would be left for other work.");
		return;
	default:
		advice_remedy(advice, "No boot option is advised: the command line could become "
				      "longer than the kernel reads.");
		break;
	}
	if (isolation == ISOLATION_DOMAIN)
		advise_partition(advice);
}

static void explain_ignored(struct advice *advice, const struct boot_change *change)
{
	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++)
		if (change->steps[name].wanted.is_set && change->steps[name].is_ignored)
			advice_remedy(advice, "The kernel ignores the present %s=, as %s.",
				      boot_names[name],
				      advice->host->has_nohz_full
					      ? "isolcpus= and nohz_full= have different lists"
					      : "it is built without the flag nohz");
}

static void explain_gains(struct advice *advice, const struct boot_change *change)
{
	const char *lead = "That";

	for (enum cmdline_isolation isolation = 0; isolation < ISOLATIONS; isolation++) {
		AUTO_BUF struct buf effect = { 0 };

		if (cpuset_is_empty(&change->gained[isolation]))
			continue;
		add_effect(&effect, isolation, &change->gained[isolation]);
		advice_remedy(advice, "%s %s%s.", lead, buf_str(&effect),
			      isolation == ISOLATION_DOMAIN
				      ? ", so that only what you pin there runs there"
				      : "");
		advice->failed |= effect.failed;
		lead = "It also";
	}
}

static void explain_restored(struct advice *advice, const struct boot_change *change)
{
	for (enum cmdline_isolation isolation = 0; isolation < ISOLATIONS; isolation++) {
		AUTO_BUF struct buf effect = { 0 };

		if (cpuset_is_empty(&change->restored[isolation]))
			continue;
		add_effect(&effect, isolation, &change->restored[isolation]);
		advice_remedy(
			advice,
			"It undoes a change that is saved for the next boot, and so again %s.",
			buf_str(&effect));
		advice->failed |= effect.failed;
	}
}

/* Every option has its wanted value already, on the command line or for the next boot. */
static void explain_no_change(struct advice *advice, const struct boot_change *change,
			      enum boot_tool tool)
{
	AUTO_BUF struct buf argument = { 0 };
	enum cmdline_option_name shown = change->own;
	bool is_pending = false;

	for (enum cmdline_option_name name = 0; name < BOOT_NAMES && !is_pending; name++) {
		const struct boot_step *step = &change->steps[name];

		is_pending = step->wanted.is_set && !boot_option_equal(&step->running, &step->next);
		if (is_pending)
			shown = name;
	}
	boot_option_format(&change->steps[shown].wanted, shown, &argument);
	if (is_pending)
		advise_reboot(advice, buf_str(&argument), tool);
	else
		advice_remedy(advice,
			      "The command line already has %s, so no boot option can do more. If "
			      "the kernel has refused it, dmesg says why.",
			      buf_str(&argument));
	advice->failed |= argument.failed;
}

static void advise_change(struct advice *advice, const struct boot_change *change,
			  const struct boot_loader *loader)
{
	AUTO_BOOT_COMMAND struct boot_command command = { 0 };
	bool does_replace = false, can_set = true, is_overridden = false;
	bool keeps_offloading =
		change->own != BOOT_RCU_NOCBS && change->steps[BOOT_RCU_NOCBS].wanted.is_set;

	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++) {
		const struct boot_step *step = &change->steps[name];
		AUTO_BUF struct buf argument = { 0 };

		if (!step->wanted.is_set || boot_option_equal(&step->wanted, &step->next))
			continue;
		boot_option_format(&step->wanted, name, &argument);
		add_argument(&command, boot_names[name], buf_str(&argument));
		does_replace |= step->next.is_set;
		can_set &= step->next.is_plain &&
			   boot_loader_can_set(loader, advice->host, boot_names[name]);
		is_overridden |= boot_loader_is_overridden(loader, boot_names[name]);
		advice->failed |= argument.failed;
	}
	if (!command.count) {
		explain_no_change(advice, change, loader->tool);
		return;
	}
	advice_remedy(advice, "Boot with %s%s.", buf_str(&command.arguments),
		      does_replace ? " in place of the present value" : "");
	if (command.count > (keeps_offloading ? 2 : 1))
		advice_remedy(advice, "The kernel takes the two only with the same list.");
	explain_gains(advice, change);
	explain_restored(advice, change);
	if (keeps_offloading)
		advice_remedy(advice,
			      "This kernel offloads the RCU callbacks of all CPUs only until an "
			      "option names some, so rcu_nocbs= keeps that for the isolated ones.");
	if (is_overridden)
		explain_override(advice, loader);
	give_command(advice, &command, can_set ? loader->tool : BOOT_TOOL_NONE);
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

static void spot_offloader(void *found, UNUSED pid_t id, const struct task *task)
{
	*(bool *)found |= task->is_kernel && str_after(task->name, "rcuo");
}

static bool has_rcu_offloaders(const struct advice *advice)
{
	bool is_found = false;

	task_for_each_process(advice->tasks, spot_offloader, &is_found);
	return is_found;
}

/* With CONFIG_RCU_NOCB_CPU_DEFAULT_ALL, all CPUs are offloaded until an option names some. */
static bool offloads_all(const struct advice *advice)
{
	const struct host *host = advice->host;

	return !cmdline_has(host->identity.cmdline, boot_names[BOOT_RCU_NOCBS], NULL) &&
	       cpuset_is_empty(&host->nohz_full) && has_rcu_offloaders(advice);
}

static bool is_boot_cpu_alone(const struct cpuset *cpus)
{
	return cpuset_count(cpus) == 1 && cpuset_has(cpus, 0);
}

void advice_boot(struct advice *advice, enum cmdline_isolation isolation)
{
	AUTO_BOOT_LOADER struct boot_loader loader = { 0 };
	struct isolation_plan *plan = advice->plan;
	struct boot_change change;

	if (is_boot_cpu_alone(&advice->candidate->cpus)) {
		advice_remedy(advice, "CPU 0 boots the machine and keeps this work, so no boot "
				      "option is advised for it.");
		return;
	}
	if (isolation == ISOLATION_MANAGED_IRQ && !boot_takes_managed_irq(advice->host)) {
		explain_old_kernel(advice);
		return;
	}
	if (cpuset_is_empty(&plan->cpus) || (isolation == ISOLATION_DOMAIN && !plan->is_picked)) {
		advice_remedy(advice,
			      "The boot option %s %s the CPUs that must be quiet%s. Name just "
			      "those, with -c, to get the command.",
			      effects[isolation].option, effects[isolation].before,
			      effects[isolation].after);
		return;
	}

	read_boot_loader(advice, &loader);

	struct boot_request request = {
		.isolation = isolation,
		.cpus = &plan->cpus,
		.flags = plan->flags,
		.saved = buf_str(&loader.options),
		.is_picked = plan->is_picked,
		.offloads_all = offloads_all(advice),
	};
	boot_change_work_out(&change, advice->host, &request);
	explain_ignored(advice, &change);
	if (change.obstacle != OBSTACLE_NONE) {
		explain_obstacle(advice, &change, isolation);
		return;
	}
	share_flags(plan, &change);
	advise_change(advice, &change, &loader);
	if (cpuset_has(&advice->candidate->cpus, 0))
		advice_remedy(advice, "CPU 0 is left out, as it boots the machine.");
}

bool advice_isolate(struct advice *advice)
{
	struct cpuset open = cpuset_minus(&advice->candidate->cpus, &advice->host->isolated);

	if (cpuset_is_empty(&open) || is_boot_cpu_alone(&open) ||
	    cpuset_is_empty(&advice->elsewhere))
		return false;
	advice_boot(advice, ISOLATION_DOMAIN);
	return true;
}

void remedy_tick(struct advice *advice)
{
	if (advice->host->has_nohz_full)
		advice_boot(advice, ISOLATION_TICK);
	else
		advice_remedy(advice, "This kernel cannot stop the tick on a busy CPU. That takes "
				      "one built with CONFIG_NO_HZ_FULL, and the boot option "
				      "nohz_full.");
}

struct cpuset advice_rcu_offloaded(const struct advice *advice)
{
	const struct host *host = advice->host;
	struct cmdline_option option =
		boot_option_read(host, host->identity.cmdline, BOOT_RCU_NOCBS);

	if (offloads_all(advice))
		return host->present;
	/* A kernel that lacks the option ignores it. */
	if (!host->has_nohz_full && !has_rcu_offloaders(advice))
		return (struct cpuset){ 0 };
	return cpuset_union(&option.cpus, &host->nohz_full);
}

void remedy_rcu(struct advice *advice)
{
	if (advice->host->has_nohz_full || has_rcu_offloaders(advice))
		advice_boot(advice, ISOLATION_RCU);
	else
		advice_remedy(advice, "Offloading its callbacks takes a kernel built with "
				      "CONFIG_RCU_NOCB_CPU, and the boot option rcu_nocbs.");
}

void remedy_tsc_watchdog(struct advice *advice)
{
	AUTO_BOOT_LOADER struct boot_loader loader = { 0 };
	AUTO_BOOT_COMMAND struct boot_command command = { 0 };
	const char *running = advice->host->identity.cmdline;

	if (cmdline_has(running, "tsc", "nowatchdog") || cmdline_has(running, "tsc", "reliable")) {
		advice_remedy(advice, "The command line already exempts the TSC, so it checks "
				      "another clock, and nothing can be set against that.");
		return;
	}
	read_boot_loader(advice, &loader);
	if (cmdline_has(buf_str(&loader.options), "tsc", "nowatchdog")) {
		advise_reboot(advice, "tsc=nowatchdog", loader.tool);
		return;
	}
	advice_remedy(advice, "Boot with tsc=nowatchdog. That ends the check on every CPU, so the "
			      "kernel no longer notices if the TSC drifts.");
	/* tsc= may be given several times, and a command would replace the other values. */
	if (cmdline_has(running, "tsc", NULL) || cmdline_has(buf_str(&loader.options), "tsc", NULL))
		return;
	if (boot_loader_is_overridden(&loader, "tsc"))
		explain_override(advice, &loader);
	if (!boot_loader_can_set(&loader, advice->host, "tsc"))
		return;
	add_argument(&command, "tsc", "tsc=nowatchdog");
	give_command(advice, &command, loader.tool);
}
