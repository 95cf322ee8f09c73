#include "view/top.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "view/report.h"

#define LIST_HEAD 3 /* rows */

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

static struct result_optional_double value_of(const struct top_model_cpu *cpu, int column)
{
	const struct noise_contention *contention = &cpu->live->contention;
	const struct result_optional_double values[COLUMNS] = { OPTIONAL_DOUBLE(cpu->live->cpu),
								cpu->busy,
								cpu->noise,
								{ (double)cpu->worst_ns,
								  cpu->worst_ns > 0 },
								contention->ipc,
								contention->llc_bytes,
								contention->package_watts };

	return values[column];
}

static struct page_label label_value(struct result_optional_double value, int column)
{
	struct page_label label = { "-" };

	if (!value.is_known)
		return label;
	if (column == BY_NOISE)
		return label_percent(value.value < 1e-6 && value.value > 0 ? 1e-6 : value.value);
	if (column == BY_WORST)
		STR_COPY(label.text, duration_label((uint64_t)value.value).text);
	else if (column == BY_BUSY)
		STR_FORMAT(label.text, "%.0f%%", 100 * value.value);
	else if (column == BY_CACHE)
		STR_FORMAT(label.text, "%.1f MiB", value.value / (1 << 20));
	else
		STR_FORMAT(label.text,
			   column == BY_IPC	? "%.2f"
			   : column == BY_POWER ? "%.0f W"
						: "%.0f",
			   value.value);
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

/* Malloc'd. Of a process, only the CPUs that it has used; what is not known comes last. */
static struct row *list_rows(const struct top *top, int *count, int *chosen)
{
	struct row *rows = calloc(top->model->count + 1, sizeof(*rows));
	double sign = (top->sort == BY_CPU) != top->is_reversed ? 1 : -1;

	*count = *chosen = 0;
	FOR_EACH(cpu, top->model->cpus, rows ? top->model->count : 0) {
		struct result_optional_double value = value_of(cpu, top->sort);

		if (!top->result->noise.workload.pid || cpu->live->passive.busy_ns)
			rows[(*count)++] =
				(struct row){ cpu, value.is_known ? sign * value.value : INFINITY };
	}
	ARRAY_SORT(rows, *count, compare_rows);
	for (int i = 0; i < *count; i++)
		*chosen = rows[i].cpu == top->chosen ? i : *chosen;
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
	top->chosen = top->mode == TOP_LIST ? NULL : top->chosen;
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
	top->is_reversed ^= key == 'r';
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

static void add_row(struct top_frame *frame, const struct top *top, const struct top_model_cpu *cpu)
{
	AUTO_BUF struct buf line = { 0 };

	for (int column = 0; column < COLUMNS; column++) {
		struct page_label label;

		if (cpu)
			label = label_value(value_of(cpu, column), column);
		else
			STR_FORMAT(label.text, "%s%s",
				   column != top->sort			    ? ""
				   : top->is_reversed == (column == BY_CPU) ? "v"
									    : "^",
				   columns[column].name);
		buf_printf(&line, "%*s", columns[column].width, label.text);
	}
	add_line(frame, "%s  %s", buf_str(&line),
		 !cpu		 ? "LEADING CAUSE"
		 : cpu->worst_ns ? label_cause(&cpu->leader).text
				 : "");
}

static void draw_list(struct top *top, struct top_frame *frame)
{
	int count, chosen;
	AUTO_FREE struct row *rows = list_rows(top, &count, &chosen);
	struct cpuset lossy = { 0 };

	top->rows = MAX(frame->height - LIST_HEAD, 1);
	top->first = MAX(0, MIN(MIN(top->first, chosen), count - top->rows));
	top->first = MAX(top->first, chosen - top->rows + 1);
	FOR_EACH(row, rows, count)
		if (row->cpu->live->caveat[0])
			cpuset_add(&lossy, row->cpu->live->cpu);
	add_line(frame, "Enter: causes  s: sort  ?: help  q: quit  (%d-%d of %d)%s%s",
		 MIN(top->first + 1, count), MIN(top->first + top->rows, count), count,
		 cpuset_is_empty(&lossy) ? "" : "  incomplete: ",
		 cpuset_is_empty(&lossy) ? "" : cpuset_label(&lossy).text);
	add_row(frame, top, NULL);
	frame->heading = LIST_HEAD - 1;
	frame->selected = count ? LIST_HEAD + chosen - top->first : -1;
	for (int i = top->first; i < MIN(count, top->first + top->rows); i++)
		add_row(frame, top, rows[i].cpu);
	if (!count)
		add_line(frame, "The process has not run yet.");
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
	size_t room = MAX(frame->height - 6, 2),
	       shown = causes ? MIN(live->causes.count, room / 2) : 0;
	AUTO_BUF struct buf contention = { 0 };

	if (shown) {
		memcpy(causes, live->causes.causes, live->causes.count * sizeof(*causes));
		ARRAY_SORT(causes, live->causes.count, compare_causes);
	}
	report_add_contention(&contention, &live->contention);
	add_line(frame, "CPU %d lost %s in %ju gap%s   Enter: back", live->cpu,
		 duration_label(MAX(live->noise_ns, top->chosen->noise_ns)).text,
		 (uintmax_t)live->count, plural(live->count));
	add_line(frame, "%s%s", live->caveat[0] ? "Not measured throughout: " : "",
		 live->caveat[0] ? live->caveat : buf_str(&contention));
	add_line(frame, "%9s %9s %9s  %s", "TOTAL", "COUNT", "MAX", "CAUSE");
	frame->heading = 3;
	FOR_EACH(cause, causes, shown)
		add_line(frame, "%9s %9ju %9s  %s", duration_label(cause->total_ns).text,
			 (uintmax_t)cause->count, duration_label(cause->max_ns).text,
			 label_cause(&cause->id).text);
	add_line(frame, "%s", "");
	add_line(frame, "Latest spikes: the longest gap of each second");
	FOR_EACH(spike, top->chosen->spikes, MIN(TOP_MODEL_SPIKES, room - shown))
		if (spike->chain_count)
			add_line(frame, "%s %9s  %s", report_gap_time(top->result, spike).text,
				 duration_label(spike->duration_ns).text,
				 label_cause(&noise_gap_leader(spike)->id).text);
}

static void draw_help(const struct top *top, struct top_frame *frame)
{
	static const char *const lines[] = {
		"Help (any key goes back)",
		"  Up, Down, PgUp, PgDn, Home, End   choose a CPU",
		"  Enter                             its causes and latest spikes",
		"  s, Left, Right; r                 sort by another column; reverse",
		"  c b n w i l p                     sort by CPU, BUSY, NOISE and so on",
		"  q                                 quit",
		"",
		"BUSY   the part of the last second in which a watched thread wanted the CPU",
		"NOISE  the part in which something else had it",
		"WORST  the longest gap since the start; the cause is the largest since then",
		"CACHE  what it holds of the last-level cache;  POWER  that of its package",
		"-      not measured. Firmware and an interrupt's entry cost are never seen.",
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
	char watched[48] = "each CPU's main user";

	frame->heading = frame->selected = -1;
	if (top->result->noise.workload.pid)
		STR_FORMAT(watched, "process %d", top->result->noise.workload.pid);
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
