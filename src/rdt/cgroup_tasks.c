/* Keeps the threads of a cgroup, and no others, in its monitor groups. */
#include "base/kfile.h"
#include "host/cgroup_threads.h"
#include "rdt/internal.h"

/* Adds the threads in ascending order. Returns why the list is incomplete, or NULL. */
static const char *list_threads(const struct rdt *rdt, const struct followed_cgroup *cgroup,
				struct tids *out)
{
	AUTO_CGROUP_THREADS struct cgroup_threads threads = { 0 };

	/* Its folder may be that of a new cgroup by now. */
	if (cgroup->has_ended)
		return NULL;
	if (cgroup_threads_read(rdt->request.root, cgroup->folder, &threads) < 0)
		return "out of memory";
	FOR_EACH(member, threads.members, threads.count)
		tids_add(out, member->id);
	if (threads.has_hidden)
		return "some of its threads are outside our PID namespace";
	return threads.error ? "not all of its cgroups can be read" : NULL;
}

/* `found` has the threads of each group, and the earlier groups keep theirs. */
static bool find_overlap(const struct rdt *rdt, struct rdt_group *group, const struct tids *found)
{
	size_t index = group - rdt->groups;

	for (size_t earlier = 0; earlier < index; earlier++) {
		if (!found[earlier].count)
			continue;
		FOR_EACH(tid, found[index].ids, found[index].count)
			if (tids_have(&found[earlier], *tid)) {
				error_format(&group->problem,
					     "it shares a thread with \"%.300s\", and a thread can "
					     "be in only one monitor group",
					     rdt->groups[earlier].spec->name);
				return true;
			}
	}
	return false;
}

/* A thread that is written to its own control group keeps its allocation. Needs the lock. */
static void move_out(struct rdt *rdt, struct rdt_group *group,
		     const struct rdt_mon_group *mon_group)
{
	AUTO_TIDS struct tids strays = { 0 }, members = { 0 };
	char text[16];

	/* In this order, a thread that is born between the two readings is not taken for a stray.
	 */
	tids_read(&rdt->resctrl, mon_group->path, &strays);
	if (list_threads(rdt, group->spec->cgroup, &members))
		return;
	tids_subtract(&strays, &members);
	FOR_EACH(tid, strays.ids, strays.count) {
		struct task task;

		/* resctrl lists a zombie, and a cgroup does not. */
		if (!task_read(&(struct task_view){ "" }, *tid, &task) || task.state == 'Z')
			continue;
		STR_FORMAT(text, "%d\n", *tid);

		int rc = kfile_write(rdt->resctrl.dir, text, "%.*s/tasks",
				     (int)mon_group->control_length, mon_group->path);
		group->moved += rc == 0;
		if (rc < 0 && rc != -ESRCH)
			resctrl_explain(&rdt->resctrl, rc, "moving a thread out of a monitor group",
					&group->problem);
	}
}

static void release_strays(struct rdt *rdt, struct rdt_group *group, const struct tids *members)
{
	FOR_EACH(share, group->shares, group->share_count) {
		AUTO_TIDS struct tids strays = { 0 };

		if (share != group->shares && share->mon_group == share[-1].mon_group)
			continue;
		tids_read(&rdt->resctrl, share->mon_group->path, &strays);
		tids_subtract(&strays, members);
		if (!strays.count)
			continue;
		if (!resctrl_lock(&rdt->resctrl)) {
			STR_COPY(group->problem.text, "another program holds resctrl's lock");
			return;
		}
		move_out(rdt, group, share->mon_group);
		resctrl_unlock(&rdt->resctrl);
	}
}

void rdt_place_cgroup(struct rdt *rdt, struct rdt_group *group, struct tids *found)
{
	struct tids *own = &found[group - rdt->groups];
	const char *fault = list_threads(rdt, group->spec->cgroup, own);

	STR_COPY(group->problem.text, fault ?: "");
	group->is_idle = false;
	group->is_new = !group->share_count;
	group->moved = 0;
	if (fault || find_overlap(rdt, group, found)) {
		own->count = 0;
		return;
	}
	/* A monitor group stays when its threads have gone, as it has counted their last traffic.
	 */
	group->is_idle = !own->count && !group->share_count;
	if (group->is_idle) {
		STR_COPY(group->problem.text, "it has had no thread yet");
		return;
	}
	release_strays(rdt, group, own);
	rdt_move_in(rdt, group, own);
}
