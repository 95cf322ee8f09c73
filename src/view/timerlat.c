/* Writes the table of timerlat top, and explains one wake-up in the terms of rtla. */

#include "view/timerlat.h"

#include <string.h>

#include "host/irq.h"

#define DASHES "----------------------------------------"
/* A value is printed with %9.2f, and starts after this many columns. */
#define VALUE_COLUMN 56

static size_t count_shown(const struct rtla_stats *stats)
{
	return stats->shows[RTLA_USER] ? RTLA_LATENCIES : RTLA_USER;
}

static void add_header(struct page *page, const struct rtla_stats *stats, uint64_t duration_ns)
{
	static const char *const titles[RTLA_LATENCIES] = {
		"   |          IRQ Timer Latency (%s)        ",
		"|         Thread Timer Latency (%s)",
		"      |    Ret user Timer Latency (%s)",
	};
	const char *plain = page->has_colour ? "\033[0;0;0m" : "";
	struct buf *out = &page->text;

	buf_printf(out, "%s%37s%-*s%s\n", page->has_colour ? "\033[2;37;40m" : "", "",
		   stats->shows[RTLA_USER] ? 100 : 59, "Timer Latency", plain);
	rtla_add_duration(out, duration_ns);
	for (size_t which = 0; which < count_shown(stats); which++)
		buf_printf(out, titles[which], stats->is_in_ns ? "ns" : "us");
	buf_printf(out, "\n%sCPU COUNT     ", page->has_colour ? "\033[2;30;47m" : "");
	for (size_t which = 0; which < count_shown(stats); which++)
		buf_puts(out, " |      cur       min       avg       max");
	buf_printf(out, "%s\n", plain);
}

/* `latest_ns` is NULL in the row of all CPUs. */
static void add_cells(struct buf *out, const struct rtla_stats *stats, const struct gap_sums *sums,
		      const uint64_t *latest_ns)
{
	const uint64_t values_ns[] = { latest_ns ? *latest_ns : 0, sums->min_ns,
				       sums->total_ns / MAX(sums->count, 1), sums->max_ns };

	buf_puts(out, " |");
	for (size_t i = 0; i < ARRAY_SIZE(values_ns); i++) {
		buf_puts(out, i ? " " : "");
		if (!i && !latest_ns)
			buf_printf(out, "%9s", "");
		else if (!sums->count)
			buf_printf(out, "%9s", "-");
		else
			buf_printf(out, "%9ju",
				   (uintmax_t)(values_ns[i] / rtla_stats_unit_ns(stats)));
	}
}

static void add_row_of_all(struct buf *out, const struct rtla_stats *stats)
{
	uint64_t count = rtla_stats_of_all(stats, RTLA_THREAD).count;
	int exponent = 0;

	buf_repeat(out, '-', 15);
	for (size_t which = 0; which < count_shown(stats); which++)
		buf_printf(out, "|%.*s", which + 1 < count_shown(stats) ? 40 : 39, DASHES);
	for (; count > 999999; count /= 10)
		exponent++;
	buf_printf(out, "\nALL #%-6ju e%d", (uintmax_t)count, exponent);
	for (size_t which = 0; which < count_shown(stats); which++) {
		struct gap_sums sums = rtla_stats_of_all(stats, which);

		add_cells(out, stats, &sums, NULL);
	}
	buf_puts(out, "\n");
}

void timerlat_write_top(struct page *page, const struct rtla_stats *stats, uint64_t duration_ns)
{
	struct buf *out = &page->text;

	add_header(page, stats, duration_ns);
	FOR_EACH(cpu, stats->cpus, stats->cpu_limit) {
		if (!cpu->is_chosen)
			continue;
		buf_printf(out, "%3d #%-9ju", (int)(cpu - stats->cpus),
			   (uintmax_t)cpu->latencies[RTLA_THREAD].count);
		for (size_t which = 0; which < count_shown(stats); which++)
			add_cells(out, stats, &cpu->latencies[which], &cpu->latest_ns[which]);
		buf_puts(out, "\n");
	}
	add_row_of_all(out, stats);
}

/* One wake-up, sorted into the sections of the analysis. */
struct analysis {
	struct buf *out;
	const struct timerlat_stop *stop;
	const struct latency_split *split;
	uint64_t total_ns;
};

static double us_of(uint64_t ns)
{
	return (double)ns / (double)NS_PER_US;
}

/* A line ends with its share of the total, unless it overlaps other lines. */
static void add_line(const struct analysis *analysis, const char *label, const char *remark,
		     uint64_t ns, bool has_share)
{
	buf_printf(analysis->out, "  %-*s%s %9.2f us", VALUE_COLUMN - 3 - (int)strlen(remark),
		   label, remark, us_of(ns));
	if (has_share)
		buf_printf(analysis->out, " (%.2f %%)",
			   100 * (double)ns / (double)MAX(analysis->total_ns, 1));
	buf_puts(analysis->out, "\n");
}

/* The rows are split at blanks by those who read them, so a name must be one word. */
static void add_name(struct buf *out, const char *name, int number)
{
	AUTO_BUF struct buf word = { 0 };

	text_add_printable(&word, name);
	FOR_EACH(byte, word.data, word.length)
		*byte = *byte == ' ' ? '_' : *byte;
	buf_printf(out, "  %24s:%d", buf_str(&word), number);
	out->failed |= word.failed;
}

static void add_source(struct buf *out, const char *name, int number, uint64_t ns)
{
	size_t start = out->length;

	add_name(out, name, number);
	buf_printf(out, "%*s %9.2f us\n", MAX(VALUE_COLUMN - 1 - (int)(out->length - start), 0), "",
		   us_of(ns));
}

static int number_of(const struct cause_id *id)
{
	if (id->kind == CAUSE_THREAD)
		return task_shown_tid(&id->task);
	return id->is_device ? id->irq : 0;
}

static bool is_interrupted(const struct analysis *analysis, const struct noise_link *link)
{
	return link->id.kind == CAUSE_THREAD &&
	       number_of(&link->id) == analysis->split->interrupted_tid;
}

static bool is_timer_interrupt(const struct noise_link *link)
{
	return link->id.kind == CAUSE_IRQ && irq_is_local_timer(link->id.name);
}

static bool is_handler(const struct noise_link *link)
{
	return link->id.kind == CAUSE_IRQ || link->id.kind == CAUSE_IPI ||
	       link->id.kind == CAUSE_SOFTIRQ;
}

/*
 * A link's time as interference. A link has all time of its cause, so the time of the timer's own
 * handler is taken from the timer interrupt, and what remains of it from the other handlers.
 */
static uint64_t interference_of(const struct analysis *analysis, const struct noise_link *wanted)
{
	const struct noise_gap *wakeup = &analysis->stop->wakeup;
	uint64_t own_ns = analysis->split->part_ns[LATENCY_IRQ_HANDLER];

	if (!is_handler(wanted))
		return is_interrupted(analysis, wanted) ? 0 : wanted->duration_ns;
	FOR_EACH(link, wakeup->chain, wakeup->chain_count) {
		bool comes_first = is_timer_interrupt(link) == is_timer_interrupt(wanted)
					   ? link < wanted
					   : is_timer_interrupt(link);

		if (is_handler(link) && comes_first)
			own_ns -= MIN(own_ns, link->duration_ns);
	}
	return wanted->duration_ns - MIN(wanted->duration_ns, own_ns);
}

#define KIND(kind) (1U << (kind))

static uint64_t sum_interference(const struct analysis *analysis, unsigned kinds)
{
	uint64_t sum_ns = 0;

	FOR_EACH(link, analysis->stop->wakeup.chain, analysis->stop->wakeup.chain_count)
		if (kinds & KIND(link->id.kind))
			sum_ns += interference_of(analysis, link);
	return sum_ns;
}

/* Returns the time that it has listed. */
static uint64_t add_interference(const struct analysis *analysis)
{
	static const struct {
		const char *label;
		unsigned kinds;
	} sections[] = { { "NMI interference", KIND(CAUSE_NMI) },
			 { "IRQ interference", KIND(CAUSE_IRQ) | KIND(CAUSE_IPI) },
			 { "Softirq interference", KIND(CAUSE_SOFTIRQ) },
			 { "Thread interference", KIND(CAUSE_THREAD) } };
	uint64_t listed_ns = 0;

	FOR_EACH(section, sections, ARRAY_SIZE(sections)) {
		uint64_t sum_ns = sum_interference(analysis, section->kinds);

		if (!sum_ns)
			continue;
		listed_ns += sum_ns;
		add_line(analysis, section->label, "", sum_ns, true);
		FOR_EACH(link, analysis->stop->wakeup.chain, analysis->stop->wakeup.chain_count)
			if ((section->kinds & KIND(link->id.kind)) &&
			    interference_of(analysis, link))
				add_source(analysis->out, link->id.name, number_of(&link->id),
					   interference_of(analysis, link));
	}
	return listed_ns;
}

static void add_stack(const struct analysis *analysis)
{
	const struct timerlat_stop *stop = analysis->stop;

	if (!stop->stack)
		return;
	buf_puts(analysis->out, "    Blocking thread stack trace\n");
	FOR_EACH(frame, stop->stack->entries, stop->stack->count) {
		bool is_unknown = str_equal(frame->name, "[unknown]");

		if (is_unknown && stop->stack_format == TIMERLAT_STACK_TRUNCATE)
			break;
		if (is_unknown && stop->stack_format == TIMERLAT_STACK_SKIP)
			continue;
		buf_puts(analysis->out, "                -> ");
		text_add_printable(analysis->out, frame->name);
		buf_puts(analysis->out, "\n");
	}
}

/* Returns the time that it has listed. */
static uint64_t add_blocking_thread(const struct analysis *analysis)
{
	const struct latency_split *split = analysis->split;
	uint64_t ns = split->part_ns[LATENCY_BLOCKING_THREAD] + split->part_ns[LATENCY_IDLE_EXIT];
	char idle_name[32];
	const char *name = split->interrupted_tid ? split->interrupted_name : idle_name;

	ns -= MIN(ns, sum_interference(analysis, KIND(CAUSE_THREAD)));
	STR_FORMAT(idle_name, "swapper/%d", analysis->stop->cpu);
	if (analysis->stop->which == RTLA_IRQ) {
		buf_puts(analysis->out, "  Blocking thread:\n");
		add_name(analysis->out, name, split->interrupted_tid);
		buf_puts(analysis->out, "\n");
	} else if (ns) {
		/* The time in which the CPU left idle does not belong to a thread that came next.
		 */
		uint64_t idle_ns =
			split->interrupted_tid ? MIN(ns, split->part_ns[LATENCY_IDLE_EXIT]) : 0;

		add_line(analysis, "Blocking thread:", "", ns, true);
		add_source(analysis->out, name, split->interrupted_tid, ns - idle_ns);
		if (idle_ns)
			add_source(analysis->out, idle_name, 0, idle_ns);
	}
	add_stack(analysis);
	return ns;
}

/* Returns the time that it has listed. */
static uint64_t add_delay(const struct analysis *analysis)
{
	const struct latency_split *split = analysis->split;
	const struct noise_link *first = analysis->stop->wakeup.chain;
	uint64_t ns = split->part_ns[LATENCY_SLACK] + split->part_ns[LATENCY_IRQ_DELAY];

	if (first && is_handler(first) && !is_timer_interrupt(first))
		add_line(analysis, "Previous IRQ interference:", "up to", first->duration_ns,
			 false);
	add_line(analysis, "IRQ handler delay:",
		 split->is_from_idle && split->part_ns[LATENCY_IRQ_DELAY] > 10 * NS_PER_US &&
				 !split->part_ns[LATENCY_SLACK]
			 ? "(exit from idle) "
			 : "",
		 ns, true);
	if (split->irq_ns)
		add_line(analysis, "IRQ latency:", "", split->irq_ns, false);
	return ns;
}

/* The lines add up to the total, so that has all that they list, even after the switch. */
static uint64_t total_of(const struct timerlat_stop *stop)
{
	const struct latency_split *split = &stop->wakeup.wakeup;
	uint64_t duration_ns = stop->wakeup.duration_ns;

	if (stop->which == RTLA_IRQ)
		return split->irq_ns;
	if (stop->which == RTLA_USER || !split->thread_ns)
		return duration_ns;
	return MAX(split->thread_ns, duration_ns - split->part_ns[LATENCY_RETURN_TO_USER]);
}

static void add_parts(const struct analysis *analysis)
{
	const uint64_t *part_ns = analysis->split->part_ns;
	uint64_t listed_ns = add_delay(analysis) + part_ns[LATENCY_IRQ_HANDLER];

	if (analysis->stop->which == RTLA_IRQ) {
		add_blocking_thread(analysis);
		return;
	}
	add_line(analysis, "Timerlat IRQ duration:", "", part_ns[LATENCY_IRQ_HANDLER], true);
	listed_ns += add_blocking_thread(analysis);
	listed_ns += add_interference(analysis);

	uint64_t rest_ns = analysis->total_ns - MIN(analysis->total_ns, listed_ns);
	uint64_t return_ns = MIN(rest_ns, part_ns[LATENCY_RETURN_TO_USER]);
	if (return_ns)
		add_line(analysis, "After the switch:", "", return_ns, true);
	if (rest_ns > return_ns)
		add_line(analysis, "Not explained:", "", rest_ns - return_ns, true);
}

void timerlat_write_analysis(struct buf *out, const struct timerlat_stop *stop)
{
	const struct analysis analysis = { out, stop, &stop->wakeup.wakeup, total_of(stop) };

	buf_printf(out, "## CPU %d hit stop tracing, analyzing it ##\n", stop->cpu);
	if (analysis.split->part_ns[LATENCY_UNKNOWN] < stop->wakeup.duration_ns)
		add_parts(&analysis);
	else
		add_line(&analysis, "Not explained:", "", analysis.total_ns, true);
	buf_repeat(out, '-', 72);
	buf_printf(out, "\n%-*s%9.2f us (100%%)\n", VALUE_COLUMN,
		   stop->which == RTLA_IRQ ? "     IRQ latency:" : "  Thread latency:",
		   us_of(analysis.total_ns));
}

void timerlat_write_task(struct buf *out, int cpu, const char *name, pid_t tid)
{
	buf_printf(out, "    [%03d]", cpu);
	add_name(out, name ?: "unknown", tid);
	buf_puts(out, "\n");
}
