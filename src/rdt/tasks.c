/* Keeps the threads of each group in a monitor group under their own control group. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/kfile.h"
#include "host/tasks.h"
#include "rdt/internal.h"

struct search {
	struct rdt *rdt;
	struct task_view view;
	struct tids *found; /* for each group */
};

static void visit(void *context, pid_t pid, const struct task *task)
{
	struct search *search = context;
	int64_t tid;

	for (size_t i = 0; i < search->rdt->count; i++) {
		if (!rdt_spec_has_process(search->rdt->groups[i].spec, task->name))
			continue;

		AUTO_KFILE_LIST struct kfile_list threads =
			kfile_glob(search->view.root, "/proc/%d/task/*", pid);
		FOR_EACH(path, threads.paths, threads.count)
			if (parse_i64(strrchr(*path, '/') + 1, 1, INT_MAX, &tid) &&
			    (tid != pid || task->state != 'Z'))
				tids_add(&search->found[i], (pid_t)tid);
	}
}

/* An ended thread stays for one reading, which takes its last counts. */
static void update_threads(struct rdt_group *group, const struct tids *found)
{
	size_t kept = 0;

	FOR_EACH(thread, group->threads, group->thread_count)
		if (thread->is_there) {
			thread->is_there = tids_have(found, thread->tid);
			group->threads[kept++] = *thread;
		} else {
			thread_counters_free(thread->counters);
		}
	group->thread_count = kept;
	FOR_EACH(tid, found->ids, found->count) {
		if (kept &&
		    bsearch(tid, group->threads, kept, sizeof(*group->threads), tids_compare))
			continue;

		struct rdt_thread *thread = ARRAY_PUSH(group->threads, group->thread_count);
		if (thread)
			*thread = (struct rdt_thread){ *tid, true };
	}
	ARRAY_SORT(group->threads, group->thread_count, tids_compare);
}

/* Lists those of `threads` that are in none of the group's monitor groups. */
static void find_unplaced(const struct rdt *rdt, const struct rdt_group *group,
			  const struct tids *threads, struct tids *out)
{
	AUTO_TIDS struct tids inside = { 0 };

	if (!threads->count)
		return;
	FOR_EACH(share, group->shares, group->share_count)
		if (share == group->shares || share->mon_group != share[-1].mon_group)
			tids_read(&rdt->resctrl, share->mon_group->path, &inside);
	FOR_EACH(tid, threads->ids, threads->count)
		if (!tids_have(&inside, *tid))
			tids_add(out, *tid);
}

static int find_or_add_mon_group(struct rdt *rdt, struct rdt_group *group, const char *control,
				 struct rdt_mon_group **out)
{
	FOR_EACH(share, group->shares, group->share_count)
		if (rdt_mon_group_is_under(share->mon_group, control)) {
			*out = share->mon_group;
			return 0;
		}

	int rc = rdt_add_mon_group(rdt, control, true, out, &group->problem);
	if (rc < 0)
		return rc;
	if (rdt_group_cover_domains(rdt, group, *out) < 0)
		return error_no_memory(&group->problem);
	return 0;
}

/* `members` holds the threads of each listed group, except for the root and our own groups. */
static void move_thread(struct rdt *rdt, struct rdt_group *group, pid_t tid,
			const struct resctrl_groups *listing, const struct tids *members)
{
	const char *control = "";
	struct rdt_mon_group *mon_group;
	char text[16];

	for (size_t i = 0; i < listing->count; i++) {
		if (!tids_have(&members[i], tid))
			continue;
		control = listing->groups[i].path;
		if (listing->groups[i].is_monitor) {
			error_format(&group->problem,
				     "a thread is in another program's monitor group, %.300s, and "
				     "is left there",
				     control + 1);
			return;
		}
	}
	if (find_or_add_mon_group(rdt, group, control, &mon_group) < 0)
		return;
	STR_FORMAT(text, "%d\n", tid);

	int rc = kfile_write(rdt->resctrl.dir, text, "%s/tasks", mon_group->path);
	group->moved += rc == 0;
	if (rc < 0 && rc != -ESRCH)
		resctrl_explain(&rdt->resctrl, rc, "moving a thread to a monitor group",
				&group->problem);
}

#define MOVES_PER_LOCK 64

/* Moves a limited number of threads, so that the lock is held briefly. Needs the lock. */
static int move_batch(struct rdt *rdt, struct rdt_group *group, struct tids *unplaced)
{
	AUTO_RESCTRL_GROUPS struct resctrl_groups listing = { 0 };
	int rc = rdt_list_groups(rdt, &listing);

	if (rc < 0)
		return rc;

	AUTO_FREE struct tids *members = calloc(listing.count, sizeof(*members));
	if (!members)
		return -ENOMEM;
	for (size_t i = 1; i < listing.count; i++)
		if (!rdt_owns(rdt, listing.groups[i].path))
			tids_read(&rdt->resctrl, listing.groups[i].path, &members[i]);
	for (int moved = 0; unplaced->count && moved < MOVES_PER_LOCK; moved++)
		move_thread(rdt, group, unplaced->ids[--unplaced->count], &listing, members);
	FOR_EACH(tids, members, listing.count)
		tids_free(tids);
	return 0;
}

/* Returns why not all threads could be moved, or NULL. */
static const char *move_threads(struct rdt *rdt, struct rdt_group *group, struct tids *unplaced)
{
	while (unplaced->count) {
		if (!resctrl_lock(&rdt->resctrl))
			return "another program holds resctrl's lock";

		int rc = move_batch(rdt, group, unplaced);
		resctrl_unlock(&rdt->resctrl);
		if (rc < 0)
			return "resctrl's groups cannot be listed";
	}
	return NULL;
}

void rdt_move_in(struct rdt *rdt, struct rdt_group *group, const struct tids *threads)
{
	AUTO_TIDS struct tids unplaced = { 0 };

	find_unplaced(rdt, group, threads, &unplaced);

	const char *fault = move_threads(rdt, group, &unplaced);
	if (fault)
		STR_COPY(group->problem.text, fault);
	/* The moved threads were counted in the wrong place until now, so a rate would be off. */
	group->is_cut |= group->moved && 2 * group->moved >= threads->count;
}

static void place_processes(struct rdt *rdt, struct rdt_group *group, struct tids *found)
{
	ARRAY_SORT(found->ids, found->count, tids_compare);
	update_threads(group, found);
	group->is_idle = !found->count;
	group->moved = 0;
	STR_COPY(group->problem.text, group->is_idle ? "no process has that name" : "");
	if (group->is_idle)
		notices_report_once(rdt->request.notices, "no process is named \"%s\" now",
				    group->spec->name);
	rdt_move_in(rdt, group, found);
}

static void find_processes(struct rdt *rdt, struct tids *found)
{
	/* resctrl takes the numbers of our own PID namespace. */
	struct search search = { rdt, task_view_read(rdt->request.root), found };

	if (!search.view.has_our_ids)
		search.view = task_view_read("");
	task_for_each_process(&search.view, visit, &search);
}

void rdt_place_tasks(struct rdt *rdt)
{
	bool has_processes = false;

	FOR_EACH(group, rdt->groups, rdt->count)
		has_processes |= group->spec->kind == RDT_PROCESSES;
	if (!has_processes && !rdt->followed.count)
		return;

	AUTO_FREE struct tids *found = calloc(rdt->count + 1, sizeof(*found));
	if (!found)
		return;
	if (has_processes)
		find_processes(rdt, found);
	FOR_EACH(group, rdt->groups, rdt->count)
		if (group->spec->kind == RDT_PROCESSES)
			place_processes(rdt, group, &found[group - rdt->groups]);
		else if (group->spec->kind == RDT_CGROUP)
			rdt_place_cgroup(rdt, group, found);
	FOR_EACH(tids, found, rdt->count)
		tids_free(tids);
}
