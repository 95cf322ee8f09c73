/*
 * Time accounting for one CPU. Time that is charged to a span goes to the span's cause, with its
 * details and stacks, and to the current gap's chain of causes.
 */
#pragma once

#include "result/cause_table.h"
#include "result/noise.h"

/* Whoever has asked for some work. */
struct accounting_origin {
	char name[CAUSE_NAME_SIZE]; /* "" if it is not known */
	uint32_t stack;		    /* an id of trace/stacks/table.h, or 0 */
};

/* What a sample says of a span's own code. Each kind says more than those before it. */
enum accounting_sample_kind {
	SAMPLE_NONE,
	SAMPLE_STACKLESS, /* the run was long enough for a stack, but none was taken */
	SAMPLE_AT_SLEEP,  /* where the thread went to sleep */
	SAMPLE_AT_WORK,
};

struct accounting_sample {
	enum accounting_sample_kind kind;
	uint32_t stack;
};

/* One run of a cause: an interrupt from entry to exit, or a thread from waking to sleeping. */
struct accounting_span {
	struct cause_id id;
	struct accounting_origin origin; /* who woke, sent or raised it */
	uint64_t function;		 /* the kernel function that it is in, or 0 */
	/* If `requester` has a name, it has armed or queued the function, as `request` says. */
	struct accounting_origin requester;
	enum cause_relation request;
	const char *tick_kept_by; /* why the tick runs, if the function is the tick; or NULL */

	/* Private to the accounting. They start at 0. */
	uint64_t gap_number; /* of the last gap in which it was counted */
	uint64_t run_ns;     /* its time in that gap */
	uint64_t unowned_ns; /* time before its first function, which is charged to that one */
	bool function_counted;
	bool has_lone_sample;		 /* it was caught at work exactly once in that gap */
	struct accounting_sample sample; /* the latest in that gap */
	uint64_t since_sample_ns; /* its time since it was last caught at work, or all of it */
};

struct accounting {
	struct cause_table *causes;
	bool is_of_wakeups;
	uint64_t gap_number;
	struct noise_link chain[32];
	size_t chain_count;
};

void accounting_open_gap(struct accounting *accounting);
/* A charge of 0 still counts the span. */
void accounting_charge(struct accounting *accounting, struct accounting_span *span, uint64_t ns);
/*
 * Each nanosecond of a span in a gap goes to the nearest of its samples at work. Another kind of
 * sample gets all of the span's time, unless one comes that says more.
 */
void accounting_add_sample(struct accounting *accounting, struct accounting_span *span,
			   struct accounting_sample sample);
/* The new function has no requester, until the caller sets one. */
void accounting_span_set_function(struct accounting_span *span, uint64_t function);
/* A thread that has slept in the middle of a function goes on with it in a new span. */
void accounting_span_resume_function(struct accounting_span *span,
				     const struct accounting_span *before);
