/*
 * What matters most in a result: the order of its CPUs, the cause that leads on each, and the sums
 * of what a report leaves out. Every view takes these from here, so no two views can disagree.
 *
 * A ranking points into the result and changes nothing in it. A `limit` is the number of rows that
 * a view has room for, or SIZE_MAX for all of them.
 */
#pragma once

#include "result/noise.h"

struct rank {
	/*
	 * The measured CPUs: the largest share of lost time first, and equal ones by number. Those
	 * with a sleeping probe come before all others, by their longest wake-ups.
	 */
	const struct noise_cpu **cpus;
	size_t count;
	size_t longest; /* the place in `cpus` of the CPU with the longest gap */
};

#define AUTO_RANK __attribute__((cleanup(rank_free)))
int rank_cpus(const struct noise_result *noise, struct rank *out, struct error *err);
void rank_free(struct rank *rank);

/*
 * Whether the CPU at `place` is one of the `limit` CPUs that deserve a detailed view. Those are the
 * noisiest, except that the CPU with the longest gap is always among them.
 */
bool rank_is_featured(const struct rank *rank, size_t place, size_t limit);

/* The numbers in one row of a table, which may sum several CPUs or causes. */
struct rank_sums {
	size_t members;
	uint64_t runtime_ns; /* of CPUs only */
	uint64_t count, total_ns, max_ns;
};

struct rank_sums rank_sums_of(const struct cause *cause);
void rank_sums_add_cpu(struct rank_sums *rest, const struct noise_cpu *cpu);

/*
 * Whether a cause gets a row of its own: it is among the `limit` largest, or it is time that
 * quietcore could not attribute, which a report never hides.
 */
bool rank_cause_is_listed(const struct noise_cpu *cpu, const struct cause *cause, size_t limit);
/* The sum of the CPU's causes that are not listed. */
struct rank_sums rank_unlisted_causes(const struct noise_cpu *cpu, size_t limit);

/*
 * What took the largest part of a CPU's time, or of its longest wake-up. At most one of
 * `cause` and `parent` is set.
 */
struct rank_leader {
	const struct cause *cause;
	const struct cause_parent *parent; /* a process and its children, such as a shell loop */
	uint64_t total_ns;
};

struct rank_leader rank_leader_of(const struct noise_cpu *cpu);
/* The part of the CPU's noise that the workload's own threads caused. */
uint64_t rank_workload_ns(const struct noise_cpu *cpu);

struct rank_cause {
	const struct cause_id *id;
	uint64_t step_ns;  /* the longest gap that it leads in a timeline; 0 if it leads none */
	uint64_t total_ns; /* its largest time in a CPU's table of causes, or in a worst gap */
};

/* Distinct causes: those that lead the timelines' longest gaps first, then the others by time. */
struct rank_causes {
	struct rank_cause *causes;
	size_t count;
};

#define AUTO_RANK_CAUSES __attribute__((cleanup(rank_causes_free)))
/* Ranks every cause that the timelines, the worst gaps or the cause tables of these CPUs name. */
int rank_causes(const struct noise_cpu *const *cpus, size_t count, struct rank_causes *out,
		struct error *err);
void rank_causes_free(struct rank_causes *causes);
