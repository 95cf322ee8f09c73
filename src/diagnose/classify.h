/* Sorts what a run has seen by the rule that has a remedy for it. */
#pragma once

#include "diagnose/draft.h"

/* Start with `host` and `tasks` alone, and free `suspects`. */
struct candidates {
	struct candidate *candidates;
	size_t count;
	bool failed;
	const struct host *host;
	const struct task_view *tasks;
	const struct noise_result *noise;
	const struct noise_cpu *cpu; /* being gone through */
	const struct cause *cause;
};

/* Finds or adds one. NULL if memory ran out. */
struct candidate *candidates_get(struct candidates *all, draft_writer *advise, int number,
				 const char *name);
/* What took time from those CPUs. */
void candidates_gather(struct candidates *all, const struct noise_result *noise,
		       const struct cpuset *cpus);
/* The gaps of `all->cpu` in which the fair server may have let a thread in. */
void candidates_gather_fair_server(struct candidates *all);
/* What slowed the work, or may have. */
void candidates_gather_contention(struct candidates *all, const struct noise_result *noise);
