/* rtla's layouts. Programs parse these, so every blank counts. */
#pragma once

#include "run/observers/rtla_stats.h"
#include "view/page.h"

struct rtla_hist_style {
	bool no_header, no_summary, no_index, with_zeros;
};

/*
 * A histogram can have ten million rows, so it is written to `fd` in parts. Between the parts, this
 * may block in output_wait. Returns 0 or a negated errno.
 */
int rtla_write_hist(int fd, const struct rtla_stats *stats, const struct rtla_hist_style *style,
		    uint64_t duration_ns);

/* Appends "  0 00:01:30". */
void rtla_add_duration(struct buf *out, uint64_t duration_ns);

/* Writes one frame of osnoise. hwnoise has its own title, and its columns end at NMI. */
void rtla_write_top(struct page *page, const struct rtla_stats *stats, bool is_hwnoise,
		    uint64_t duration_ns);
