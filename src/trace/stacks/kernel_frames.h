/* Picks, from the kernel's part of a sample, the frames of the code that the sample is about. */
#pragma once

#include "trace/stacks/kernel_symbols.h"
#include "trace/stacks/sample.h"

struct kernel_frames {
	const char *names[STACK_TABLE_KERNEL_DEPTH]; /* innermost first; "" if it is not known */
	size_t count;
	bool is_hidden;	      /* the kernel does not show its symbols */
	bool leads_from_user; /* the sample's user part is what called these frames */
};

void kernel_frames_find(struct kernel_symbols *symbols, const struct stack_table_sample *sample,
			struct kernel_frames *out);
