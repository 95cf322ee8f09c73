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
/* For functions, wakers and senders together, and for each of the other relations. */
#define CAUSE_DETAIL_LIMIT 8
/* For a cause's own stacks, and again for those of its origins. */
#define CAUSE_STACK_LIMIT 64

enum cause_relation {
	RELATION_FUNCTION, /* the kernel function that it ran */
	RELATION_WOKEN_BY,
	RELATION_SENT_BY,
	RELATION_RAISED_BY, /* who raised a softirq */
	RELATION_ARMED_BY,  /* who armed the timer that it ran */
	RELATION_QUEUED_BY, /* who queued the work that it ran */
	RELATION_KEPT_BY,   /* what kept the tick from stopping */
	RELATION_DURING,    /* the thread that ran while a timer's interrupt was late */
	RELATIONS,
	RELATION_UNRECOGNISED = RELATIONS, /* only in a file from a later release */
};
extern const char *const relation_names[RELATIONS + 1]; /* ends with NULL */

/* What brings a cause of that kind about: a thread is woken, a softirq raised, and an IPI sent. */
enum cause_relation cause_relation_of_origin(enum cause_kind kind);

/* A part of a cause's time. The parts of one relation add up to at most the whole. */
struct cause_detail {
	enum cause_relation relation;
	uint64_t address; /* of a function, until it has a name */
	char name[CAUSE_NAME_SIZE];
	uint64_t count, total_ns;
	/* The function that `name` has armed or queued. The count and time are that function's. */
	char function[CAUSE_NAME_SIZE];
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
	/* RELATION_FUNCTION for the cause's own code, and else what `origin` did to bring it on. */
	enum cause_relation relation;
	char origin[CAUSE_NAME_SIZE];
	char function[CAUSE_NAME_SIZE]; /* that `origin` has armed, queued or sent for, or "" */
	/* The thread was not caught at work, and the frames show only where it went to sleep. */
	bool is_at_sleep;
	struct frames frames;
	uint64_t count; /* of samples for the cause's own code, and else of runs */
	uint64_t total_ns;
	const char *unrecognised_relation; /* as in struct cause_detail */

	/* Only while measuring. */
	uint32_t id;	     /* in the run's stack table */
	uint64_t address;    /* of the function */
	uint64_t lone_count; /* the samples that were the only one of their run */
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
	/* The gaps above the run's limit that it led, and their time beyond that limit. */
	uint64_t over_limit, over_limit_ns;
	struct cause_detail *details;
	size_t detail_count;
	char *summary;		    /* the details in a few words, or NULL */
	struct cause_parent parent; /* see result/process_tree.h */
	/* Its own code at work, then where it went to sleep, then its origins; each by time. */
	struct cause_stack *stacks;
	size_t stack_count;
	char cgroup[OWNER_CGROUP_SIZE]; /* of a thread; "" if it is not known */
	struct owner owner;
	uint64_t period_ns; /* 0 unless it comes regularly */

	/* Only while measuring. */
	struct fork_table_ancestry ancestry;
	void *members; /* a pool's threads that have not ended, as a tree of tsearch */
};

struct owner_table;

struct cause_table {
	struct cause *causes;
	size_t count;
	int error;			       /* private: for cause_table_rank to return */
	const struct fork_table *fork_table;   /* while measuring; may be NULL */
	const struct owner_table *owner_table; /* likewise */
};

/* Adds the count, time, details and stacks of `from` to `into`. The last cause takes its place. */
void cause_table_fold(struct cause_table *table, struct cause *from, struct cause *into);
/* Adds the count and time of `detail`. Past CAUSE_DETAIL_LIMIT the smallest one is forgotten. */
void cause_add_detail(struct cause *cause, const struct cause_detail *detail);

/* While measuring, a stack is only an id. result/stack_names.h gives it its frames afterwards. */

/* Adds the counts and the time of `stack`. Past CAUSE_STACK_LIMIT the lightest are forgotten. */
void cause_add_stack(struct cause *cause, const struct cause_stack *stack);
/* Returns the stack that has the id of `key`, and its relation, origin and function; or NULL. */
struct cause_stack *cause_find_stack(struct cause *cause, const struct cause_stack *key);
/* Sums the stacks that have become the same, since the caller has changed their ids. */
void cause_merge_stacks(struct cause *cause);

void cause_table_free(struct cause_table *table);

/* The largest detail of a relation in a ranked cause, or NULL. */
const struct cause_detail *cause_top_detail(const struct cause *cause,
					    enum cause_relation relation);
/* The same for the armer or queuer of a function. A NULL `function` means any. */
const struct cause_detail *cause_top_request(const struct cause *cause,
					     enum cause_relation relation, const char *function);
/*
 * The time that a stack of a finished result probably stands for. Only some runs have the stack of
 * their origin, so this shares all of an origin's time among its stacks.
 */
uint64_t cause_stack_estimate_ns(const struct cause *cause, const struct cause_stack *stack);
/* The first stack of a relation in a finished result, or NULL. A NULL `function` means any. */
const struct cause_stack *cause_top_stack(const struct cause *cause, enum cause_relation relation,
					  const char *function);
