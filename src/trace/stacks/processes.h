/*
 * Finds the address space of a sample. It follows the side band, and lists a process's mappings
 * only where the records do not tell: once for a process that is older than they are.
 */
#pragma once

#include "trace/stacks/address_space.h"
#include "trace/stacks/errand.h"
#include "trace/stacks/mapped_file.h"
#include "trace/stacks/sample.h"

struct processes {
	struct task_view view;
	struct errands *errands;
	struct side_band *band; /* NULL if perf events cannot be opened */
	struct address_spaces spaces;
	unsigned limits; /* those of enum stack_limit that it has met */
};

/* The roots of `host` and `view`, and `errands`, must outlive it. */
void processes_open(struct processes *processes, const struct host *host,
		    const struct task_view *view, struct errands *errands);
void processes_close(struct processes *processes);

/* As side_band_drain. */
uint64_t processes_follow(struct processes *processes);
/* NULL if the space is not known. It lasts until the next call of either function. */
struct address_space *processes_find(struct processes *processes,
				     const struct stack_table_sample *sample,
				     struct mapped_file_users *users);
