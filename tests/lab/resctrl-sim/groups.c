/* Makes and removes groups, and moves CPUs and tasks between them. */

#include "model.h"

void create_group(struct group *g, struct node *dir, struct group *parent)
{
	*g = (struct group){ .dir = dir, .parent = parent };
	dir->group = g;
	add(dir, "cpus", K_CPUS);
	add(dir, "cpus_list", K_CPUS_LIST);
	add(dir, "tasks", K_TASKS);
	sync_mon_data(g);
	if (opt.counters) {
		add(dir, "mbm_L3_assignments", K_ASSIGNMENTS);
		for (int e = TOTAL; e < NEVENTS; e++) {
			g->assigned[e] = !opt.no_event[e] && free_counters() > 0;
			if (!opt.no_event[e] && !g->assigned[e]) /* mkdir succeeds all the same */
				fail(0, "Failed to allocate counter for %s in domain 0",
				     event_name[e]);
		}
	}
	if (parent)
		return;
	add(dir, "mon_groups", K_MON_GROUPS);
	if (opt.closids) {
		add_text(dir, "mode", "shareable\n");
		add_domains(dir, "size", "L3:", "50331648");
		add_domains(dir, "schemata", "L3:", "fff");
		find(dir, "schemata")->kind = K_SCHEMATA;
	}
}

int make_group(struct node *dir, const char *name)
{
	struct group *parent = dir->kind == K_MON_GROUPS ? dir->group : NULL;
	int err = ENOSPC, controls = 0;

	if (strchr(name, '\n'))
		return -EINVAL;
	if (parent ? !strcmp(name, "mon_groups") : dir != groups[0].dir || !opt.closids)
		return -EPERM;
	settle();
	stats.mkdirs++;
	status[0] = '\0';
	for (struct group *g = groups; g < groups + opt.rmids; g++)
		controls += g->dir && !g->parent;
	if (!parent && controls >= opt.closids)
		return fail(ENOSPC, "Out of CLOSIDs");
	for (struct group *g = groups; g < groups + opt.rmids; g++) {
		if (g->dir)
			continue;
		if (g->limbo_until <= now_us) {
			create_group(g, add(dir, name, K_DIR), parent);
			return 0;
		}
		err = EBUSY;
	}
	return fail(err, "Out of RMIDs");
}

void remove_group(struct group *g)
{
	struct group *heir = g->parent ? g->parent : &groups[0];

	for (struct group *child = groups; child < groups + opt.rmids; child++)
		if (child->dir && child->parent == g)
			remove_group(child);
	for (int c = 0; c < opt.cpus; c++)
		if (cpu_group[c] == g)
			cpu_group[c] = heir;
	for (int i = 0; i < ntids; i++)
		if (task_of[tids[i]].rmid == g - groups)
			task_of[tids[i]].rmid = heir - groups;
	drop(g->dir);
	g->dir = NULL;
	g->limbo_until = opt.no_event[LLC] ? 0 : now_us + opt.limbo_ms * INT64_C(1000);
}

int write_cpus(struct node *n, char *text)
{
	struct group *g = n->group;
	bool want[MAX_CPUS] = { 0 };
	int err = n->kind == K_CPUS ? parse_mask(text, want) : parse_list(text, want);

	stats.cpu_writes++;
	if (err)
		return fail(-err, "Bad CPU list/mask");
	for (int c = 0; c < opt.cpus; c++)
		if (want[c] && !cpu_group[c])
			return fail(EINVAL, "Can only assign online CPUs");
	for (int c = 0; c < opt.cpus; c++) {
		if (want[c] && g->parent && !owns(g->parent, cpu_group[c]))
			return fail(EINVAL, "Can only add CPUs to mongroup that belong to parent");
		if (!want[c] && g == groups && owns(g, cpu_group[c]))
			return fail(EINVAL, "Can't drop CPUs from default group");
	}
	/* For a control group this also empties every one of its monitor groups. */
	for (int c = 0; c < opt.cpus; c++) {
		if (want[c])
			cpu_group[c] = g;
		else if (owns(g, cpu_group[c]))
			cpu_group[c] = g->parent ? g->parent : &groups[0];
	}
	return 0;
}

static int move_task(struct group *g, int tid)
{
	int i = 0;

	while (i < ntids && tids[i] != tid)
		i++;
	if (i == ntids)
		return fail(ESRCH, "No task %d", tid);
	if (g->parent && control_of(&groups[task_of[tid].rmid]) != g->parent)
		return fail(EINVAL, "Can't move task to different control group");
	task_of[tid].rmid = g - groups;
	return 0;
}

int write_tasks(struct group *g, char *text)
{
	stats.task_writes++;
	scan_tasks();
	while (text && *text && *text != '\n') {
		char *tok = strsep(&text, ","), *end;
		long tid = strtol(tok, &end, 0);
		int err;

		if (end == tok || end[strspn(end, " \t\n")] || tid != (int)tid)
			return fail(EINVAL, "Task list parsing error pid %.*s",
				    (int)strcspn(tok, "\n"), tok);
		if (tid < 0)
			return fail(EINVAL, "Invalid pid %ld", tid);
		if ((err = move_task(g, tid ? tid : fuse_get_context()->pid)))
			return fail(-err, "Error while processing task %ld", tid);
	}
	return 0;
}
