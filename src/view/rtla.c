/* Writes rtla's histograms, and the table of osnoise top and hwnoise. */

#include "view/rtla.h"

#include <string.h>
#include <unistd.h>

#include "base/output.h"

#define PART_BYTES 65536
#define TITLE_INDENT 42
#define HWNOISE_COUNT_COLUMNS 2 /* HW and NMI */

static const char *const latency_names[RTLA_LATENCIES] = { "IRQ", "Thr", "Usr" };

static bool is_timerlat(const struct rtla_stats *stats)
{
	return stats->shows[RTLA_IRQ] || stats->shows[RTLA_THREAD];
}

/* A frame that is drawn a moment early must not show the second before. */
void rtla_add_duration(struct buf *out, uint64_t duration_ns)
{
	uint64_t seconds = (duration_ns + 20 * NS_PER_MS) / NS_PER_S;

	buf_printf(out, "%3ju %02u:%02u:%02u", (uintmax_t)(seconds / 86400),
		   (unsigned)(seconds / 3600 % 24), (unsigned)(seconds / 60 % 60),
		   (unsigned)(seconds % 60));
}

struct column {
	int number;
	const char *name;
	const struct gap_sums *samples;
	size_t next; /* the first of its buckets that has not been written */
};

struct hist {
	struct buf text;
	const struct rtla_stats *stats;
	const struct rtla_hist_style *style;
	struct column *columns;
	size_t count;
};

static void add_header(struct hist *hist, uint64_t duration_ns)
{
	buf_printf(&hist->text, "# RTLA %s histogram\n# Time unit is %s\n# Duration: ",
		   is_timerlat(hist->stats) ? "timerlat" : "osnoise",
		   hist->stats->is_in_ns ? "nanoseconds (ns)" : "microseconds (us)");
	rtla_add_duration(&hist->text, duration_ns);
	buf_puts(&hist->text, hist->style->no_index ? "\n" : "\nIndex");
	FOR_EACH(column, hist->columns, hist->count)
		buf_printf(&hist->text, "   %s-%03d", column->name, column->number);
	buf_puts(&hist->text, "\n");
}

/* Returns UINT64_MAX if the column has no bucket left. Overflow is in the row after the last. */
static uint64_t row_of_next_bucket(const struct hist *hist, const struct column *column)
{
	const struct gap_sums *samples = column->samples;

	if (column->next == samples->bucket_count)
		return UINT64_MAX;
	return samples->buckets[column->next].from_ns / rtla_stats_unit_ns(hist->stats) /
	       hist->stats->bucket_size;
}

/* Returns the first row that is shown, from `row` on. */
static uint64_t next_shown_row(const struct hist *hist, uint64_t row)
{
	uint64_t lowest = UINT64_MAX;

	if (hist->style->with_zeros)
		return row;
	FOR_EACH(column, hist->columns, hist->count)
		lowest = MIN(lowest, row_of_next_bucket(hist, column));
	return lowest;
}

static void add_row(struct hist *hist, uint64_t row)
{
	if (!hist->style->no_index)
		buf_printf(&hist->text, "%-6ju", (uintmax_t)(row * hist->stats->bucket_size));
	FOR_EACH(column, hist->columns, hist->count) {
		uint64_t count = 0;

		if (row_of_next_bucket(hist, column) == row)
			count = column->samples->buckets[column->next++].count;
		buf_printf(&hist->text, "%9ju ", (uintmax_t)count);
	}
	buf_puts(&hist->text, "\n");
}

enum summary_row {
	ROW_OVER,
	ROW_COUNT,
	ROW_MIN,
	ROW_AVG,
	ROW_MAX,
	SUMMARY_ROWS
};

static void add_summary_row(struct hist *hist, enum summary_row row, const struct column *columns,
			    size_t count)
{
	static const char *const labels[] = { "over: ", "count:", "min:  ", "avg:  ", "max:  " };
	uint64_t unit_ns = rtla_stats_unit_ns(hist->stats);

	buf_puts(&hist->text, hist->style->no_index ? "" : labels[row]);
	FOR_EACH(column, columns, count) {
		const struct gap_sums *samples = column->samples;
		const uint64_t values[] = {
			rtla_stats_overflow(hist->stats, samples),
			samples->count,
			samples->min_ns / unit_ns,
			samples->total_ns / MAX(samples->count, 1) / unit_ns,
			samples->max_ns / unit_ns,
		};

		if (samples->count || row <= ROW_COUNT)
			buf_printf(&hist->text, "%9ju ", (uintmax_t)values[row]);
		else
			buf_puts(&hist->text, "        - ");
	}
	buf_puts(&hist->text, "\n");
}

static void add_summary_of_all(struct hist *hist)
{
	struct gap_sums sums[RTLA_LATENCIES];
	struct column columns[RTLA_LATENCIES];
	size_t count = 0;

	buf_puts(&hist->text, hist->style->no_index ? "" : "ALL: ");
	for (int which = 0; which < RTLA_LATENCIES; which++) {
		if (!hist->stats->shows[which])
			continue;
		sums[count] = rtla_stats_of_all(hist->stats, which);
		columns[count] = (struct column){ .samples = &sums[count] };
		count++;
		buf_printf(&hist->text, "%10s", latency_names[which]);
	}
	buf_puts(&hist->text, "\n");
	for (enum summary_row row = ROW_COUNT; row < SUMMARY_ROWS; row++)
		add_summary_row(hist, row, columns, count);
}

static void add_summary(struct hist *hist)
{
	/* rtla prints the row of overflows even with --no-summary. */
	add_summary_row(hist, ROW_OVER, hist->columns, hist->count);
	if (hist->style->no_summary)
		return;
	for (enum summary_row row = ROW_COUNT; row < SUMMARY_ROWS; row++)
		add_summary_row(hist, row, hist->columns, hist->count);
	if (is_timerlat(hist->stats))
		add_summary_of_all(hist);
}

static int write_part(const struct buf *text, int fd)
{
	return fd == STDOUT_FILENO ? output_write_part(output_standard(fd), text)
				   : buf_write_fd(text, fd);
}

static int write_table(struct hist *hist, int fd, uint64_t duration_ns)
{
	if (!hist->style->no_header)
		add_header(hist, duration_ns);
	for (uint64_t row = next_shown_row(hist, 0); row < hist->stats->entries;
	     row = next_shown_row(hist, row + 1)) {
		add_row(hist, row);
		if (hist->text.length < PART_BYTES && !hist->text.failed)
			continue;

		int rc = write_part(&hist->text, fd);
		if (rc < 0)
			return rc;
		buf_clear(&hist->text);
	}
	add_summary(hist);
	return write_part(&hist->text, fd);
}

int rtla_write_hist(int fd, const struct rtla_stats *stats, const struct rtla_hist_style *style,
		    uint64_t duration_ns)
{
	AUTO_FREE struct column *columns =
		calloc(RTLA_LATENCIES * stats->cpu_limit + 1, sizeof(*columns));
	struct hist hist = { .stats = stats, .style = style, .columns = columns };

	if (!columns)
		return -ENOMEM;
	FOR_EACH(cpu, stats->cpus, stats->cpu_limit) {
		int number = (int)(cpu - stats->cpus);

		if (cpu->samples.count)
			columns[hist.count++] = (struct column){ number, "CPU", &cpu->samples };
		for (int which = 0; cpu->is_chosen && which < RTLA_LATENCIES; which++)
			if (stats->shows[which])
				columns[hist.count++] =
					(struct column){ number, latency_names[which],
							 &cpu->latencies[which] };
	}

	int rc = write_table(&hist, fd, duration_ns);
	buf_free(&hist.text);
	return rc;
}

/* In 100,000ths of 1%. It uses the figures that are shown, so that a reader can check it. */
static unsigned available_share(uint64_t runtime_us, uint64_t noise_us)
{
	if (!runtime_us)
		return 0;
	return (unsigned)((unsigned __int128)(runtime_us - noise_us) * 10000000 / runtime_us);
}

static void add_top_row(struct buf *out, size_t number, const struct rtla_cpu *cpu, bool is_hwnoise)
{
	const struct noise_period *sums = &cpu->sums;
	const uint64_t counts[] = { sums->hardware, sums->nmis, sums->irqs, sums->softirqs,
				    sums->threads };
	uint64_t runtime_us = sums->runtime_ns / NS_PER_US, noise_us = sums->noise_ns / NS_PER_US;
	unsigned available = available_share(runtime_us, noise_us);
	size_t count_columns = is_hwnoise ? HWNOISE_COUNT_COLUMNS : ARRAY_SIZE(counts);

	buf_printf(out, "%3zu #%-6ju %12ju %12ju   %3u.%05u%12ju %12ju", number,
		   (uintmax_t)cpu->periods, (uintmax_t)runtime_us, (uintmax_t)noise_us,
		   available / 100000, available % 100000,
		   (uintmax_t)(cpu->worst_period_ns / NS_PER_US),
		   (uintmax_t)(sums->max_ns / NS_PER_US));
	for (size_t i = 0; i < count_columns; i++)
		if (cpu->lacks_counts)
			buf_printf(out, "%s%12s", i ? " " : "", "-");
		else
			buf_printf(out, "%s%12ju", i ? " " : "", (uintmax_t)counts[i]);
	buf_puts(out, "\n");
}

void rtla_write_top(struct page *page, const struct rtla_stats *stats, bool is_hwnoise,
		    uint64_t duration_ns)
{
	const char *plain = page->has_colour ? "\033[0;0;0m" : "";
	struct buf *out = &page->text;

	buf_printf(out, "%s%*s%-*s%s\nduration: ", page->has_colour ? "\033[2;37;40m" : "",
		   TITLE_INDENT, "", is_hwnoise ? 57 : 96,
		   is_hwnoise ? "Hardware-related Noise" : "Operating System Noise", plain);
	rtla_add_duration(out, duration_ns);
	buf_printf(
		out,
		" | time is in us\n%sCPU Period       Runtime        Noise  %% CPU Aval   Max Noise"
		"   Max Single          HW          NMI%s%s\n",
		page->has_colour ? "\033[2;30;47m" : "",
		is_hwnoise ? "" : "          IRQ      Softirq       Thread", plain);
	for (size_t cpu = 0; cpu < stats->cpu_limit; cpu++)
		if (stats->cpus[cpu].periods)
			add_top_row(out, cpu, &stats->cpus[cpu], is_hwnoise);
}
