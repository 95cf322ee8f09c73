/* Cache occupancy, memory bandwidth and IPC for groups of cores or processes, and for cgroups. */
#pragma once

#include "base/notices.h"
#include "rdt/plan.h"

enum rdt_measure {
	RDT_OCCUPANCY,
	RDT_TOTAL,
	RDT_LOCAL,
	RDT_REMOTE,
	RDT_IPC,
	RDT_REFERENCES,
	RDT_MISSES,
	RDT_MEASURES,
};
extern const char *const rdt_measure_names[RDT_MEASURES];

struct rdt_value {
	const char *absent; /* why there is none, or NULL */
	bool is_no_fault;   /* the absence is expected, so it gets no notice */
	double value;	    /* bytes; bytes a second; a ratio; or a count for the interval */
	uint64_t interval_ns;
	uint64_t unix_ns; /* when resctrl's files were read; 0 for the other values */
	/* A bandwidth's bytes since the start, which never go back; at the first reading too. */
	bool has_total;
	uint64_t total;
	unsigned breaks; /* how often bytes have gone uncounted */
};

struct rdt_request {
	const char *root;
	const struct rdt_plan *plan;
	const struct cpuset *quiet; /* NULL leaves it to the kernel's settings */
	uint64_t interval_ns, quiet_max_age_ns;
	bool wants[RDT_MEASURES];     /* from RDT_IPC on; the others cost nothing more */
	struct notices *notices;      /* receives the reasons for absent values */
	bool may_multiplex;	      /* counters on quiet CPUs too */
	const char *multiplex_switch; /* how the user allows that; may be NULL */
};

struct rdt;

/*
 * Finds resctrl, and changes nothing yet. It fails as resctrl_open does. Everything that `request`
 * points to must outlive the monitor.
 */
int rdt_open(struct rdt **out, const struct rdt_request *request, struct error *err);
/* Removes our monitor groups. */
void rdt_close(struct rdt *rdt);
DEFINE_AUTO(struct rdt *, rdt_close)

/*
 * Makes or repairs the monitor groups, and ends an interval. The kernel reads each cache on one of
 * its CPUs, so this call can block for as long as that CPU does not yield.
 */
void rdt_read(struct rdt *rdt, bool may_count);
/* Gives back the hardware counters, until the next reading that may count. */
void rdt_release_counters(struct rdt *rdt);
/* The groups are those of the plan, and then the cgroups. They hold until the next reading. */
size_t rdt_count_groups(const struct rdt *rdt);
const struct rdt_spec *rdt_spec_of(const struct rdt *rdt, size_t index);
/* A group's RDT_MEASURES values. */
const struct rdt_value *rdt_values(const struct rdt *rdt, size_t index);
/* Why resctrl's values may all be wrong on this machine; or NULL. */
const char *rdt_doubt(const struct rdt *rdt);
/* Why no monitor group can ever be made, as for lack of privilege; or NULL. */
const char *rdt_refusal(const struct rdt *rdt);
