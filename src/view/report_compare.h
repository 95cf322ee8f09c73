/* The report on what changed between two runs. */
#pragma once

#include "result/compare.h"
#include "view/page.h"

/* One line of a table of changes. */
struct report_compare_row {
	struct page_label name;
	char values[COMPARE_SIDES][32];
	char change[32]; /* "+12.5%", "gone", "new" */
};

/* The rows about a CPU as a whole. */
struct report_compare_totals {
	struct report_compare_row rows[7 + LATENCY_PARTS];
	size_t count;
};

/* The rows about the threads of one name. Their names are our own text. */
struct report_compare_thread {
	struct report_compare_row rows[5 + STALL_REASONS];
	size_t count;
};

/* The whole report as text. */
void report_compare_write(struct page *page, const struct compare *compare);

/* The rest is for both the text and the HTML page. */

/* The largest change, the warnings, and how the runs' conditions differed. */
void report_compare_write_summary(struct page *page, const struct compare *compare);
struct report_compare_totals report_compare_totals_of(const struct compare_cpu *cpu);
struct report_compare_thread report_compare_thread_of(const struct compare_threads_row *thread);
struct report_compare_row report_compare_row_of(const struct compare_cause *cause);
/* The row that sums the CPU's causes after the first `shown`. */
struct report_compare_row report_compare_rest_of(const struct compare_cpu *cpu, size_t shown);
/* For both: the owner, below a cause's row. It may write nothing. */
void report_compare_write_owner(struct page *page, const struct compare_cause *cause);
