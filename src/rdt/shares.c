/* Keeps the list of our monitor groups, and each monitored group's shares of them. */
#include "rdt/internal.h"

int rdt_add_mon_group(struct rdt *rdt, const char *control, bool has_tasks,
		      struct rdt_mon_group **out, struct error *err)
{
	/* After one failure, no more attempts are made in this reading. */
	if (rdt->shortage.text[0])
		return error_set(err, ENOSPC, "%s", rdt->shortage.text);

	int rc = rdt_mon_group_make(&rdt->resctrl, control, out, err);
	if (rc < 0) {
		/*
		 * One control group may fail alone, as on Arm each has monitoring ids of its own.
		 */
		if (!*control)
			rdt->shortage = *err;
		if (rc == -EACCES || rc == -EPERM || rc == -EROFS || (rc == -ENOENT && !*control))
			rdt->refusal = *err;
		return rc;
	}

	struct rdt_mon_group **place = ARRAY_PUSH(rdt->mon_groups, rdt->mon_group_count);
	if (!place) {
		rdt_mon_group_remove(&rdt->resctrl, *out);
		return error_no_memory(err);
	}
	(*out)->has_tasks = has_tasks;
	*place = *out;
	return 0;
}

bool rdt_owns(const struct rdt *rdt, const char *path)
{
	FOR_EACH(mon_group, rdt->mon_groups, rdt->mon_group_count)
		if (str_equal((*mon_group)->path, path))
			return true;
	return false;
}

int rdt_list_groups(struct rdt *rdt, struct resctrl_groups *out)
{
	int rc = resctrl_list(&rdt->resctrl, out);
	size_t removed = 0;

	if (rc < 0)
		return rc;
	FOR_EACH(listed, out->groups, out->count)
		removed += !rdt_owns(rdt, listed->path) &&
			   rdt_mon_group_reclaim(&rdt->resctrl, listed);
	if (!removed)
		return 0;
	notices_report_once(rdt->request.notices,
			    "removed the monitor groups that a killed run had left\t(%zu in all)",
			    removed);
	resctrl_groups_free(out);
	return resctrl_list(&rdt->resctrl, out);
}

struct rdt_share *rdt_group_add_share(struct rdt_group *group, struct rdt_mon_group *mon_group,
				      int domain)
{
	struct rdt_share *share = ARRAY_PUSH(group->shares, group->share_count);

	if (!share)
		return NULL;
	*share = (struct rdt_share){ mon_group, domain };
	FOR_EACH(file, share->files, RDT_EVENTS)
		file->fd = -1;
	return share;
}

struct rdt_share *rdt_group_find_share(const struct rdt_group *group,
				       const struct rdt_mon_group *mon_group, int domain)
{
	FOR_EACH(share, group->shares, group->share_count)
		if (share->mon_group == mon_group && share->domain == domain)
			return share;
	return NULL;
}

int rdt_group_cover_domains(const struct rdt *rdt, struct rdt_group *group,
			    struct rdt_mon_group *mon_group)
{
	size_t count;
	AUTO_FREE int *domains = resctrl_domains(&rdt->resctrl, &count);

	FOR_EACH(share, group->shares, group->share_count)
		share->is_used &= share->mon_group != mon_group;
	FOR_EACH(domain, domains, count) {
		struct rdt_share *share = rdt_group_find_share(group, mon_group, *domain);

		if (!share)
			share = rdt_group_add_share(group, mon_group, *domain);

		if (!share)
			return -ENOMEM;
		share->is_used = true;
	}
	return domains ? 0 : -ENOMEM;
}

void rdt_share_close(struct rdt_share *share)
{
	FOR_EACH(file, share->files, RDT_EVENTS) {
		close_fd(&file->fd);
		file->has_base = false;
	}
}
