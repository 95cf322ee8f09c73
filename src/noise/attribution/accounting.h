/*
 * Time accounting for one CPU. Time that is charged to a span goes to the span's cause, and to the
 * current gap's chain of causes.
 */
#pragma once

#include "result/cause_table.h"
#include "result/noise.h"

/* One run of a cause: an interrupt from entry to exit, or a thread from waking to sleeping. */
struct accounting_span {
	struct cause_id id;
	uint64_t function;	      /* the kernel function that it is in, or 0 */
	char origin[CAUSE_NAME_SIZE]; /* who woke or sent it, or "" */

	/* Private to the accounting. They start at 0. */
	uint64_t gap_number; /* of the last gap in which it was counted */
	uint64_t run_ns;     /* its time in that gap */
	uint64_t unowned_ns; /* time before its first function, which is charged to that one */
	bool function_counted;
};

struct accounting {
	struct cause_table *causes;
	uint64_t gap_number;
	struct noise_link chain[32];
	size_t chain_count;
};

void accounting_open_gap(struct accounting *accounting);
/* A charge of 0 still counts the span. */
void accounting_charge(struct accounting *accounting, struct accounting_span *span, uint64_t ns);
void accounting_span_set_function(struct accounting_span *span, uint64_t function);
