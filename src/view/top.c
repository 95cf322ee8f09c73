/* The three pages of the live screen: the list of CPUs, one CPU's causes, and the help. */

#include "view/top.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "view/report.h"

#define LIST_HEAD 3    /* the rows above the first CPU */
#define THREADS_HEAD 2 /* and those between the last CPU and the first thread */

enum {
	BY_CPU,
	BY_BUSY,
	BY_NOISE,
	BY_WORST,
	BY_IPC,
	BY_CACHE,
	BY_POWER,
	COLUMNS
};

static const struct {
	const char *name;
	int width;
	char key;
} columns[COLUMNS] = { { "CPU", 4, 'c' },   { "BUSY", 6, 'b' }, { "NOISE", 9, 'n' },
		       { "WORST", 9, 'w' }, { "IPC", 6, 'i' },	{ "CACHE", 10, 'l' },
		       { "POWER", 7, 'p' } };

/* With a period, two columns are about wake-ups. */
static const char *const wakeup_names[COLUMNS] = { [BY_BUSY] = "AVERAGE", [BY_NOISE] = "MAX" };

static int width_of(const struct top *top, int column)
{
	return top->period_ns && wakeup_names[column] ? columns[BY_WORST].width
						      : columns[column].width;
}

static struct result_optional_double value_of(const struct top *top,
					      const struct top_model_cpu *cpu, int column)
{
	const struct noise_contention *contention = &cpu->live->contention;
	const struct result_optional_double values[COLUMNS] = {
		[BY_CPU] = OPTIONAL_DOUBLE(cpu->live->cpu),
		[BY_BUSY] = top->period_ns ? cpu->average_ns : cpu->busy,
		[BY_NOISE] = top->period_ns ? cpu->max_ns : cpu->noise,
		[BY_WORST] = { (double)cpu->worst_ns, cpu->worst_ns > 0 },
		[BY_IPC] = contention->ipc,
		[BY_CACHE] = contention->llc_bytes,
		[BY_POWER] = contention->package_watts,
	};

	return values[column];
}

static struct page_label label_value(const struct top *top, const struct top_model_cpu *cpu,
				     int column)
{
	struct result_optional_double optional = value_of(top, cpu, column);
	struct page_label label = { "-" };
	double value = optional.value;

	if (!optional.is_known)
		return label;
	switch (top->period_ns && wakeup_names[column] ? BY_WORST : column) {
	case BY_BUSY:
		STR_FORMAT(label.text, "%.0f%%", 100 * value);
		break;
	case BY_NOISE:
		/* The column is too narrow for a smaller share, which must not show as 0. */
		return label_percent(value > 0 ? MAX(value, 1e-6) : value);
	case BY_WORST:
		STR_COPY(label.text, duration_label((uint64_t)value).text);
		break;
	case BY_IPC:
		STR_FORMAT(label.text, "%.2f", value);
		break;
	case BY_CACHE:
		STR_FORMAT(label.text, "%.1f MiB", value / (1 << 20));
		break;
	case BY_POWER:
		STR_FORMAT(label.text, "%.0f W", value);
		break;
	default:
		STR_FORMAT(label.text, "%.0f", value);
	}
	return label;
}

struct row {
	const struct top_model_cpu *cpu;
	double rank;
};

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(a->rank, b->rank) ?: COMPARE(a->cpu, b->cpu);
}

/* CPU numbers ascend, and every other column has its largest value first. */
static bool is_ascending(const struct top *top)
{
	return (top->sort == BY_CPU) != top->is_reversed;
}

/*
 * Returns the sorted rows, malloc'd, with unknown values last. If a process is watched, only the
 * CPUs that it has used are listed. The list is empty if memory ran out.
 */
static struct row *list_rows(const struct top *top, int *count, int *chosen)
{
	struct row *rows = calloc(top->model->count + 1, sizeof(*rows));
	double sign = is_ascending(top) ? 1 : -1;

	*count = *chosen = 0;
	if (!rows)
		return NULL;
	FOR_EACH(cpu, top->model->cpus, top->model->count) {
		struct result_optional_double value = value_of(top, cpu, top->sort);

		if (top->result->noise.workload.pid && !cpu->live->passive.busy_ns)
			continue;
		rows[(*count)++] =
			(struct row){ cpu, value.is_known ? sign * value.value : INFINITY };
	}
	ARRAY_SORT(rows, *count, compare_rows);
	for (int i = 0; i < *count; i++)
		if (rows[i].cpu == top->chosen)
			*chosen = i;
	return rows;
}

static void move_choice(struct top *top, int step)
{
	int count, chosen;
	AUTO_FREE struct row *rows = list_rows(top, &count, &chosen);

	if (count)
		top->chosen = rows[MAX(0, MIN(count - 1, chosen + step))].cpu;
}

static void sort_by(struct top *top, int column)
{
	top->sort = (column + COLUMNS) % COLUMNS;
	top->is_reversed = false;
	if (top->mode == TOP_LIST)
		top->chosen = NULL;
}

bool top_take_key(struct top *top, int key)
{
	const struct {
		int key, letter, step;
	} moves[] = { { TOP_UP, 'k', -1 },
		      { TOP_DOWN, 'j', 1 },
		      { TOP_PAGE_UP, 'u', -top->rows },
		      { TOP_PAGE_DOWN, ' ', top->rows },
		      { TOP_HOME, 'g', -CPUSET_LIMIT },
		      { TOP_END, 'G', CPUSET_LIMIT } };

	if (key == 'q')
		return false;
	if (top->mode == TOP_HELP || key == '\033') {
		top->mode = TOP_LIST;
		return true;
	}
	FOR_EACH(move, moves, ARRAY_SIZE(moves))
		if (key == move->key || key == move->letter)
			move_choice(top, move->step);
	for (int column = 0; column < COLUMNS; column++)
		if (key == columns[column].key)
			sort_by(top, column);
	if (key == TOP_LEFT || key == TOP_RIGHT || key == 's')
		sort_by(top, top->sort + (key == TOP_LEFT ? -1 : 1));
	if (key == 'r')
		top->is_reversed = !top->is_reversed;
	if (key == '?' || key == 'h')
		top->mode = TOP_HELP;
	if (key == '\n') {
		move_choice(top, 0);
		top->mode = top->mode == TOP_LIST && top->chosen ? TOP_DETAIL : TOP_LIST;
	}
	return true;
}

PRINTF_LIKE(2, 3) static void add_line(struct top_frame *frame, const char *format, ...)
{
	char line[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	text_add_cell(&frame->page.text, line, frame->width);
	page_blank(&frame->page);
}

/* What follows a cause's name: ", job 211". It is empty if the owner is not known. */
static struct page_label label_after_name(struct owner_label owner)
{
	struct page_label label;

	STR_FORMAT(label.text, "%s%s", owner.text[0] ? ", " : "", owner.text);
	return label;
}

static void add_heading(struct top_frame *frame, const struct top *top)
{
	AUTO_BUF struct buf line = { 0 };
	const char *arrow = is_ascending(top) ? "^" : "v";

	for (int column = 0; column < COLUMNS; column++) {
		char name[16];

		STR_FORMAT(name, "%s%s", column == top->sort ? arrow : "",
			   (top->period_ns ? wakeup_names[column] : NULL) ?: columns[column].name);
		buf_printf(&line, "%*s", width_of(top, column), name);
	}
	add_line(frame, "%s  LEADING CAUSE", buf_str(&line));
}

static void add_row(struct top_frame *frame, const struct top *top, const struct top_model_cpu *cpu)
{
	AUTO_BUF struct buf line = { 0 };

	for (int column = 0; column < COLUMNS; column++)
		buf_printf(&line, "%*s", width_of(top, column), label_value(top, cpu, column).text);
	/* Such a CPU is watched passively, so its WORST is a gap. */
	if (top->period_ns && !noise_cpu_times_wakeups(cpu->live))
		buf_puts(&line, "  (occupied)");
	add_line(frame, "%s  %s%s", buf_str(&line),
		 cpu->worst_ns ? label_cause(&cpu->leader).text : "",
		 label_after_name(owner_label_short(&cpu->leader_owner)).text);
}

/* The threads get the rows that the CPUs leave, and at least half of the screen. */
static int count_thread_lines(const struct top *top, const struct top_frame *frame, int cpu_count)
{
	int room = MAX(frame->height - LIST_HEAD - cpu_count, frame->height / 2);

	return top->model->thread_count ? MIN((int)top->model->thread_count + THREADS_HEAD, room)
					: 0;
}

static void draw_threads(const struct top *top, struct top_frame *frame, int lines)
{
	if (lines <= THREADS_HEAD)
		return;
	add_line(frame, "%s", "");
	add_line(frame, "%7s %-15s %3s %9s %8s %8s  %s", "TID", "THREAD", "CPU", "POLICY",
		 "STALLED", "LONGEST", "ITS REASON");
	FOR_EACH(thread, top->model->threads, lines - THREADS_HEAD) {
		AUTO_BUF struct buf name = { 0 };

		text_add_cell(&name, thread->name, TASK_NAME_SIZE - 1);
		add_line(frame, "%7d %s %3d %9s %8s %8s  %s", thread->tid, buf_str(&name),
			 thread->cpu, thread->policy[0] ? thread->policy : "-",
			 duration_label(thread->total_ns).text,
			 thread->count ? duration_label(thread->max_ns).text : "-",
			 thread->longest.text);
	}
}

static void draw_list(struct top *top, struct top_frame *frame)
{
	int count, chosen;
	AUTO_FREE struct row *rows = list_rows(top, &count, &chosen);
	struct cpuset incomplete = { 0 };
	int thread_lines = count_thread_lines(top, frame, count);

	top->rows = MAX(frame->height - LIST_HEAD - thread_lines, 1);
	top->first = MAX(0, MIN(MIN(top->first, chosen), count - top->rows));
	top->first = MAX(top->first, chosen - top->rows + 1);
	FOR_EACH(row, rows, count)
		if (row->cpu->live->caveat[0])
			cpuset_add(&incomplete, row->cpu->live->cpu);
	add_line(frame, "Enter: causes  s: sort  ?: help  q: quit  (%d-%d of %d)%s%s",
		 MIN(top->first + 1, count), MIN(top->first + top->rows, count), count,
		 cpuset_is_empty(&incomplete) ? "" : "  incomplete: ",
		 cpuset_is_empty(&incomplete) ? "" : cpuset_label(&incomplete).text);
	add_heading(frame, top);
	frame->heading = LIST_HEAD - 1;
	if (!count) {
		add_line(frame, "The process has not run yet.");
		return;
	}
	frame->selected = LIST_HEAD + chosen - top->first;
	FOR_EACH(row, rows + top->first, MIN(count - top->first, top->rows))
		add_row(frame, top, row->cpu);
	draw_threads(top, frame, thread_lines);
}

static int compare_causes(const void *left, const void *right)
{
	return COMPARE(((const struct cause *)right)->total_ns,
		       ((const struct cause *)left)->total_ns);
}

static void draw_detail(const struct top *top, struct top_frame *frame)
{
	const struct noise_cpu *live = top->chosen->live;
	AUTO_FREE struct cause *causes = calloc(live->causes.count + 1, sizeof(*causes));
	size_t room = MAX(frame->height - 6, 2); /* for the causes and the spikes together */
	size_t shown = causes ? MIN(live->causes.count, room / 2) : 0;
	AUTO_BUF struct buf contention = { 0 };

	if (shown) {
		memcpy(causes, live->causes.causes, live->causes.count * sizeof(*causes));
		ARRAY_SORT(causes, live->causes.count, compare_causes);
	}
	report_add_contention(&contention, &live->contention);
	add_line(frame, "CPU %d %s %s in %ju %s%s   Enter: back", live->cpu,
		 noise_cpu_times_wakeups(live) ? "was late by" : "lost",
		 duration_label(MAX(live->noise_ns, top->chosen->noise_ns)).text,
		 (uintmax_t)live->count, label_gap_noun(live), plural(live->count));
	if (live->caveat[0])
		add_line(frame, "Not measured throughout: %s", live->caveat);
	else
		add_line(frame, "%s", buf_str(&contention));
	add_line(frame, "%9s %9s %9s  %s", "TOTAL", "COUNT", "MAX", "CAUSE");
	frame->heading = 3;
	FOR_EACH(cause, causes, shown)
		add_line(frame, "%9s %9ju %9s  %s%s", duration_label(cause->total_ns).text,
			 (uintmax_t)cause->count, duration_label(cause->max_ns).text,
			 label_cause(&cause->id).text,
			 label_after_name(owner_label(&cause->owner)).text);
	add_line(frame, "%s", "");
	add_line(frame, "Latest spikes: the longest %s of each second", label_gap_noun(live));
	FOR_EACH(spike, top->chosen->spikes, MIN(TOP_MODEL_SPIKES, room - shown))
		if (spike->chain_count)
			add_line(frame, "%s %9s  %s", report_gap_time(top->result, spike).text,
				 duration_label(spike->duration_ns).text,
				 label_cause(&noise_gap_leader(spike)->id).text);
}

static void draw_help(const struct top *top, struct top_frame *frame)
{
	static const char *const lines[] = {
		"Help (press any key to go back)",
		"  Up, Down, PgUp, PgDn, Home, End   select a CPU",
		"  Enter                             show its causes and latest spikes",
		"  s, Left, Right; r                 sort by another column; reverse the order",
		"  c b n w i l p                     sort by CPU, BUSY, NOISE and so on",
		"  q                                 quit",
		"",
		"BUSY   the share of the last second in which a watched thread wanted the CPU",
		"NOISE  the share of the last second that interrupts or other threads took",
		"WORST  the longest single interruption (gap) since the start",
		"IPC    instructions per cycle      POWER  the power of the CPU's package",
		"CACHE  how much of the last-level cache the CPU occupies",
		"LEADING CAUSE  what has taken the most time since the start",
		"STALLED, LONGEST  with -p: a thread's stalls since the start, and its longest",
		"AVERAGE, MAX  with --period: how late the last second's wake-ups were",
		"A - means not measured. Firmware and the cost of interrupt entry are not seen.",
		"",
	};

	FOR_EACH(line, lines, ARRAY_SIZE(lines))
		add_line(frame, "%s", *line);
	for (enum contention_source source = 0; source < CONTENTION_SOURCES; source++)
		if (contention_missing(top->model->contention, source))
			add_line(frame, "No %s: %s", contention_source_names[source],
				 contention_missing(top->model->contention, source));
}

void top_draw(struct top *top, struct top_frame *frame)
{
	uint64_t seconds = top->model->elapsed_ns / NS_PER_S;
	char watched[64] = "the busiest thread on each CPU";

	frame->heading = frame->selected = -1;
	if (top->result->noise.workload.pid)
		STR_FORMAT(watched, "process %d", top->result->noise.workload.pid);
	if (top->period_ns)
		STR_FORMAT(watched, "wake-ups, one every %s,",
			   duration_label_exact(top->period_ns).text);
	add_line(frame, "quietcore top: watching %s for %ju:%02ju:%02ju", watched,
		 (uintmax_t)(seconds / 3600), (uintmax_t)(seconds / 60 % 60),
		 (uintmax_t)(seconds % 60));
	if (top->mode == TOP_HELP)
		draw_help(top, frame);
	else if (top->mode == TOP_DETAIL)
		draw_detail(top, frame);
	else
		draw_list(top, frame);
}
