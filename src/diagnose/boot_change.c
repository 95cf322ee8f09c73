/* Merges the running, the saved and the wanted values of isolcpus=, nohz_full= and rcu_nocbs=. */

#include "diagnose/boot_change.h"

#include <string.h>

#include "base/kfile.h"
#include "host/cgroup.h"

/* No command isolates so many CPUs that less than this part is left for housekeeping. */
#define SPARE_ONE_IN 16
/* The longest command line on x86 and arm64, and the room that our names and flags take in it. */
#define CMDLINE_LIMIT 2047
#define NAMES_LENGTH 64

bool boot_can_isolate(const struct host *host, const struct cpuset *cpus)
{
	struct cpuset added = cpuset_minus(cpus, &host->quiet);
	struct cpuset left = cpuset_minus(&host->online, &host->quiet);

	left = cpuset_minus(&left, cpus);
	return cpuset_is_empty(&added) ||
	       cpuset_count(&left) * SPARE_ONE_IN >= cpuset_count(&host->online);
}

/* A CPU without the tick still takes ordinary work, so it counts for what is left here. */
static bool can_end_balancing(const struct host *host, const struct cpuset *cpus)
{
	struct cpuset balanced = cpuset_minus(&host->online, &host->isolated);
	struct cpuset left = cpuset_minus(&balanced, cpus);

	return !cpuset_overlaps(cpus, &balanced) ||
	       cpuset_count(&left) * SPARE_ONE_IN >= cpuset_count(&host->online);
}

/*
 * The flag came with Linux 5.6, and a kernel without it drops the whole option. Distributions
 * backport it, which shows if the running option has it and has isolated CPUs.
 */
bool boot_takes_managed_irq(const struct host *host)
{
	if (!host_kernel_is_before(host, 5, 6))
		return true;

	struct cmdline_option running =
		boot_option_read(host, host->identity.cmdline, BOOT_ISOLCPUS);
	return boot_option_gives(&running, ISOLATION_MANAGED_IRQ) &&
	       !cpuset_is_empty(&host->isolated_at_boot);
}

/* What the kernel has made of the running isolcpus= and nohz_full=. */
struct running_state {
	bool has_one_list;
	bool is_ignored[BOOT_NAMES];
	struct cpuset managed_irq;
};

/*
 * Before Linux 5.18 the two options share one list, and later they do if isolcpus= has the flag
 * nohz. If their lists then differ, the kernel drops the whole of the second option.
 */
static struct running_state read_running_state(const struct host *host)
{
	const char *line = host->identity.cmdline;
	struct cmdline_option isolcpus = boot_option_read(host, line, BOOT_ISOLCPUS);
	struct cmdline_option nohz_full = boot_option_read(host, line, BOOT_NOHZ_FULL);
	struct running_state state = { .has_one_list = !host_kernel_is_from(host, 5, 18) };
	bool has_nohz_flag = boot_option_gives(&isolcpus, ISOLATION_TICK);
	enum cmdline_option_name second =
		isolcpus.position > nohz_full.position ? BOOT_ISOLCPUS : BOOT_NOHZ_FULL;
	bool do_differ = !cpuset_is_empty(&isolcpus.cpus) && !cpuset_is_empty(&nohz_full.cpus) &&
			 !cpuset_equal(&isolcpus.cpus, &nohz_full.cpus);
	bool is_doubtful = false;

	if (!host->has_nohz_full) {
		state.is_ignored[BOOT_ISOLCPUS] = has_nohz_flag;
	} else if (do_differ && has_nohz_flag) {
		state.is_ignored[second] = true;
	} else if (do_differ && state.has_one_list) {
		/*
		 * Distributions backport the separate lists. sysfs shows whether the second option
		 * took effect, unless its only flag is managed_irq.
		 */
		if (!cpuset_is_empty(second == BOOT_ISOLCPUS ? &host->isolated_at_boot
							     : &host->nohz_full))
			state.has_one_list = false;
		else if (second == BOOT_NOHZ_FULL || boot_option_gives(&isolcpus, ISOLATION_DOMAIN))
			state.is_ignored[second] = true;
		else
			is_doubtful = true;
	}
	if (boot_option_gives(&isolcpus, ISOLATION_MANAGED_IRQ) &&
	    !state.is_ignored[BOOT_ISOLCPUS] && !is_doubtful && boot_takes_managed_irq(host))
		state.managed_irq = isolcpus.cpus;
	return state;
}

struct cpuset boot_managed_irq_cpus(const struct host *host)
{
	return read_running_state(host).managed_irq;
}

/* The CPUs that an option must go on listing: those in force, and those that await a reboot. */
static struct cpuset cpus_to_keep(const struct boot_step *step)
{
	struct cpuset cpus = { 0 };

	if (!step->is_ignored)
		cpus = step->running.cpus;
	if (!boot_option_equal(&step->running, &step->next))
		cpus = cpuset_union(&cpus, &step->next.cpus);
	return cpus;
}

/* Picks the options that must change together, and gives them one list. */
static void choose_options(struct boot_change *change, const struct host *host,
			   const struct boot_request *request, bool has_one_list)
{
	struct boot_step *isolcpus = &change->steps[BOOT_ISOLCPUS];
	unsigned tick = ISOLATION_BIT(ISOLATION_TICK);
	unsigned flags = isolcpus->running.isolations | isolcpus->next.isolations | request->flags;

	/* A kernel that cannot stop the tick drops an isolcpus= that asks for it. */
	if (!host->has_nohz_full)
		flags &= ~tick;
	if (request->isolation == ISOLATION_RCU) {
		change->own = BOOT_RCU_NOCBS;
	} else if (request->isolation == ISOLATION_TICK && !(flags & tick)) {
		change->own = BOOT_NOHZ_FULL;
	} else {
		change->own = BOOT_ISOLCPUS;
		flags |= ISOLATION_BIT(request->isolation);
	}
	change->is_tied = change->own != BOOT_RCU_NOCBS && host->has_nohz_full &&
			  (has_one_list || flags & tick);

	const unsigned isolations[BOOT_NAMES] = { flags, tick, ISOLATION_BIT(ISOLATION_RCU) };
	struct cpuset list = *request->cpus;
	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++) {
		struct boot_step *step = &change->steps[name];
		bool is_partner = change->is_tied && name != BOOT_RCU_NOCBS && step->next.is_set;

		if (name != change->own && !is_partner)
			continue;
		if (step->next.has_variable)
			change->obstacle = OBSTACLE_VARIABLE;
		else if (!step->running.is_understood || !step->next.is_understood)
			change->obstacle = OBSTACLE_UNREADABLE;
		step->wanted = (struct cmdline_option){ .is_set = true,
							.is_understood = true,
							.isolations = isolations[name] };

		struct cpuset kept = cpus_to_keep(step);
		list = cpuset_union(&list, &kept);
	}
	FOR_EACH(step, change->steps, BOOT_NAMES)
		if (step->wanted.is_set)
			step->wanted.cpus = list;
}

static void add_if_given(struct cpuset *cpus, const struct cmdline_option *option,
			 enum cmdline_isolation isolation)
{
	if (boot_option_gives(option, isolation))
		*cpus = cpuset_union(cpus, &option->cpus);
}

/*
 * Finds the CPUs that would gain `isolation`, and returns those of them that must not. A CPU may
 * gain it if the user picked the CPU, or if an option already lists the CPU for it. Any isolation
 * except the end of load balancing also suits a CPU that is isolated, or in the report by default.
 */
static struct cpuset find_gain(struct boot_change *change, const struct host *host,
			       const struct boot_request *request, enum cmdline_isolation isolation,
			       const struct cpuset *in_force)
{
	struct cpuset *gained = &change->gained[isolation], allowed = { 0 }, listed = { 0 };

	if (request->is_picked || isolation != ISOLATION_DOMAIN)
		allowed = *request->cpus;
	if (isolation != ISOLATION_DOMAIN)
		allowed = cpuset_union(&allowed, &host->quiet);
	FOR_EACH(step, change->steps, BOOT_NAMES) {
		add_if_given(gained, &step->wanted, isolation);
		add_if_given(&listed, &step->running, isolation);
		add_if_given(&listed, &step->next, isolation);
		add_if_given(&allowed, &step->next, ISOLATION_DOMAIN);
	}
	*gained = cpuset_minus(gained, in_force);
	allowed = cpuset_union(&allowed, &listed);

	/* The boot CPU keeps its tick, and the kernel complains of a list that has it. */
	if (isolation == ISOLATION_TICK) {
		cpuset_remove(&allowed, 0);
		if (cpuset_has(&listed, 0))
			cpuset_remove(gained, 0);
	}
	return cpuset_minus(gained, &allowed);
}

/* There must be room for all three options, as other findings may advise the other two. */
static bool is_too_long(const struct boot_change *change, const struct host *host)
{
	AUTO_BUF struct buf list = { 0 };

	cpuset_format(&change->steps[change->own].wanted.cpus, &list);
	return strlen(host->identity.cmdline) + NAMES_LENGTH + BOOT_NAMES * list.length >
	       CMDLINE_LIMIT;
}

static enum boot_obstacle find_obstacle(struct boot_change *change, const struct host *host,
					const struct boot_request *request,
					const struct cpuset *managed_irq)
{
	const struct cpuset *const in_force[ISOLATIONS] = {
		[ISOLATION_TICK] = &host->nohz_full,
		[ISOLATION_DOMAIN] = &host->isolated_at_boot,
		[ISOLATION_MANAGED_IRQ] = managed_irq,
		[ISOLATION_RCU] = &change->steps[BOOT_RCU_NOCBS].running.cpus,
	};

	if (boot_option_gives(&change->steps[BOOT_ISOLCPUS].wanted, ISOLATION_MANAGED_IRQ) &&
	    !boot_takes_managed_irq(host))
		return OBSTACLE_OLD_KERNEL;
	for (change->side_effect = 0; change->side_effect < ISOLATIONS; change->side_effect++) {
		change->affected = find_gain(change, host, request, change->side_effect,
					     in_force[change->side_effect]);
		if (!cpuset_is_empty(&change->affected))
			return OBSTACLE_OTHER_CPUS;
	}

	/* Newer kernels refuse a partition on CPUs that isolcpus=domain has. */
	struct cpuset partitions = cgroup_partition_cpus(host->root), ours;
	if (request->replaces_our_partition &&
	    kfile_cpus(host->root, &ours, CGROUP_QUIET "/cpuset.cpus") == 0)
		partitions = cpuset_minus(&partitions, &ours);
	change->affected = cpuset_common(&change->gained[ISOLATION_DOMAIN], &partitions);
	if (!cpuset_is_empty(&change->affected))
		return OBSTACLE_PARTITION;

	struct cpuset isolated =
		cpuset_union(&change->gained[ISOLATION_DOMAIN], &change->gained[ISOLATION_TICK]);
	struct cpuset unlisted =
		cpuset_minus(&host->online, &change->steps[change->own].wanted.cpus);
	if (!boot_can_isolate(host, &isolated) ||
	    !can_end_balancing(host, &change->gained[ISOLATION_DOMAIN]) ||
	    (change->own != BOOT_RCU_NOCBS && cpuset_is_empty(&unlisted)))
		return OBSTACLE_TOO_MANY;
	return is_too_long(change, host) ? OBSTACLE_TOO_LONG : OBSTACLE_NONE;
}

/* nohz_full= ends the default RCU offloading of other CPUs, so list the isolated ones for it. */
static void keep_offloading(struct boot_change *change, const struct host *host)
{
	struct boot_step *rcu = &change->steps[BOOT_RCU_NOCBS];
	struct cpuset isolated = host->quiet;

	add_if_given(&isolated, &change->steps[BOOT_ISOLCPUS].next, ISOLATION_DOMAIN);

	struct cpuset kept = cpuset_union(&change->gained[ISOLATION_TICK], &rcu->next.cpus);
	struct cpuset lost = cpuset_minus(&isolated, &kept);
	if (cpuset_is_empty(&change->gained[ISOLATION_TICK]) || cpuset_is_empty(&lost))
		return;
	if (rcu->next.has_variable)
		change->obstacle = OBSTACLE_VARIABLE;
	rcu->wanted = (struct cmdline_option){ .is_set = true,
					       .is_understood = true,
					       .isolations = ISOLATION_BIT(ISOLATION_RCU),
					       .cpus = cpuset_union(&isolated, &rcu->next.cpus) };
}

static struct cpuset find_restored(const struct boot_change *change,
				   enum cmdline_isolation isolation)
{
	struct cpuset running = { 0 }, next = { 0 }, wanted = { 0 };

	FOR_EACH(step, change->steps, BOOT_NAMES) {
		if (!step->is_ignored)
			add_if_given(&running, &step->running, isolation);
		add_if_given(&next, &step->next, isolation);
		add_if_given(&wanted, &step->wanted, isolation);
	}

	struct cpuset dropped = cpuset_minus(&running, &next);
	return cpuset_common(&dropped, &wanted);
}

void boot_change_plan(struct boot_change *out, const struct host *host,
		      const struct boot_request *request)
{
	struct running_state state = read_running_state(host);

	*out = (struct boot_change){ 0 };
	for (enum cmdline_option_name name = 0; name < BOOT_NAMES; name++) {
		struct boot_step *step = &out->steps[name];

		step->running = boot_option_read(host, host->identity.cmdline, name);
		step->is_ignored = state.is_ignored[name];
		step->next = boot_option_read(host, request->saved, name);
		/* The running one may come from a place that we do not read. */
		if (!step->next.is_set)
			step->next = step->running;
	}
	choose_options(out, host, request, state.has_one_list);
	if (out->obstacle == OBSTACLE_NONE)
		out->obstacle = find_obstacle(out, host, request, &state.managed_irq);
	if (out->obstacle == OBSTACLE_NONE && request->offloads_all)
		keep_offloading(out, host);
	for (enum cmdline_isolation isolation = 0; isolation < ISOLATIONS; isolation++)
		out->restored[isolation] = find_restored(out, isolation);
}
