/* The page's tables of watched threads. Each may write nothing. */
#pragma once

#include "result/compare.h"
#include "view/page.h"

/* Their stalls, and where their time went. */
void html_threads_add_stalls(struct page *page, const struct noise_workload *workload);
/* Their wake-ups from timers. */
void html_threads_add_wakeups(struct page *page, const struct result *result);
/* Their gaps, wake-ups and faults. */
void html_threads_add_gaps(struct page *page, const struct noise_result *noise);
void html_threads_add_changes(struct page *page, const struct compare *compare);
