/* The report of one run. It depends on the result alone, so a saved one shows the same. */
#pragma once

#include "result/run.h"
#include "view/page.h"

void report_write(struct page *page, const struct result *result);

/* Its opening: the verdict, and what was measured how. */
void report_write_summary(struct page *page, const struct result *result);
/* Its end: missing sources, and notes. */
void report_write_notes(struct page *page, const struct result *result);
void report_write_threads(struct page *page, const struct noise_result *noise);
/* A CPU's surroundings in one line; empty if none is known. */
void report_add_contention(struct buf *out, const struct noise_contention *seen);
/* The section of one measured CPU. */
void report_write_cpu(struct page *page, const struct result *result, const struct noise_cpu *cpu);
/* The machine's local time, `at_ns` into the run: with the date and zone, or with microseconds. */
struct page_label report_time(const struct result *result, uint64_t at_ns, bool with_date);
/* The same for the start of a gap, by the wall clock of that moment where the result has it. */
struct page_label report_gap_time(const struct result *result, const struct noise_gap *gap);
