/* The books of one CPU: time charged to an activity goes to its cause and to the gap's chain. */
#pragma once

#include "result/noise.h"

/* One run of a cause: an interrupt from entry to exit, or a thread from waking to sleeping. */
struct accounting_span {
	struct cause_id id;
	uint64_t function;	      /* the kernel function that it is in, or 0 */
	char origin[CAUSE_NAME_SIZE]; /* who woke or sent it, or "" */

	/* The ledger's own; they start at 0. */
	uint64_t gap_number; /* of the last gap in which it was counted */
	uint64_t run_ns;     /* its time in that gap */
	uint64_t unowned_ns; /* the part from before its first function, which that one inherits */
	bool function_counted;
};

struct accounting {
	struct cause_table *causes;
	uint64_t gap_number;
	struct noise_link chain[32];
	size_t chain_count;
};

void accounting_open_gap(struct accounting *accounting);
/* A charge of 0 still counts the activity. */
void accounting_charge(struct accounting *accounting, struct accounting_span *span, uint64_t ns);
void accounting_span_set_function(struct accounting_span *span, uint64_t function);
