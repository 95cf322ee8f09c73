#include "view/page.h"

#include <math.h>
#include <unistd.h>

#include "base/output.h"

static const char *const style_codes[] = {
	[STYLE_BOLD] = "1",   [STYLE_DIM] = "2",      [STYLE_GOOD] = "1;32",
	[STYLE_BAD] = "1;31", [STYLE_WARNING] = "33",
};

struct page page_new(void)
{
	const char *refused = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return (struct page){ .has_colour = isatty(STDOUT_FILENO) && !(refused && *refused) &&
					    terminal && !str_equal(terminal, "dumb") };
}

void page_free(struct page *page)
{
	buf_free(&page->text);
}

int page_show(const struct page *page, struct error *err)
{
	return page_explain(output_write(output_standard(STDOUT_FILENO), &page->text), err);
}

int page_explain(int rc, struct error *err)
{
	/* EIO from what is not a file is a terminal that has hung up. */
	if (rc == 0 || rc == -EPIPE || (rc == -EIO && lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0))
		return 0;
	return error_system(err, -rc, "cannot write to standard output");
}

static void set_style(struct page *page, enum page_style style, bool on)
{
	if (page->has_colour && style != STYLE_PLAIN)
		buf_printf(&page->text, "\033[%sm", on ? style_codes[style] : "0");
}

void page_paragraph(struct page *page, enum page_style style, const char *lead, const char *format,
		    ...)
{
	AUTO_BUF struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	set_style(page, style, true);
	text_add_wrapped(&page->text, lead, buf_str(&text),
			 page->is_unwrapped ? INT16_MAX : PAGE_WIDTH);
	set_style(page, style, false);
	page->text.failed |= text.failed;
}

void page_blank(struct page *page)
{
	buf_puts(&page->text, "\n");
}

void page_row(struct page *page, enum page_style style, const char *first, int width,
	      const char *rest, ...)
{
	va_list args;

	set_style(page, style, true);
	text_add_cell(&page->text, first, width);
	va_start(args, rest);
	buf_vprintf(&page->text, rest, args);
	va_end(args);
	while (page->text.length && page->text.data[page->text.length - 1] == ' ')
		page->text.length--;
	set_style(page, style, false);
	page_blank(page);
}

struct page_label label_cause(const struct cause_id *id)
{
	const char *kind = cause_id_kind_name(id);
	const struct task_ids *task = &id->task;
	struct page_label label;
	char number[32] = "";

	if (id->is_quietcore)
		STR_COPY(number, " (ours)");
	else if (task->tid)
		STR_FORMAT(number, " (%s%s %d)", id->is_workload ? "own, " : "",
			   task->tid == task->pid ? "pid" : "tid", task->tid);
	else if (task->host_tid)
		STR_FORMAT(number, " (%shost tid %d)", id->is_workload ? "own, " : "",
			   task->host_tid);
	else if (id->is_workload)
		STR_COPY(number, " (own)");
	if (id->is_device)
		STR_FORMAT(label.text, "%s %d %s", kind, id->irq, id->name);
	else if (id->kind != CAUSE_THREAD && str_equal(id->name, kind))
		STR_FORMAT(label.text, "%s%s", kind, number);
	else
		STR_FORMAT(label.text, "%s %s%s", kind, id->name, number);
	return label;
}

struct page_label label_percent(double share)
{
	double percent = share * 100;
	int decimals = percent >= 9.95 || percent <= 0 ? 1 : MIN(2 - (int)floor(log10(percent)), 9);
	struct page_label label;

	STR_FORMAT(label.text, "%.*f%%", percent >= 0.001 ? MIN(decimals, 3) : decimals, percent);
	return label;
}

struct page_label label_available(const struct noise_cpu *cpu)
{
	struct page_label label;

	STR_FORMAT(label.text, "%.4f%%", floor((1 - noise_cpu_share(cpu)) * 1e6) / 1e4);
	return label;
}

const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
