/*
 * Decides whether the remedy for a thread can be one for its owner, which lasts when the thread is
 * gone. An owner is confined only if that is safe for every thread in it, and only to CPUs that all
 * of them may use already.
 */
#pragma once

#include "diagnose/candidate.h"
#include "diagnose/context.h"

enum owner_plan_outcome {
	/* There is no owner, or it also holds the workload, quietcore or unrelated programs. */
	OWNER_PLAN_NONE,
	OWNER_PLAN_MANAGED,   /* Slurm or the kubelet gives out its CPUs */
	OWNER_PLAN_UNSEEN,    /* it has stopped, or its cgroup cannot be read here */
	OWNER_PLAN_MIXED,     /* it places its threads itself, or some are real-time */
	OWNER_PLAN_PINNED,    /* it may use no housekeeping CPU */
	OWNER_PLAN_NO_CPUSET, /* a unit, for which AllowedCPUs= would have no effect */
	OWNER_PLAN_UNPINS,    /* a unit, for which AllowedCPUs= would unpin other units */
	OWNER_PLAN_CONFINE,
};

struct owner_plan {
	enum owner_plan_outcome outcome;
	char cgroup[OWNER_CGROUP_SIZE];
	struct owner owner;
	struct owner_path parsed;
	/* From OWNER_PLAN_NO_CPUSET on: the CPUs that its threads may use now, and those to keep.
	 */
	struct cpuset allowed, target;
};

/*
 * Plans for the owner of the candidate's cause. `id` is the live thread that the finding is about,
 * from task_view_id, or 0 if it is gone.
 */
struct owner_plan owner_plan_make(const struct diagnose_context *context,
				  const struct candidate *candidate, pid_t id);
