/* What changed between two runs, CPU by CPU and cause by cause. */
#pragma once

#include "result/run.h"
#include "view/page.h"

void compare_write(struct page *page, const struct result *before, const struct result *after);
/* Its opening: the verdict, the warnings, and how the runs differed. */
void compare_write_summary(struct page *page, const struct result *before,
			   const struct result *after);

enum {
	BEFORE,
	AFTER,
	SIDES
};

struct compare_change {
	struct cause_id id;
	double ns_per_s[SIDES];
};

/* The causes of two measured CPUs, largest change first. It is malloc'd, or NULL without memory. */
struct compare_change *compare_causes(const struct noise_cpu *before, const struct noise_cpu *after,
				      size_t *count);
/* "+12.5%", "gone", "new". */
struct page_label label_change(double before, double after);
