/*
 * A cause of noise, its details, and a CPU's table of causes. result/cause_table.h fills the table
 * while measuring.
 */
#pragma once

#include "host/owner.h"
#include "result/fork_table.h"
#include "trace/cause_id.h"
#include "trace/stacks/frames.h"

#define CAUSE_LIMIT 128
#define CAUSE_DETAIL_LIMIT 8

enum cause_relation {
	RELATION_FUNCTION, /* the kernel function that it ran */
	RELATION_WOKEN_BY,
	RELATION_SENT_BY,
	RELATION_RAISED_BY, /* who raised a softirq */
	RELATION_ARMED_BY,  /* who armed the timer that it ran */
	RELATION_QUEUED_BY, /* who queued the work that it ran */
	RELATION_KEPT_BY,   /* what kept the tick from stopping */
	RELATIONS,
	RELATION_UNRECOGNISED = RELATIONS, /* only in a file from a later release */
};
extern const char *const relation_names[RELATIONS + 1]; /* ends with NULL */

/* A part of a cause's time. The parts of one relation add up to at most the whole. */
struct cause_detail {
	enum cause_relation relation;
	uint64_t address; /* of a function, until it has a name */
	char name[CAUSE_NAME_SIZE];
	uint64_t count, total_ns;
	/*
	 * For an IPI's function: a sender that asked for it at least `sender_count` times. If one
	 * sender has the majority, this is that one.
	 */
	char sender[CAUSE_NAME_SIZE];
	uint64_t sender_count, sender_lead;
	const char *unrecognised_relation; /* the file's word for it, which the result owns */
};

/*
 * A call stack, and the part of a cause's time for which it stands. As with details, the stacks of
 * one relation add up to at most the whole.
 */
struct cause_stack {
	/* RELATION_FUNCTION for the cause's own code, and else how `origin` brought the cause
	 * about. */
	enum cause_relation relation;
	char origin[CAUSE_NAME_SIZE];
	uint32_t id; /* in the run's stack table, until it has frames */
	struct frames frames;
	uint64_t count, total_ns;
	const char *unrecognised_relation; /* as in struct cause_detail */
};

/* The live thread that started a short-lived one. All zero if there is none. */
struct cause_parent {
	struct task_ids ids;
	char name[CAUSE_NAME_SIZE];
};

struct cause {
	struct cause_id id;
	bool has_ended; /* the thread has exited, so its number may now be another's */
	/* If threads are summed, their number. They are short-lived if `has_ended`, or else a pool.
	 */
	uint64_t threads;
	uint64_t count; /* times that it began to run within a gap */
	uint64_t total_ns, max_ns;
	struct cause_detail *details;
	size_t detail_count;
	char *summary;		    /* the details in a few words, or NULL */
	struct cause_parent parent; /* see result/process_tree.h */
	struct cause_stack *stacks; /* its own code first, and then by time, largest first */
	size_t stack_count;
	char cgroup[OWNER_CGROUP_SIZE]; /* of a thread; "" if it is not known */
	struct owner owner;
	uint64_t period_ns; /* 0 unless it comes regularly */

	/* Only while measuring. */
	struct fork_table_ancestry ancestry;
	void *members; /* a pool's threads that have not ended, as a tree of tsearch */
};

struct cause_table {
	struct cause *causes;
	size_t count;
	int error;			     /* private: for cause_table_rank to return */
	const struct fork_table *fork_table; /* while measuring; may be NULL */
};

/* Adds the count, time and details of `from` to `into`. The last cause takes its place. */
void cause_table_fold(struct cause_table *table, struct cause *from, struct cause *into);
/* Adds the count and time of `detail`. Past CAUSE_DETAIL_LIMIT the smallest one is forgotten. */
void cause_add_detail(struct cause *cause, const struct cause_detail *detail);

void cause_table_free(struct cause_table *table);

/* The largest detail of a relation in a ranked cause, or NULL. */
const struct cause_detail *cause_top_detail(const struct cause *cause,
					    enum cause_relation relation);
