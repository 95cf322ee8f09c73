/* Follows the throttled time of a few cgroups. */
#include "host/quotas.h"

#include "host/cgroup.h"

#define GROUP_LIMIT 64

void quotas_follow(struct quotas *quotas, pid_t id)
{
	AUTO_BUF struct buf folder = { 0 };
	uint64_t ns;

	if (!id || quotas->lookups++ >= GROUP_LIMIT || quotas->count >= GROUP_LIMIT ||
	    cgroup_of(quotas->root, id, "cpu", &folder) < 0)
		return;
	FOR_EACH(group, quotas->groups, quotas->count)
		if (str_equal(group->folder, folder.data))
			return;
	if (cgroup_folder_throttled_ns(quotas->root, folder.data, &ns) < 0)
		return;

	struct quota *group = ARRAY_PUSH(quotas->groups, quotas->count);
	if (group)
		*group = (struct quota){ buf_take(&folder), ns, ns };
}

uint64_t quotas_read(struct quotas *quotas)
{
	uint64_t most_ns = 0, ns;

	quotas->lookups = 0;
	FOR_EACH(group, quotas->groups, quotas->count) {
		if (cgroup_folder_throttled_ns(quotas->root, group->folder, &ns) == 0)
			group->latest_ns = MAX(group->latest_ns, ns);
		most_ns = MAX(most_ns, group->latest_ns - group->first_ns);
	}
	return most_ns;
}

const char *quotas_most_throttled(const struct quotas *quotas)
{
	const char *folder = NULL;
	uint64_t most_ns = 0;

	FOR_EACH(group, quotas->groups, quotas->count)
		if (group->latest_ns - group->first_ns > most_ns) {
			most_ns = group->latest_ns - group->first_ns;
			folder = group->folder;
		}
	return folder;
}

void quotas_free(struct quotas *quotas)
{
	FOR_EACH(group, quotas->groups, quotas->count)
		free(group->folder);
	free(quotas->groups);
}
