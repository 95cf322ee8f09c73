/*
 * Drawing the charts. An x coordinate is a percentage of the plot's width, and a y coordinate is
 * in pixels, so that a chart fits any screen while its labels keep their size.
 */
#include "view/html_charts.h"

#include <math.h>

#include "view/html_text.h"
#include "view/report.h"

#define PLOT_TOP 10
#define PLOT_BOTTOM 160
#define AXIS_HEIGHT 24
/* With more intervals on the time axis, its labels would overlap on a phone. */
#define MOST_SHORT_LABELS 5
#define MOST_LONG_LABELS 3 /* those with milliseconds, or with a date */
#define SHOWN_LEGEND_CAUSES 10
#define BINS_PER_DECADE 10
#define BIN_LIMIT (20 * BINS_PER_DECADE)

static void open_chart(struct buf *out, const char *class, const char *caption, int bottom)
{
	buf_printf(out,
		   "<figure class='%s'><figcaption>%s</figcaption><svg height='%d' role='img' "
		   "aria-label='%s'>",
		   class, caption, bottom + AXIS_HEIGHT, caption);
}

/* A level runs from the bottom of the plot, 0, to its top, 1. */
static double y_of(double level)
{
	return PLOT_BOTTOM - level * (PLOT_BOTTOM - PLOT_TOP);
}

static void add_horizontal_line(struct buf *out, const char *class, double y)
{
	buf_printf(out, "<line class='%s' x2='100%%' y1='%.1f' y2='%.1f'/>", class, y, y);
}

static void add_y_label(struct buf *out, double y, const char *label)
{
	buf_printf(out, "<text x='-6' y='%.1f' text-anchor='end'>%s</text>", y + 4, label);
}

static void add_grid_line(struct buf *out, double level, const char *label)
{
	add_horizontal_line(out, "grid", y_of(level));
	add_y_label(out, y_of(level), label);
}

static void add_tick(struct buf *out, double x, int y, const char *label)
{
	buf_printf(out,
		   "<line x1='%.2f%%' x2='%.2f%%' y1='%d' y2='%d'/>"
		   "<text x='%.2f%%' y='%d' text-anchor='middle'>%s</text>",
		   x, x, y, y + 5, x, y + 17, label);
}

static void add_bar(struct buf *out, const char *class, double x, double width, double level,
		    const char *tooltip)
{
	double top = MIN(y_of(level), PLOT_BOTTOM - 2.0);

	buf_printf(out, "<rect class='%s' x='%.2f%%' y='%.1f' width='%.2f%%' height='%.1f'>", class,
		   x, top, width, PLOT_BOTTOM - top);
	html_add_element(out, "<title>", tooltip, "</title></rect>");
}

static uint64_t power_of_ten(double exponent)
{
	return (uint64_t)MIN(round(pow(10, exponent)), 1e19);
}

/* A log axis of gap lengths, in powers of ten nanoseconds. All CPUs of a page share it. */
struct length_axis {
	int lowest, highest;
};

/* The limit that applies to what the charts show, or 0. */
static uint64_t limit_of(const struct html_charts *charts)
{
	bool has_wakeups = charts->rank->count && noise_cpu_times_wakeups(charts->rank->cpus[0]);

	return has_wakeups ? charts->result->max_latency_ns : charts->result->max_gap_ns;
}

static struct length_axis length_axis_of(const struct html_charts *charts)
{
	const struct result *result = charts->result;
	const struct rank *rank = charts->rank;
	uint64_t longest_ns = rank->count ? rank->cpus[rank->longest]->max_ns : 0;
	/* A limit far above every gap would leave most of the chart empty. */
	uint64_t limit_ns = limit_of(charts) / 100 <= longest_ns ? limit_of(charts) : 0;
	int lowest = (int)log10((double)MAX(result->noise.threshold_ns, 1));
	int highest = (int)ceil(log10((double)MAX(MAX(longest_ns, limit_ns), 1)));

	return (struct length_axis){ lowest, MAX(highest, lowest + 1) };
}

static double level_of(const struct length_axis *axis, uint64_t ns)
{
	return (log10((double)MAX(ns, 1)) - axis->lowest) / (axis->highest - axis->lowest);
}

static double bar_level_of(const struct length_axis *axis, uint64_t ns)
{
	return fmin(fmax(level_of(axis, ns), 0), 1);
}

static double x_of(const struct result *result, double at_ns)
{
	return fmin(100 * at_ns / (double)MAX(result->noise.duration_ns, 1), 100);
}

/* The shortest round interval that keeps the labels of the time axis apart. */
static uint64_t choose_time_interval(uint64_t span_ns)
{
	static const uint64_t round_ms[] = { 1, 2, 5, 10, 20, 50, 100, 200, 500 };
	static const uint64_t round_s[] = { 1,	 2,   5,    10,	  15,	30,    60,    120,  300,
					    600, 900, 1800, 3600, 7200, 10800, 21600, 43200 };
	uint64_t interval_ns = 86400 * NS_PER_S;
	bool has_dates = span_ns > interval_ns;
	uint64_t least_ns = span_ns / (has_dates ? MOST_LONG_LABELS : MOST_SHORT_LABELS);

	FOR_EACH(ms, round_ms, ARRAY_SIZE(round_ms))
		if (*ms * NS_PER_MS >= span_ns / MOST_LONG_LABELS)
			return *ms * NS_PER_MS;
	FOR_EACH(seconds, round_s, ARRAY_SIZE(round_s))
		if (*seconds * NS_PER_S >= least_ns)
			return *seconds * NS_PER_S;
	while (interval_ns < least_ns)
		interval_ns *= 2;
	return interval_ns;
}

/* The ticks are at round local times, wherever in the run those fall. */
static void add_time_axis(struct buf *out, const struct result *result, int y)
{
	uint64_t span_ns = result->noise.duration_ns;
	uint64_t interval_ns = choose_time_interval(span_ns);
	uint64_t local_ns = result->noise.start_unix_ns + (uint64_t)result->utc_offset_s * NS_PER_S;
	uint64_t first_ns = (interval_ns - local_ns % interval_ns) % interval_ns;

	for (uint64_t at_ns = first_ns; at_ns <= span_ns; at_ns += interval_ns)
		add_tick(out, x_of(result, (double)at_ns), y,
			 report_short_time(result, at_ns, interval_ns).text);
}

/* Where a bar lies on the x axis. */
struct extent {
	double x, width;
};

static struct extent place_of(const struct result *result, const struct noise_cpu *cpu,
			      const struct noise_step *step)
{
	double start_ns = (double)(step - cpu->timeline) * (double)cpu->step_ns;
	double x = x_of(result, start_ns);

	return (struct extent){ x, x_of(result, start_ns + (double)cpu->step_ns) - x };
}

static struct html_palette_class class_of_step(const struct html_charts *charts,
					       const struct noise_step *step)
{
	if (!step->leader.name[0])
		return (struct html_palette_class){ HTML_PALETTE_GREY };
	return html_palette_class_of(charts->palette, &step->leader);
}

static void add_legend_entry(struct buf *out, const char *class, const char *text)
{
	buf_printf(out, "<span><i class='key %s'></i>", class);
	html_add_element(out, "", text, "</span>\n");
}

static void add_legend_causes(const struct html_charts *charts, const struct rank_causes *ranked)
{
	struct buf *out = &charts->page->text;
	size_t leaders = 0;

	FOR_EACH(cause, ranked->causes, ranked->count)
		leaders += cause->step_ns > 0;

	size_t shown = MIN(leaders, page_limit(charts->page, SHOWN_LEGEND_CAUSES));
	FOR_EACH(cause, ranked->causes, shown)
		add_legend_entry(out, html_palette_class_of(charts->palette, cause->id).text,
				 label_cause(cause->id).text);
	if (leaders > shown)
		html_add_element(out, "<span class='dim'>",
				 label_more(leaders - shown, "cause").text, "</span>\n");
}

struct legend_extras {
	bool has_limit, has_unmeasured_cpu;
};

/* Ends a chart over time of these CPUs with its legend. */
static int close_with_legend(const struct html_charts *charts, const struct noise_cpu *const *cpus,
			     size_t count, struct legend_extras extras, struct error *err)
{
	struct buf *out = &charts->page->text;
	AUTO_RANK_CAUSES struct rank_causes ranked = { 0 };
	bool has_unnamed = false, has_unmeasured = extras.has_unmeasured_cpu;
	int rc = rank_causes(cpus, count, &ranked, err);

	if (rc < 0)
		return rc;
	for (size_t i = 0; i < count; i++) {
		FOR_EACH(step, cpus[i]->timeline, cpus[i]->timeline_count) {
			has_unnamed |= step->max_ns && !step->leader.name[0];
			has_unmeasured |= !step->runtime_ns;
		}
	}
	buf_puts(out, "</svg><div class='legend'>");
	add_legend_causes(charts, &ranked);
	if (has_unnamed)
		add_legend_entry(out, HTML_PALETTE_GREY, "cause not recorded");
	if (has_unmeasured)
		add_legend_entry(out, "unmeasured", "not measured");
	if (extras.has_limit)
		buf_printf(out, "<span><i class='key limit'></i>limit of %s</span>",
			   duration_label_exact(limit_of(charts)).text);
	buf_puts(out, "</div></figure>\n");
	return 0;
}

static void add_step(const struct html_charts *charts, const struct length_axis *axis,
		     const struct noise_cpu *cpu, const struct noise_step *step)
{
	struct buf *out = &charts->page->text;
	struct extent place = place_of(charts->result, cpu, step);
	uint64_t at_ns = (uint64_t)(step - cpu->timeline) * cpu->step_ns;
	char tooltip[4 * sizeof(struct page_label)];

	if (!step->runtime_ns)
		add_bar(out, "unmeasured", place.x, place.width, 1, "not measured");
	if (!step->max_ns)
		return;
	STR_FORMAT(tooltip, "%s: %s, %s; %s lost in this step",
		   report_short_time(charts->result, at_ns, cpu->step_ns).text,
		   duration_label(step->max_ns).text,
		   step->leader.name[0] ? label_cause(&step->leader).text : "cause not recorded",
		   duration_label(step->noise_ns).text);
	add_bar(out, class_of_step(charts, step).text, place.x, place.width * 0.85,
		bar_level_of(axis, step->max_ns), tooltip);
}

int html_charts_add_timeline(const struct html_charts *charts, const struct noise_cpu *cpu,
			     struct error *err)
{
	struct buf *out = &charts->page->text;
	struct length_axis axis = length_axis_of(charts);
	double limit = level_of(&axis, limit_of(charts));
	bool has_limit = limit_of(charts) && limit >= 0 && limit <= 1;
	char caption[96];

	STR_FORMAT(caption, "Longest %s in each %s, by time of day", label_gap_noun(cpu),
		   duration_label_exact(cpu->step_ns).text);
	open_chart(out, "time", caption, PLOT_BOTTOM);
	for (int exponent = axis.lowest; exponent <= axis.highest; exponent++) {
		uint64_t ns = power_of_ten(exponent);

		add_grid_line(out, level_of(&axis, ns), duration_label_exact(ns).text);
	}
	add_time_axis(out, charts->result, PLOT_BOTTOM);
	FOR_EACH(step, cpu->timeline, cpu->timeline_count)
		add_step(charts, &axis, cpu, step);
	if (has_limit)
		add_horizontal_line(out, "limit", y_of(limit));
	return close_with_legend(charts, &cpu, 1, (struct legend_extras){ .has_limit = has_limit },
				 err);
}

static void add_overview_row(const struct html_charts *charts, const struct noise_cpu *cpu, int y,
			     int height)
{
	struct buf *out = &charts->page->text;
	struct length_axis axis = length_axis_of(charts);

	if (!noise_cpu_measured(cpu)) {
		buf_printf(out,
			   "<rect class='unmeasured' y='%d' width='100%%' height='%d'>"
			   "<title>CPU %d: not measured</title></rect>",
			   y, height, cpu->cpu);
		return;
	}
	buf_printf(out, "<g><title>CPU %d: longest %s %s</title>", cpu->cpu, label_gap_noun(cpu),
		   duration_label(cpu->max_ns).text);
	FOR_EACH(step, cpu->timeline, cpu->timeline_count) {
		struct extent place = place_of(charts->result, cpu, step);
		/* The cube fades the many short gaps, so that the few long ones stand out. */
		double opacity = 0.06 + 0.94 * pow(bar_level_of(&axis, step->max_ns), 3);

		if (step->runtime_ns && !step->max_ns)
			continue;
		buf_printf(out,
			   "<rect class='%s' x='%.2f%%' y='%d' width='%.2f%%' height='%d' "
			   "opacity='%.2f'/>",
			   step->max_ns ? class_of_step(charts, step).text : "unmeasured", place.x,
			   y, place.width, height, step->max_ns ? opacity : 1);
	}
	buf_puts(out, "</g>");
}

int html_charts_add_overview(const struct html_charts *charts, struct error *err)
{
	const struct noise_result *noise = &charts->result->noise;
	struct buf *out = &charts->page->text;
	bool is_dense = noise->cpu_count > 24;
	int row_height = is_dense ? 5 : 16, rows_per_label = is_dense ? 4 : 1;
	struct legend_extras extras = { .has_unmeasured_cpu =
						charts->rank->count < noise->cpu_count };
	int bottom = PLOT_TOP + (int)noise->cpu_count * row_height;

	open_chart(out, "overview",
		   "Longest gaps on every CPU, by time of day. A stronger colour is a longer gap.",
		   bottom);
	for (int row = 0; row < (int)noise->cpu_count; row++) {
		const struct noise_cpu *cpu = &noise->cpus[row];
		int y = PLOT_TOP + row * row_height;
		char name[16];

		STR_FORMAT(name, "CPU %d", cpu->cpu);
		if (row % rows_per_label == 0)
			add_y_label(out, y + row_height / 2.0, name);
		add_overview_row(charts, cpu, y, row_height - 1);
	}
	add_time_axis(out, charts->result, bottom);
	return close_with_legend(charts, charts->rank->cpus, charts->rank->count, extras, err);
}

/* Gap counts in bins of equal width on a log axis. Bin 0 starts at 1 ns. */
struct bins {
	double after[BIN_LIMIT], before[BIN_LIMIT];
	int first_decade, end_decade;
	double largest_count;
};

static void fill_bins(struct bins *bins, double *counts, const struct noise_cpu *cpu, double scale)
{
	FOR_EACH(bucket, cpu->histogram, cpu->histogram_count) {
		int bin = (int)(BINS_PER_DECADE * log10((double)MAX(bucket->from_ns, 100)) + 1e-9);

		counts[bin] += scale * (double)bucket->count;
		bins->largest_count = MAX(bins->largest_count, counts[bin]);
		bins->first_decade = MIN(bins->first_decade, bin / BINS_PER_DECADE);
		bins->end_decade = MAX(bins->end_decade, bin / BINS_PER_DECADE + 1);
	}
}

static uint64_t bin_start_ns(int bin)
{
	return power_of_ten((double)bin / BINS_PER_DECADE);
}

/* The axis of counts starts half a decade below 1, so that a single gap has a bar. */
static double level_of_count(const struct bins *bins, double count)
{
	return (log10(count) + 0.5) / (ceil(log10(bins->largest_count)) + 0.5);
}

static void add_bin(struct buf *out, const struct bins *bins, const char *class, int bin,
		    double count, struct extent place)
{
	char tooltip[128];

	if (count <= 0)
		return;
	STR_FORMAT(tooltip, "%s to %s: %.10g", duration_label(bin_start_ns(bin)).text,
		   duration_label(bin_start_ns(bin + 1)).text, round(count * 10) / 10);
	add_bar(out, class, place.x, place.width, level_of_count(bins, count), tooltip);
}

void html_charts_add_histogram(struct buf *out, const struct noise_cpu *cpu,
			       const struct noise_cpu *before)
{
	struct bins bins = { .first_decade = BIN_LIMIT, .largest_count = 10 };

	fill_bins(&bins, bins.after, cpu, 1);
	if (before)
		fill_bins(&bins, bins.before, before,
			  (double)cpu->runtime_ns / (double)before->runtime_ns);
	if (!bins.end_decade)
		return;
	open_chart(out, "lengths",
		   noise_cpu_times_wakeups(cpu) ? "Number of wake-ups by latency, on log axes"
						: "Number of gaps by length, on log axes",
		   PLOT_BOTTOM);
	for (int exponent = 0; exponent <= (int)ceil(log10(bins.largest_count)); exponent++) {
		char label[32];

		STR_FORMAT(label, "%g", pow(10, exponent));
		add_grid_line(out, level_of_count(&bins, pow(10, exponent)), label);
	}

	int first = bins.first_decade * BINS_PER_DECADE, end = bins.end_decade * BINS_PER_DECADE;
	double width = 100.0 / (end - first);
	for (int bin = first; bin <= end; bin += BINS_PER_DECADE)
		add_tick(out, width * (bin - first), PLOT_BOTTOM,
			 duration_label_exact(bin_start_ns(bin)).text);
	for (int bin = first; bin < end; bin++) {
		struct extent place = { width * (bin - first), width * (before ? 0.45 : 0.85) };

		if (before) {
			add_bin(out, &bins, "before", bin, bins.before[bin], place);
			place.x += place.width;
		}
		add_bin(out, &bins, "after", bin, bins.after[bin], place);
	}
	buf_puts(out, "</svg>");
	if (before) {
		buf_puts(out, "<div class='legend'>");
		add_legend_entry(out, "before", "before, scaled to the same time");
		add_legend_entry(out, "after", "after");
		buf_puts(out, "</div>");
	}
	buf_puts(out, "</figure>\n");
}
