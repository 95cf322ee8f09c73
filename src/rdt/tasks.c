/* Keeps the threads of each process group in a monitor group under their own control group. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/kfile.h"
#include "host/tasks.h"
#include "rdt/internal.h"

struct tids {
	pid_t *ids;
	size_t count;
};

static void tids_free(struct tids *tids)
{
	free(tids->ids);
}

static int ascending(const void *a, const void *b)
{
	return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static bool tids_have(const struct tids *tids, pid_t tid)
{
	return tids->count && bsearch(&tid, tids->ids, tids->count, sizeof(tid), ascending);
}

static void tids_add(struct tids *tids, pid_t tid)
{
	pid_t *place = ARRAY_PUSH(tids->ids, tids->count);

	if (place)
		*place = tid;
}

static void tids_read(const struct rdt *rdt, const char *path, struct tids *tids)
{
	AUTO_BUF struct buf text = { 0 };
	uint64_t tid;

	kfile_read(rdt->resctrl.dir, &text, "%s/tasks", path);
	for (const char *at = buf_str(&text); scan_u64(&at, &tid); at += *at == '\n')
		tids_add(tids, (pid_t)tid);
	ARRAY_SORT(tids->ids, tids->count, ascending);
}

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
		if (!rdt_spec_has_process(search->rdt->watches[i].spec, task->name))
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
static void update_threads(struct rdt_group *watch, const struct tids *found)
{
	size_t kept = 0;

	FOR_EACH(thread, watch->threads, watch->thread_count)
		if (thread->is_there) {
			thread->is_there = tids_have(found, thread->tid);
			watch->threads[kept++] = *thread;
		} else {
			thread_counters_free(thread->counters);
		}
	watch->thread_count = kept;
	FOR_EACH(tid, found->ids, found->count) {
		if (kept && bsearch(tid, watch->threads, kept, sizeof(*watch->threads), ascending))
			continue;

		struct rdt_thread *thread = ARRAY_PUSH(watch->threads, watch->thread_count);
		if (thread)
			*thread = (struct rdt_thread){ *tid, true };
	}
	ARRAY_SORT(watch->threads, watch->thread_count, ascending);
}

/* Leaves in `found` those that are in none of its folders. */
static void keep_strays(const struct rdt *rdt, const struct rdt_group *watch, struct tids *found)
{
	__attribute__((cleanup(tids_free))) struct tids inside = { 0 };
	size_t kept = 0;

	FOR_EACH(slot, watch->slots, found->count ? watch->slot_count : 0)
		if (slot == watch->slots || slot->folder != slot[-1].folder)
			tids_read(rdt, slot->folder->path, &inside);
	FOR_EACH(tid, found->ids, found->count)
		if (!tids_have(&inside, *tid))
			found->ids[kept++] = *tid;
	found->count = kept;
}

static int rdt_mon_group_under(struct rdt *rdt, struct rdt_group *watch, const char *control,
			       struct rdt_mon_group **out)
{
	FOR_EACH(slot, watch->slots, watch->slot_count)
		if (rdt_mon_group_is_under(slot->folder, control)) {
			*out = slot->folder;
			return 0;
		}

	int rc = rdt_add_folder(rdt, control, true, out, &watch->problem);
	return rc == 0 && rdt_group_cover_domains(rdt, watch, *out) < 0
		       ? error_no_memory(&watch->problem)
		       : rc;
}

/* `members` has the tasks of each of `all` that is not the root or ours. */
static void move_thread(struct rdt *rdt, struct rdt_group *watch, pid_t tid,
			const struct resctrl_groups *all, const struct tids *members)
{
	const char *control = "";
	struct rdt_mon_group *folder;
	char text[16];

	for (size_t i = 0; i < all->count; i++) {
		if (!tids_have(&members[i], tid))
			continue;
		control = all->groups[i].path;
		if (all->groups[i].is_monitor) {
			error_format(&watch->problem,
				     "a thread is in another program's monitor group, %.300s, and "
				     "is left there",
				     control + 1);
			return;
		}
	}
	if (rdt_mon_group_under(rdt, watch, control, &folder) < 0)
		return;
	STR_FORMAT(text, "%d\n", tid);

	int rc = kfile_write(rdt->resctrl.dir, text, "%s/tasks", folder->path);
	watch->moved += rc == 0;
	if (rc < 0 && rc != -ESRCH)
		resctrl_explain(&rdt->resctrl, rc, "moving a thread to a monitor group",
				&watch->problem);
}

#define MOVES_FOR_EACH_LOCK 64

/* Up to a number of threads, so that the lock is held briefly. */
static const char *move_some(struct rdt *rdt, struct rdt_group *watch, struct tids *strays)
{
	AUTO_RESCTRL_GROUPS struct resctrl_groups all = { 0 };

	if (!resctrl_lock(&rdt->resctrl))
		return "another program holds resctrl's lock";

	AUTO_FREE struct tids *members =
		rdt_list_groups(rdt, &all) < 0 ? NULL : calloc(all.count, sizeof(*members));
	for (size_t i = 1; members && i < all.count; i++)
		if (!rdt_owns(rdt, all.groups[i].path))
			tids_read(rdt, all.groups[i].path, &members[i]);
	for (int moved = 0; members && strays->count && moved < MOVES_FOR_EACH_LOCK; moved++)
		move_thread(rdt, watch, strays->ids[--strays->count], &all, members);
	resctrl_unlock(&rdt->resctrl);
	FOR_EACH(tids, members, all.count)
		tids_free(tids);
	return members ? NULL : "resctrl's groups cannot be listed";
}

void rdt_place_tasks(struct rdt *rdt)
{
	bool has_any = false;

	FOR_EACH(watch, rdt->watches, rdt->count)
		has_any |= watch->spec->kind == RDT_PROCESSES;

	AUTO_FREE struct tids *found = has_any ? calloc(rdt->count, sizeof(*found)) : NULL;
	if (!found)
		return;

	/* resctrl takes the numbers of our own PID namespace. */
	struct search search = { rdt, task_view_read(rdt->request.root), found };
	if (!search.view.has_our_ids)
		search.view = task_view_read("");
	task_for_each_process(&search.view, visit, &search);
	for (size_t i = 0; i < rdt->count; i++) {
		struct rdt_group *watch = &rdt->watches[i];
		const char *fault = NULL;

		if (watch->spec->kind != RDT_PROCESSES)
			continue;
		ARRAY_SORT(found[i].ids, found[i].count, ascending);
		update_threads(watch, &found[i]);
		watch->is_idle = !found[i].count;
		STR_COPY(watch->problem.text, watch->is_idle ? "no process has that name" : "");
		size_t threads = found[i].count;
		keep_strays(rdt, watch, &found[i]);
		watch->moved = 0;
		while (found[i].count && !fault)
			fault = move_some(rdt, watch, &found[i]);
		/* Until now those were counted elsewhere. */
		watch->is_cut |= 2 * watch->moved >= threads;
		if (watch->is_idle)
			notices_tell_once(rdt->request.notices, "no process is named \"%s\" now",
					  watch->spec->name);
		if (fault)
			STR_COPY(watch->problem.text, fault);
		tids_free(&found[i]);
	}
}
