/* The measuring threads of cyclictest: their start, their end, and whether they are done. */
#pragma once

#include "cli/cyclictest/flags.h"
#include "noise/measurers/sleeper_set.h"
#include "view/cyclictest.h"

/* Start from `{ 0 }`. */
struct cyclictest_team {
	struct sleeper_set set;
	struct cyclictest_threads threads; /* one for each sleeper */
	struct priority first_priority;
	clockid_t clock;
};

/* Starts every thread, asleep. Each is pinned and has its priority, or else this fails. */
int cyclictest_team_start(struct cyclictest_team *team, const struct cyclictest_options *options,
			  const struct host *host, struct error *err);
void cyclictest_team_release(struct cyclictest_team *team,
			     const struct cyclictest_options *options);
/* About how long the run will go on at least: 0 if it is over, and UINT64_MAX if that is open. */
uint64_t cyclictest_team_time_left_ns(const struct cyclictest_team *team);
/* Ends the threads, and completes their tallies. Fails if one did not measure up to the end. */
int cyclictest_team_end(struct cyclictest_team *team, struct error *err);
void cyclictest_team_free(struct cyclictest_team *team);
