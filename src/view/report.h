/* The report of one run. It depends on the result alone, so a saved one shows the same. */
#pragma once

#include "diagnose/result.h"
#include "view/page.h"

void report_write(struct page *page, const struct result *result);

/* The section of one measured CPU. */
void report_write_cpu(struct page *page, const struct result *result, const struct noise_cpu *cpu);
/* The machine's local time, `at_ns` into the run: with the date and zone, or with microseconds. */
struct label report_time(const struct result *result, uint64_t at_ns, bool with_date);
