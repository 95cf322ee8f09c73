/* Who took the time: a cause, what is known below it, and a CPU's bounded table of them. */
#pragma once

#include "result/fork_table.h"
#include "trace/cause_id.h"

#define CAUSE_LIMIT 128
#define CAUSE_DETAIL_LIMIT 8

enum cause_relation {
	RELATION_FUNCTION, /* the kernel function that it ran */
	RELATION_WOKEN_BY,
	RELATION_SENT_BY,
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
	/* An IPI's function: who asked for it at least `sender_count` times, and most if any did.
	 */
	char sender[CAUSE_NAME_SIZE];
	uint64_t sender_count, sender_lead;
	const char *unrecognised_relation; /* the file's word for it, which the result owns */
};

/* The thread that started a short-lived one, and lives on. All zero if there is none. */
struct cause_parent {
	struct task_ids ids;
	char name[CAUSE_NAME_SIZE];
};

struct cause {
	struct cause_id id;
	bool has_ended; /* the thread has exited, so its number may now be another's */
	uint64_t
		threads; /* if several are summed: short-lived ones if they have ended, or a pool */
	uint64_t count;	 /* times that it began to run within a gap */
	uint64_t total_ns, max_ns;
	struct cause_detail *details;
	size_t detail_count;
	char *summary;		    /* the details in a few words, or NULL */
	struct cause_parent parent; /* see result/process_tree.h */

	/* Only while measuring. */
	struct fork_table_ancestry ancestry;
	void *members; /* a pool's threads that have not ended, as a tree of tsearch */
};

struct cause_table {
	struct cause *causes;
	size_t count;
	bool failed;			     /* memory ran out, so time is missing */
	const struct fork_table *fork_table; /* while measuring; may be NULL */
};

/* Finds or adds a cause. The pointer lasts until the next call; NULL if memory ran out. */
struct cause *cause_table_get(struct cause_table *table, const struct cause_id *id);
/* NULL if it is not there, or has ended. */
struct cause *cause_table_find(struct cause_table *table, const struct cause_id *id);
/* A thread has exited. Another that gets its number will be another cause. */
void cause_table_end_thread(struct cause_table *table, const struct cause_id *id);
/* Adds the count, time and details of `from` to `into`, and fills its place with the last cause. */
void cause_table_fold(struct cause_table *table, struct cause *from, struct cause *into);
/* Adds the count and time of `detail`. Past CAUSE_DETAIL_LIMIT the smallest one is forgotten. */
void cause_add_detail(struct cause *cause, const struct cause_detail *detail);
/* Sums the threads of each group (result/cause_groups.h), and sorts causes and details by time,
 * largest first. */
void cause_table_rank(struct cause_table *table);
void cause_table_free(struct cause_table *table);

/* The largest detail of a relation in a ranked cause, or NULL. */
const struct cause_detail *cause_top_detail(const struct cause *cause,
					    enum cause_relation relation);
