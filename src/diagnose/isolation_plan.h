/*
 * Which CPUs the remedies of a report isolate, and to which CPUs they may move work. All findings
 * of a report share one plan, so that the user can follow any of them in any order.
 */
#pragma once

#include "diagnose/cpu_choice.h"
#include "host/host.h"
#include "result/noise.h"

struct isolation_plan {
	struct cpuset reported; /* the CPUs that the report is about */
	/* The CPUs to isolate. Empty if they are ordinary CPUs by default, or are too many. */
	struct cpuset cpus;
	bool is_picked;	       /* the user named the CPUs */
	struct cpuset audited; /* the CPUs whose settings the report may audit */
	unsigned flags;	       /* of the isolcpus= that has been advised, as ISOLATION_BIT */
	bool is_outdated;      /* a finding has added a flag that an earlier finding lacks */
	/* The CPUs that a watched thread is pinned to, or keeps busy. */
	struct cpuset workload;
	/* The CPUs that a watched thread is pinned to, if that thread is mostly idle. */
	struct cpuset idle_workload;
};

struct isolation_plan isolation_plan_make(const struct host *host, const struct cpuset *reported,
					  enum cpu_choice choice);
/* Notes which CPUs the watched threads of a run need. */
void isolation_plan_add_workload(struct isolation_plan *plan, const struct host *host,
				 const struct task_view *tasks, const struct noise_result *noise);

/* The CPUs that can take work from the `disturbed` ones. Empty if the workload needs them all. */
struct cpuset isolation_plan_housekeeping(const struct isolation_plan *plan,
					  const struct host *host, const struct cpuset *disturbed);

/*
 * Whether a thread with this affinity has been pinned, in the sense that matters to a remedy: it
 * may not use all of the CPUs that ordinary threads may.
 */
bool isolation_plan_is_pinned(const struct host *host, const struct cpuset *affinity);
