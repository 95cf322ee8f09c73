/* Gives each core group its CPUs in monitor groups, and takes nothing from anyone else. */
#include <string.h>

#include "base/duration.h"
#include "rdt/internal.h"

/* libpqos waits only 100 ms for the lock. */
#define MON_GROUPS_PER_LOCK 16

/* Drops the shares of `mon_group`, or with NULL, those that were reserved and never used. */
static void drop_shares(struct rdt_group *group, const struct rdt_mon_group *mon_group)
{
	size_t kept = 0;

	FOR_EACH(share, group->shares, group->share_count)
		if (mon_group ? share->mon_group != mon_group : share->was_ever_used) {
			group->shares[kept++] = *share;
		} else {
			group->is_disturbed |= share->is_used;
			rdt_share_close(share);
		}
	group->share_count = kept;
}

static void forget_mon_group(struct rdt *rdt, struct rdt_mon_group *mon_group)
{
	FOR_EACH(group, rdt->groups, rdt->count)
		drop_shares(group, mon_group);
	FOR_EACH(place, rdt->mon_group_of, rdt->cpu_limit)
		*place = *place == mon_group ? NULL : *place;
	rdt_mon_group_remove(&rdt->resctrl, mon_group);
}

static struct cpuset cpus_meant_for(const struct rdt *rdt, const struct rdt_mon_group *mon_group)
{
	struct cpuset cpus = { 0 };

	for (int cpu = 0; cpu < rdt->cpu_limit; cpu++)
		if (rdt->mon_group_of[cpu] == mon_group)
			cpuset_add(&cpus, cpu);
	return cpus;
}

/* resctrl sends no notification when a monitor group loses a CPU or is removed, so we check. */
static void check_mon_groups(struct rdt *rdt)
{
	size_t kept = 0;

	FOR_EACH(place, rdt->mon_groups, rdt->mon_group_count) {
		struct rdt_mon_group *mon_group = *place;
		struct cpuset before = mon_group->cpus;

		if (!rdt_mon_group_check(mon_group)) {
			forget_mon_group(rdt, mon_group);
			rdt->is_settled = false;
			continue;
		}
		rdt->mon_groups[kept++] = mon_group;
		if (cpuset_equal(&before, &mon_group->cpus))
			continue;
		rdt->is_settled = false;

		/*
		 * A CPU that another program has added is counted for the group that has that
		 * share.
		 */
		struct cpuset lost = cpuset_minus(&before, &mon_group->cpus),
			      added = cpuset_minus(&mon_group->cpus, &before);
		CPUSET_FOR_EACH(cpu, &lost)
			if (cpu < rdt->cpu_limit && rdt->group_of[cpu])
				rdt->group_of[cpu]->is_disturbed = true;
		if (cpuset_is_empty(&added))
			continue;
		FOR_EACH(group, rdt->groups, rdt->count)
			FOR_EACH(share, group->shares, group->share_count)
				group->is_disturbed |= share->mon_group == mon_group;
	}
	rdt->mon_group_count = kept;
}

static bool is_free(const struct rdt *rdt, const struct rdt_mon_group *mon_group, int domain)
{
	FOR_EACH(group, rdt->groups, rdt->count)
		if (rdt_group_find_share(group, mon_group, domain))
			return false;
	return true;
}

static int take_share(struct rdt *rdt, struct rdt_group *group, const char *control, int domain,
		      struct rdt_share **out)
{
	struct rdt_mon_group *chosen = NULL;

	FOR_EACH(share, group->shares, group->share_count)
		if (share->domain == domain && rdt_mon_group_is_under(share->mon_group, control)) {
			*out = share;
			return 0;
		}
	FOR_EACH(mon_group, rdt->mon_groups, rdt->mon_group_count)
		if (!chosen && !(*mon_group)->has_tasks &&
		    rdt_mon_group_is_under(*mon_group, control) && is_free(rdt, *mon_group, domain))
			chosen = *mon_group;

	int rc = chosen ? 0 : rdt_add_mon_group(rdt, control, false, &chosen, &group->problem);
	if (rc < 0)
		return rc;
	*out = rdt_group_add_share(group, chosen, domain);
	return *out ? 0 : error_no_memory(&group->problem);
}

static int check_free(const struct rdt *rdt, struct rdt_group *group, const struct cpuset *cpus,
		      const struct resctrl_groups *listing)
{
	if (cpuset_is_empty(cpus))
		return error_set(&group->problem, ENODEV, "its CPUs are offline");
	FOR_EACH(listed, listing->groups, listing->count)
		if (listed->is_monitor && cpuset_overlaps(&listed->cpus, cpus) &&
		    !rdt_owns(rdt, listed->path))
			return error_set(&group->problem, EBUSY,
					 "a CPU is in another program's monitor group, %.300s, and "
					 "is left there",
					 listed->path + 1);
	return 0;
}

static int place_cpu(struct rdt *rdt, struct rdt_group *group, int cpu,
		     const struct resctrl_groups *listing)
{
	const char *control = "";
	struct rdt_share *share;

	FOR_EACH(listed, listing->groups, listing->count)
		if (!listed->is_monitor && cpuset_has(&listed->cpus, cpu))
			control = listed->path;
	if (rdt->domain_of[cpu] < 0)
		return error_set(&group->problem, ENOENT, "sysfs shows no L3 cache for its CPUs");

	int rc = take_share(rdt, group, control, rdt->domain_of[cpu], &share);
	if (rc == 0) {
		share->is_used = true;
		rdt->mon_group_of[cpu] = share->mon_group;
	}
	return rc;
}

static int place_cpus(struct rdt *rdt, struct rdt_group *group, const struct cpuset *cpus,
		      const struct resctrl_groups *listing)
{
	int rc = check_free(rdt, group, cpus, listing);

	if (rc < 0)
		return rc;
	CPUSET_FOR_EACH(cpu, cpus) {
		rc = place_cpu(rdt, group, cpu, listing);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* Places all of a group's CPUs or none. After a failure, the CPUs that are in place stay there. */
static void place_group(struct rdt *rdt, struct rdt_group *group,
			const struct resctrl_groups *listing)
{
	struct cpuset cpus = cpuset_common(&group->spec->cpus, &rdt->host.online);

	FOR_EACH(share, group->shares, group->share_count)
		share->is_used = false;

	int rc = place_cpus(rdt, group, &cpus, listing);
	CPUSET_FOR_EACH(cpu, &group->spec->cpus) {
		struct rdt_mon_group *mon_group = rdt->mon_group_of[cpu];
		bool is_there = mon_group && cpuset_has(&mon_group->cpus, cpu);

		if (!cpuset_has(&cpus, cpu) || (rc < 0 && !is_there))
			rdt->mon_group_of[cpu] = NULL;
		if (!cpuset_has(&cpus, cpu) || is_there)
			continue;
		/* The CPU moves, which disturbs the group unless it is only starting. */
		FOR_EACH(share, group->shares, group->share_count)
			group->is_disturbed |= share->was_ever_used;
	}
	if (rc < 0) {
		drop_shares(group, NULL);
		rdt->is_settled &= rc == -ENODEV;
		return;
	}
	group->problem.text[0] = '\0';
	FOR_EACH(share, group->shares, group->share_count)
		share->was_ever_used = true;
}

static void write_mon_groups(struct rdt *rdt, const struct resctrl_groups *listing)
{
	struct cpuset foreign = { 0 };
	struct error why;

	FOR_EACH(listed, listing->groups, listing->count)
		if (listed->is_monitor && !rdt_owns(rdt, listed->path))
			foreign = cpuset_union(&foreign, &listed->cpus);
	FOR_EACH(mon_group, rdt->mon_groups, rdt->mon_group_count) {
		struct cpuset cpus = cpus_meant_for(rdt, *mon_group);

		cpus = cpuset_minus(&cpus, &foreign);
		if (cpuset_equal(&cpus, &(*mon_group)->cpus) ||
		    rdt_mon_group_set_cpus(&rdt->resctrl, *mon_group, &cpus, &why) == 0)
			continue;
		rdt->is_settled = false;
		CPUSET_FOR_EACH(cpu, &cpus)
			rdt->group_of[cpu]->problem = why;
	}
}

/* Whether a core group's shares hold all of its CPUs, and no others. */
static bool is_in_place(const struct rdt *rdt, const struct rdt_group *group)
{
	FOR_EACH(share, group->shares, group->share_count)
		CPUSET_FOR_EACH(cpu, &share->mon_group->cpus)
			if (cpu >= rdt->cpu_limit ||
			    (rdt->group_of[cpu] != group && rdt->domain_of[cpu] == share->domain))
				return false;
	CPUSET_FOR_EACH(cpu, &group->spec->cpus)
		if (!rdt->mon_group_of[cpu] || !cpuset_has(&rdt->mon_group_of[cpu]->cpus, cpu))
			return false;
	return true;
}

static void mark_unplaced(struct rdt *rdt, const char *reason)
{
	FOR_EACH(group, rdt->groups, rdt->count)
		if (group->spec->kind == RDT_CORES && !group->problem.text[0] &&
		    !is_in_place(rdt, group))
			STR_COPY(group->problem.text, reason);
}

static void follow_hotplug(struct rdt *rdt)
{
	struct cpuset added = cpuset_minus(&rdt->host.online, &rdt->placed_online);

	rdt->is_settled = false;
	rdt->placed_online = rdt->host.online;
	CPUSET_FOR_EACH(cpu, &added)
		if (cpu < rdt->cpu_limit)
			rdt->domain_of[cpu] = resctrl_domain_of(&rdt->resctrl, cpu);
	FOR_EACH(group, rdt->groups, rdt->count) {
		if (group->spec->kind == RDT_EXISTING)
			rdt_group_cover_domains(rdt, group, NULL);
		if (group->spec->kind != RDT_PROCESSES && group->spec->kind != RDT_CGROUP)
			continue;
		for (size_t i = 0; i < group->share_count; i++)
			if (!i || group->shares[i].mon_group != group->shares[i - 1].mon_group)
				rdt_group_cover_domains(rdt, group, group->shares[i].mon_group);
	}
}

/* Places groups from index `next` on, under one hold of the lock. Returns where to continue. */
static size_t place_some(struct rdt *rdt, size_t next)
{
	AUTO_RESCTRL_GROUPS struct resctrl_groups listing = { 0 };
	bool has_lock = resctrl_lock(&rdt->resctrl);

	/* The last holder of the lock may have changed our monitor groups. */
	check_mon_groups(rdt);
	if (has_lock && rdt_list_groups(rdt, &listing) == 0) {
		size_t limit = rdt->mon_group_count + MON_GROUPS_PER_LOCK;

		rdt->is_settled |= !next;
		for (; next < rdt->count && rdt->mon_group_count < limit; next++)
			if (rdt->groups[next].spec->kind == RDT_CORES)
				place_group(rdt, &rdt->groups[next], &listing);
		write_mon_groups(rdt, &listing);
	} else {
		mark_unplaced(rdt, has_lock ? "resctrl's groups cannot be listed"
					    : "another program holds resctrl's lock");
		rdt->is_settled = false;
		next = rdt->count;
	}
	resctrl_unlock(&rdt->resctrl);
	return next;
}

void rdt_place_cores(struct rdt *rdt)
{
	bool makes_groups = false;

	check_mon_groups(rdt);
	if (!cpuset_equal(&rdt->host.online, &rdt->placed_online))
		follow_hotplug(rdt);
	FOR_EACH(group, rdt->groups, rdt->count)
		makes_groups |= group->spec->kind != RDT_EXISTING;
	if (rdt->is_settled || !makes_groups)
		return;
	for (size_t next = 0; (next = place_some(rdt, next)) < rdt->count;)
		sleep_ns(NS_PER_MS);
}
