/* Sums one thread's stalls, and keeps the worst. It does not grow with their number. */
#pragma once

#include "noise/attribution/attribution.h"
#include "noise/attribution/gap_sums.h"
#include "noise/stalls/episode.h"

/* What all books of a run share. */
struct book_rules {
	uint64_t threshold_ns;	  /* a shorter stall is the thread's own time */
	uint64_t limit_ns;	  /* for `over_limit`; 0 if there is none */
	uint64_t report_above_ns; /* `on_stall` gets the longer ones; 0 for none */
	/* Writes the name of the mapping that holds an address, or nothing. It may be NULL. */
	void (*name_mapping)(void *context, const struct task_ids *ids, uint64_t address,
			     uint64_t stall_ns, char *out, size_t size);
	void *mapping_context;
	struct noise_observer observer;
	uint64_t wall_start_ns; /* the time of day at the start of the run, as of now; or 0 */
};

/* Set `thread`, and zero the rest. */
struct book {
	struct noise_thread *thread; /* its `stalls` are current, but for the percentiles */
	struct gap_sums sums;
	/* Unclear futex waits, until the thread's end shows whether they are judged. */
	struct stall_summary unclear;
	struct gap_sums unclear_sums;
};

/* Whether a stall of that length may be kept or reported, so that its details are worth finding. */
bool book_wants(const struct book *book, const struct book_rules *rules, uint64_t duration_ns);
/* Counts a finished stall. `cpu` is the thread's. Returns 0 or -ENOMEM. */
int book_add(struct book *book, const struct book_rules *rules, const struct episode *episode,
	     int cpu);
/* Completes the thread's summary. Returns 0 or -ENOMEM. */
int book_finish(struct book *book);
void book_free(struct book *book);

/*
 * Adds the finished summary of an earlier time in which the same thread was watched, and empties
 * that. The percentiles become upper bounds. Returns 0 or -ENOMEM.
 */
int book_merge_summary(struct stall_summary *summary, struct stall_summary *earlier);
