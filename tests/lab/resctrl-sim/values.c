/* The counters' values, which grow with the CPUs and with the real tasks that /proc shows. */

#include "model.h"

static int parent_of(int pid)
{
	char buf[256], *end;
	int ppid = 0;
	FILE *f;

	snprintf(buf, sizeof buf, "/proc/%d/stat", pid);
	if (!(f = fopen(buf, "r")))
		return 0;
	if (fgets(buf, sizeof buf, f) && (end = strrchr(buf, ')')))
		sscanf(end, ") %*c %d", &ppid);
	fclose(f);
	return ppid;
}

/* A task not seen by the previous scan inherits from its leader or its parent. */
void scan_tasks(void)
{
	static uint32_t scan = 1;
	DIR *proc = must(opendir("/proc"));

	scan++;
	ntids = 0;
	for (struct dirent *p; (p = readdir(proc));) {
		int pid = atoi(p->d_name);
		char path[48];
		DIR *threads;

		snprintf(path, sizeof path, "/proc/%d/task", pid);
		if (pid <= 0 || !(threads = opendir(path)))
			continue;
		for (struct dirent *t; (t = readdir(threads));) {
			int tid = atoi(t->d_name);

			if (tid <= 0 || tid >= MAX_TID || task_of[tid].scan == scan)
				continue;
			if (task_of[tid].scan != scan - 1)
				task_of[tid].rmid = task_of[tid == pid ? parent_of(pid) : pid].rmid;
			task_of[tid].scan = scan;
			if (ntids % 1024 == 0)
				tids = must(realloc(tids, (ntids + 1024) * sizeof *tids));
			tids[ntids++] = tid;
		}
		closedir(threads);
	}
	closedir(proc);
}

static void charge(struct group *g, int cpu, int event, int64_t amount, int64_t us)
{
	g->value[node_of(cpu)][event] += event == LLC ? amount : amount * us;
}

/* Lets `us` microseconds pass under the present assignment of CPUs and tasks. */
void run(int64_t us)
{
	int ntasks[MAX_RMIDS] = { 0 }, bound = 0;

	for (int i = 0; i < ntids; i++)
		if (task_of[tids[i]].rmid && cpu_group[task_cpu]) {
			ntasks[task_of[tids[i]].rmid]++;
			bound++;
		}
	for (int r = 0; r < opt.rmids; r++)
		for (int n = 0; n < num_nodes(); n++)
			groups[r].value[n][LLC] = 0;
	for (int e = 0; e < NEVENTS; e++) {
		for (int r = 1; r < opt.rmids; r++)
			charge(&groups[r], task_cpu, e, ntasks[r] * task_unit[e], us);
		for (int c = 0; c < opt.cpus; c++) {
			/* A task's own RMID wins over that of the CPU it runs on. */
			int64_t left =
				(c + 1) * cpu_unit[e] - (c == task_cpu) * bound * task_unit[e];

			if (cpu_group[c] && left > 0)
				charge(cpu_group[c], c, e, left, us);
		}
	}
	now_us += us;
}

/* Brings the values up to date; call before reading or changing anything. */
void settle(void)
{
	static int64_t last, last_scan;
	struct timespec ts;
	int64_t t;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	t = ts.tv_sec * INT64_C(1000000) + ts.tv_nsec / 1000;
	if (stats.task_writes && (opt.frozen || t - last_scan > 50000)) {
		scan_tasks();
		last_scan = t;
	}
	run(last && !opt.frozen ? t - last : 0);
	last = t;
}

/* A reader takes each counter once a round, so a second reading of one begins the next round. */
void count_round(struct node *counter)
{
	if (counter->round == this_round) {
		this_round++;
		run(step_us + pace_us);
		step_us = 0;
	}
	counter->round = this_round;
}

static bool matches(const char *pattern, const char *s)
{
	return !strcmp(pattern, "all") || !strcmp(pattern, s);
}

void print_counter(FILE *f, struct node *n)
{
	int domain = n->first / opt.snc;
	bool counted = false;
	int64_t sum = 0;
	char id[16];

	stats.reads[domain]++;
	snprintf(id, sizeof id, "%d", domain_id(domain));
	for (int i = 0; i < nfaults; i++)
		if (matches(faults[i].event, n->name) && matches(faults[i].domain, id) &&
		    matches(faults[i].group, n->group->dir->name)) {
			fprintf(f, "%s\n", faults[i].word);
			return;
		}
	for (struct group *g = groups; g < groups + opt.rmids; g++) {
		if (!g->dir || !owns(n->group, g))
			continue;
		if (opt.counters && n->event != LLC && !g->assigned[n->event])
			continue;
		counted = true;
		for (int i = n->first; i < n->first + n->count; i++)
			sum += g->value[i][n->event];
	}
	if (counted)
		fprintf(f, "%" PRId64 "\n", sum);
	else
		fputs("Unassigned\n", f);
}

int free_counters(void)
{
	int left = opt.counters;

	for (struct group *g = groups; g < groups + opt.rmids; g++)
		left -= g->dir ? g->assigned[TOTAL] + g->assigned[LOCAL] : 0;
	return left;
}
