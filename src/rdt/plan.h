/* Which groups to monitor, from strings in the syntax of collectd's intel_rdt. */
#pragma once

#include "host/followed.h"
#include "host/host.h"

enum rdt_kind {
	RDT_CORES,
	RDT_PROCESSES,
	RDT_EXISTING, /* someone else's group, which is only read */
	RDT_CGROUP,   /* a cgroup or a job; the monitor makes these as it finds them */
};

struct rdt_spec {
	enum rdt_kind kind;
	char *name; /* as written, or the CPU's number */
	struct cpuset cpus;
	bool is_not_decimal; /* it was written in hexadecimal or octal, which may surprise */
	char *path;	     /* of an existing group */
	const struct followed_cgroup *cgroup; /* NULL for the other kinds */
};

/* Start from `{ 0 }`. */
struct rdt_plan {
	struct rdt_spec *specs;
	size_t count;
	struct followed_selection selection;
};

#define AUTO_RDT_PLAN __attribute__((cleanup(rdt_plan_free)))
void rdt_plan_free(struct rdt_plan *plan);

/* Adds one group like "0-2,5", or a group for each CPU of "[8-11]". "" adds nothing. */
int rdt_plan_add_cores(struct rdt_plan *plan, const struct host *host, const char *text,
		       struct error *err);
/* Adds a group for each online CPU, unless the plan has a core group already. */
int rdt_plan_default_cores(struct rdt_plan *plan, const struct host *host, struct error *err);
/* Adds one group of processes by their names, like "sshd,qemu". */
int rdt_plan_add_processes(struct rdt_plan *plan, const char *text, struct error *err);
/* Adds every group that resctrl has now. */
int rdt_plan_add_existing(struct rdt_plan *plan, const char *root, struct error *err);

bool rdt_spec_has_process(const struct rdt_spec *spec, const char *name);
/* Words a warning if the group may not mean what the user intended. False if there is none. */
bool rdt_spec_remark(const struct rdt_spec *spec, struct error *out);
