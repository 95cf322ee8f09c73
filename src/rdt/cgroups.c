/* Keeps a group for each followed cgroup or job, after the groups of the plan. */
#include <string.h>

#include "rdt/internal.h"

void rdt_forget_cgroup(struct followed_cgroup *cgroup)
{
	struct rdt_spec *spec = cgroup->state;

	if (spec)
		free(spec->name);
	free(spec);
}

/* A job's name changes if its number becomes known only later. */
static bool set_name(struct rdt_spec *spec)
{
	AUTO_BUF struct buf name = { 0 };

	buf_printf(&name, "%s %s", spec->cgroup->is_job ? "job" : "cgroup",
		   followed_id(spec->cgroup));
	if (name.failed)
		return false;
	free(spec->name);
	spec->name = buf_take(&name);
	return true;
}

static void add_group(struct rdt *rdt, struct followed_cgroup *cgroup)
{
	AUTO_FREE struct rdt_spec *spec = calloc(1, sizeof(*spec));

	if (!spec)
		return;
	*spec = (struct rdt_spec){ RDT_CGROUP, .cgroup = cgroup };
	if (!set_name(spec))
		return;
	rdt->groups[rdt->count++] = (struct rdt_group){ spec };
	cgroup->state = MOVE(spec);
}

static bool has_ended(const struct rdt_group *group)
{
	return group->spec->cgroup && group->spec->cgroup->has_ended;
}

void rdt_follow_cgroups(struct rdt *rdt)
{
	size_t kept = 0;

	FOR_EACH(group, rdt->groups, rdt->count)
		if (has_ended(group)) {
			counting_close(group->counting);
			free(group->shares);
		} else {
			rdt->groups[kept++] = *group;
		}
	rdt->count = kept;
	followed_update(&rdt->followed);
	FOR_EACH(cgroup, rdt->followed.cgroups, rdt->followed.count)
		if ((*cgroup)->state)
			set_name((*cgroup)->state);
		else if (!(*cgroup)->has_ended)
			add_group(rdt, *cgroup);
}

static bool has_share_of(const struct rdt_group *group, const struct rdt_mon_group *mon_group)
{
	FOR_EACH(share, group->shares, group->share_count)
		if (share->mon_group == mon_group)
			return true;
	return false;
}

static void remove_mon_groups(struct rdt *rdt, struct rdt_group *group)
{
	size_t kept = 0;

	FOR_EACH(share, group->shares, group->share_count)
		rdt_share_close(share);
	/* As at exit, our groups go even if someone else keeps the lock. */
	resctrl_lock(&rdt->resctrl);
	FOR_EACH(mon_group, rdt->mon_groups, rdt->mon_group_count)
		if (has_share_of(group, *mon_group))
			rdt_mon_group_remove(&rdt->resctrl, *mon_group);
		else
			rdt->mon_groups[kept++] = *mon_group;
	resctrl_unlock(&rdt->resctrl);
	rdt->mon_group_count = kept;
	group->share_count = 0;
}

void rdt_release_ended(struct rdt *rdt)
{
	FOR_EACH(group, rdt->groups, rdt->count)
		if (has_ended(group) && group->share_count)
			remove_mon_groups(rdt, group);
}
