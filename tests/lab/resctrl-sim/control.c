/* The control file: the clock, faults and hotplug. */

#include "model.h"

static int hotplug(int cpu, bool online)
{
	if (online == (cpu_group[cpu] != NULL))
		return 0;
	cpu_group[cpu] = online ? &groups[0] : NULL;
	sync_cpu_dir();
	for (struct group *g = groups; g < groups + opt.rmids; g++)
		if (g->dir)
			sync_mon_data(g);
	return 0;
}

static int add_fault(const char *args)
{
	struct fault f = { .event = "all", .domain = "all", .group = "all" };

	if (nfaults == MAX_FAULTS)
		return -ENOSPC;
	if (sscanf(args, "%31s %31s %7s %255s", f.word, f.event, f.domain, f.group) < 1)
		return -EINVAL;
	faults[nfaults++] = f;
	return 0;
}

int write_control(char *line)
{
	double seconds;
	int cpu;

	line[strcspn(line, "\n")] = '\0';
	if (!strcmp(line, "freeze") || !strcmp(line, "thaw")) {
		opt.frozen = *line == 'f';
	} else if (sscanf(line, "tick %lf", &seconds) == 1 && seconds >= 0 && seconds <= 1e6) {
		run((int64_t)(seconds * 1e6 + 0.5));
	} else if (sscanf(line, "step %lf", &seconds) == 1 && seconds >= 0 && seconds <= 1e6) {
		step_us += (int64_t)(seconds * 1e6 + 0.5);
	} else if (sscanf(line, "pace %lf", &seconds) == 1 && seconds >= 0 && seconds <= 1e6) {
		pace_us = (int64_t)(seconds * 1e6 + 0.5);
	} else if (!strncmp(line, "fault ", 6)) {
		return add_fault(line + 6);
	} else if (!strcmp(line, "heal")) {
		nfaults = 0;
	} else if (!strcmp(line, "reset")) {
		for (int r = 0; r < opt.rmids; r++)
			memset(groups[r].value, 0, sizeof groups[r].value);
	} else if (sscanf(line, "%*s %d", &cpu) != 1 || cpu < 0 ||
		   cpu >= opt.cpus) { /* NOLINT(*-branch-clone) */
		return -EINVAL;
	} else if (!strncmp(line, "online ", 7) || !strncmp(line, "offline ", 8)) {
		return hotplug(cpu, line[1] == 'n');
	} else if (!strncmp(line, "taskcpu ", 8)) {
		task_cpu = cpu;
	} else {
		return -EINVAL;
	}
	return 0;
}
