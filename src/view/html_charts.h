/* The page's charts, as inline SVG. The style sheet and the palette give them their colours. */
#pragma once

#include "result/run.h"
#include "view/html_palette.h"
#include "view/page.h"

/* What every chart of one page is drawn from. */
struct html_charts {
	struct page *page;
	const struct result *result;
	const struct rank *rank;
	const struct html_palette *palette;
};

/* The longest gap of each of a CPU's steps, coloured by its cause, against the time of day. */
int html_charts_add_timeline(const struct html_charts *charts, const struct noise_cpu *cpu,
			     struct error *err);
/* The same for all CPUs, in a thin row each. */
int html_charts_add_overview(const struct html_charts *charts, struct error *err);
/* A CPU's gaps by their length. `before` is the same CPU in an earlier run, or NULL. */
void html_charts_add_histogram(struct buf *out, const struct noise_cpu *cpu,
			       const struct noise_cpu *before);
