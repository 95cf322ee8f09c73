/* Plans the boot options, merged with those that are in force or saved for the next boot. */
#include <string.h>

#include "diagnose/boot_change.h"
#include "diagnose/context.h"
#include "host/boot_loader.h"
#include "host/cgroup.h"
#include "tune/planner.h"

static const char *const goals[ISOLATIONS] = {
	[ISOLATION_TICK] = "stop the tick",
	[ISOLATION_DOMAIN] = "end load balancing",
	[ISOLATION_MANAGED_IRQ] = "move managed IRQs",
	[ISOLATION_RCU] = "offload RCU callbacks",
};

static const char *const obstacles[] = {
	[OBSTACLE_UNREADABLE] = "a present value is malformed or given twice",
	[OBSTACLE_VARIABLE] = "the boot loader takes a present value from a variable",
	[OBSTACLE_OLD_KERNEL] = "this kernel is too old for it",
	[OBSTACLE_OTHER_CPUS] = "that would also change CPUs that you have not named",
	[OBSTACLE_PARTITION] = "that would break a cpuset partition",
	[OBSTACLE_TOO_MANY] = "too few CPUs would be left for other work",
	[OBSTACLE_TOO_LONG] = "the command line could become too long",
};

/* The options as far as they are planned. Each step sees them as if they were saved already. */
struct boot_draft {
	struct cmdline_option options[BOOT_NAMES];
	struct boot_loader loader;
	struct boot_request request;
};

static void boot_draft_free(struct boot_draft *draft)
{
	boot_loader_free(&draft->loader);
}

static void format_saved(const struct boot_draft *draft, struct buf *out)
{
	const char *cursor = buf_str(&draft->loader.options);
	struct cmdline_word word;

	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++)
		if (draft->options[name].is_set) {
			boot_option_format(&draft->options[name], name, out);
			buf_puts(out, " ");
		}
	while (cmdline_next(&cursor, &word))
		for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++)
			if (!draft->options[name].is_set && str_equal(word.name, boot_names[name]))
				buf_printf(out, word.has_value ? "%s=\"%s\" " : "%s ", word.name,
					   word.value);
}

static void add_isolation(struct planner *planner, struct boot_draft *draft,
			  enum cmdline_isolation isolation)
{
	AUTO_BUF struct buf saved = { 0 };
	struct boot_request request = draft->request;
	struct boot_change change;

	format_saved(draft, &saved);
	request.isolation = isolation;
	request.saved = buf_str(&saved);
	boot_change_plan(&change, planner->host, &request);
	if (change.obstacle != OBSTACLE_NONE) {
		planner_note(planner, "No boot option is planned to %s, because %s.",
			     goals[isolation], obstacles[change.obstacle]);
		return;
	}
	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++)
		if (change.steps[name].wanted.is_set)
			draft->options[name] = change.steps[name].wanted;
}

static int add_option(struct planner *planner, const char *name, const char *value,
		      bool is_in_force)
{
	AUTO_BUF struct buf old_value = { 0 };
	int rc = knob_read(knob_get(KNOB_BOOT_OPTION), planner->host, name, &old_value);

	if (is_in_force && planner->purpose == TUNE_FOR_NOW)
		return 0;
	if (!tune_changes_add(&planner->plan->boot_options, KNOB_BOOT_OPTION, name,
			      rc == 0 ? buf_str(&old_value) : NULL, value))
		return error_no_memory(planner->err);
	return 0;
}

static int add_isolations(struct planner *planner, const struct cpuset *cpus)
{
	const struct host *host = planner->host;
	struct diagnose_context context =
		diagnose_context_make(host, &planner->tasks, NULL, cpus, CPU_CHOICE_PICKED);
	__attribute__((cleanup(boot_draft_free))) struct boot_draft draft = {
		.request = { .cpus = cpus,
			     .is_picked = true,
			     .offloads_all = diagnose_rcu_offloads_all(&context),
			     .replaces_our_partition = true },
	};

	if (boot_loader_read(host, &draft.loader) < 0)
		return error_no_memory(planner->err);
	if (!planner->request->balances)
		add_isolation(planner, &draft, ISOLATION_DOMAIN);
	add_isolation(planner, &draft, ISOLATION_MANAGED_IRQ);
	if (host->has_nohz_full)
		add_isolation(planner, &draft, ISOLATION_TICK);
	else
		planner_note(planner,
			     "This kernel cannot stop the tick: it lacks CONFIG_NO_HZ_FULL.");
	if (!draft.request.offloads_all &&
	    (host->has_nohz_full || diagnose_has_rcu_offloaders(&context)))
		add_isolation(planner, &draft, ISOLATION_RCU);

	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++) {
		struct cmdline_option running =
			boot_option_read(host, host->identity.cmdline, name);
		AUTO_BUF struct buf argument = { 0 };

		if (!draft.options[name].is_set)
			continue;
		boot_option_format(&draft.options[name], name, &argument);
		if (argument.failed)
			return error_no_memory(planner->err);

		int rc = add_option(planner, boot_names[name], strchr(argument.data, '=') + 1,
				    boot_option_equal(&running, &draft.options[name]));
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int add_irq_affinity(struct planner *planner)
{
	const struct tune_plan *plan = planner->plan;
	AUTO_BUF struct buf old_value = { 0 }, value = { 0 };
	struct cpuset old_cpus = { 0 };
	struct error ignored;

	if (knob_read(knob_get(KNOB_BOOT_OPTION), planner->host, "irqaffinity", &old_value) == 0)
		cpuset_parse(buf_str(&old_value), &old_cpus, &ignored);

	struct cpuset cpus = cpuset_common(&old_cpus, &plan->housekeeping);
	if (cpuset_is_empty(&cpus))
		cpus = plan->housekeeping;
	cpuset_format(&cpus, &value);
	return add_option(planner, "irqaffinity", buf_str(&value), cpuset_equal(&cpus, &old_cpus));
}

int plan_boot_options(struct planner *planner)
{
	const char *running = planner->host->identity.cmdline;
	struct cpuset cpus = planner->plan->quiet;
	int rc = 0;

	if (!planner_wants(planner, KNOB_BOOT_OPTION))
		return 0;
	/* The kernel refuses or ignores these options for the boot CPU. */
	cpuset_remove(&cpus, 0);
	if (!cpuset_is_empty(&cpus))
		rc = add_isolations(planner, &cpus);
	if (rc == 0 && planner_wants(planner, KNOB_DEFAULT_IRQ_AFFINITY))
		rc = add_irq_affinity(planner);
	for (size_t i = 0; i < TUNE_BOOT_EXTRAS && rc == 0; i++) {
		const struct tune_boot_extra *extra = &tune_boot_extras[i];

		if (!planner->request->choice.extras[i])
			continue;
		planner_note(planner, "%s needs a reboot. %s", extra->name, extra->danger);
		rc = add_option(
			planner, extra->option, extra->value,
			cmdline_has(running, extra->option, *extra->value ? extra->value : NULL));
	}
	return rc;
}
