/* Writing paragraphs and rows, and the labels that all views share. */
#include "view/page.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/output.h"
#include "result/key_frames.h"
#include "view/html_text.h"

static const struct {
	const char *terminal_code, *html_class;
} styles[] = {
	[STYLE_PLAIN] = { NULL, "plain" }, [STYLE_BOLD] = { "1", "bold" },
	[STYLE_DIM] = { "2", "dim" },	   [STYLE_GOOD] = { "1;32", "good" },
	[STYLE_BAD] = { "1;31", "bad" },   [STYLE_WARNING] = { "33", "warning" },
};

struct page page_new(void)
{
	const char *no_color = getenv("NO_COLOR"), *terminal = getenv("TERM");
	bool refuses_colour = (no_color && *no_color) || !terminal || str_equal(terminal, "dumb");

	return (struct page){ .has_colour = isatty(STDOUT_FILENO) && !refuses_colour };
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
	/* EIO on a descriptor that cannot seek means that the terminal has hung up. */
	if (rc == 0 || rc == -EPIPE || (rc == -EIO && lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0))
		return 0;
	return error_system(err, -rc, "cannot write to standard output");
}

size_t page_limit(const struct page *page, size_t limit)
{
	return page->shows_all ? SIZE_MAX : limit;
}

static void set_style(struct page *page, enum page_style style, bool is_on)
{
	if (page->has_colour && style != STYLE_PLAIN)
		buf_printf(&page->text, "\033[%sm", is_on ? styles[style].terminal_code : "0");
}

static void add_paragraph(struct page *page, enum page_style style, const char *lead,
			  const struct buf *text)
{
	page->text.failed |= text->failed;
	if (page->is_html) {
		buf_printf(&page->text, "<p class='%s'>", styles[style].html_class);
		html_add_text(&page->text, lead + strspn(lead, " "));
		html_add_element(&page->text, "", buf_str(text), "</p>\n");
		return;
	}
	set_style(page, style, true);
	text_add_wrapped(&page->text, lead, buf_str(text), PAGE_WIDTH);
	set_style(page, style, false);
}

void page_paragraph(struct page *page, enum page_style style, const char *lead, const char *format,
		    ...)
{
	AUTO_BUF struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	add_paragraph(page, style, lead, &text);
}

void page_paragraph_of(struct page *page, enum page_style style, const char *lead,
		       const struct buf *text)
{
	if (text->length || text->failed)
		add_paragraph(page, style, lead, text);
}

void page_heading(struct page *page, const char *format, ...)
{
	AUTO_BUF struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	if (page->is_html) {
		html_add_element(&page->text, "<h2>", buf_str(&text), "</h2>\n");
		page->text.failed |= text.failed;
		return;
	}
	page_blank(page);
	add_paragraph(page, STYLE_BOLD, "", &text);
}

void page_blank(struct page *page)
{
	buf_puts(&page->text, "\n");
}

PRINTF_LIKE(5, 0)
static void add_row(struct page *page, enum page_style style, const char *first, int width,
		    const char *rest, va_list args)
{
	assert(!page->is_html);
	set_style(page, style, true);
	text_add_cell(&page->text, first, width);
	buf_vprintf(&page->text, rest, args);
	while (page->text.length && page->text.data[page->text.length - 1] == ' ')
		page->text.length--;
	set_style(page, style, false);
	page_blank(page);
}

void page_row(struct page *page, enum page_style style, const char *first, int width,
	      const char *rest, ...)
{
	va_list args;

	va_start(args, rest);
	add_row(page, style, first, width, rest, args);
	va_end(args);
}

static int printed_width(struct page *page, const char *text)
{
	AUTO_BUF struct buf printable = { 0 };

	text_add_printable(&printable, text);
	page->text.failed |= printable.failed;
	return text_width(buf_str(&printable), printable.length);
}

void page_indented_row(struct page *page, enum page_style style, const char *name, int width,
		       const char *rest, ...)
{
	char first[sizeof(struct page_label) + 2];
	va_list args;

	STR_FORMAT(first, "  %s", name);
	if (page->shows_all && printed_width(page, first) > width) {
		page_paragraph(page, style, "  ", "%s", name);
		first[0] = '\0';
	}
	va_start(args, rest);
	add_row(page, style, first, width, rest, args);
	va_end(args);
}

void page_add_cut(struct buf *out, const char *text, int width)
{
	size_t start = out->length;

	text_add_cell(out, text, width);
	while (out->length > start && out->data[out->length - 1] == ' ')
		buf_end_at(out, out->data + out->length - 1);
}

/* Whose thread a cause is, and its number: " (workload, tid 4711)". It may be empty. */
static struct page_label label_ids(const struct cause_id *id)
{
	const struct task_ids *task = &id->task;
	const char *owner = id->is_workload ? "workload, " : "";
	struct page_label label = { "" };

	if (id->is_quietcore)
		STR_COPY(label.text, " (this tool)");
	else if (task->tid)
		STR_FORMAT(label.text, " (%s%s %d)", owner, task->tid == task->pid ? "pid" : "tid",
			   task->tid);
	else if (task->host_tid)
		STR_FORMAT(label.text, " (%shost tid %d)", owner, task->host_tid);
	else if (id->is_workload)
		STR_COPY(label.text, " (workload)");
	return label;
}

struct page_label label_cause(const struct cause_id *id)
{
	const char *kind = cause_id_kind_name(id);
	struct page_label label;

	if (id->kind == CAUSE_WAKEUP)
		STR_COPY(label.text, id->name);
	else if (id->is_device)
		STR_FORMAT(label.text, "%s %d %s", kind, id->irq, id->name);
	else if (id->kind != CAUSE_THREAD && str_equal(id->name, kind))
		STR_FORMAT(label.text, "%s%s", kind, label_ids(id).text);
	else
		STR_FORMAT(label.text, "%s %s%s", kind, id->name, label_ids(id).text);
	return label;
}

struct page_label label_thread(const struct cause_id *id)
{
	struct page_label label;

	STR_FORMAT(label.text, "%s%s", id->name, label_ids(id).text);
	return label;
}

struct page_label label_origin(enum cause_relation relation, const char *word, const char *origin,
			       const char *function)
{
	const char *words =
		relation == RELATION_UNRECOGNISED ? word : key_frames_relation_words(relation);
	struct page_label label = { "" };

	if (words)
		STR_FORMAT(label.text, "%s%s%s %s", function, function[0] ? " " : "", words,
			   origin[0] ? origin : "unknown code");
	return label;
}

struct page_label label_leader(const struct rank_leader *leader)
{
	struct page_label label = { "" };

	if (leader->cause)
		return label_cause(&leader->cause->id);
	if (leader->parent)
		STR_FORMAT(label.text, "%s (%d) and its children", leader->parent->name,
			   leader->parent->ids.tid);
	return label;
}

struct page_label label_percent(double share)
{
	struct page_label label;

	STR_COPY(label.text, text_percent(share).text);
	return label;
}

struct page_label label_available(const struct noise_cpu *cpu)
{
	struct page_label label;

	STR_FORMAT(label.text, "%.4f%%", floor((1 - noise_cpu_share(cpu)) * 1e6) / 1e4);
	return label;
}

struct page_label label_noise_share(const struct noise_cpu *cpu, uint64_t total_ns)
{
	struct page_label label;

	STR_FORMAT(label.text, "%.1f%%", 100 * (double)total_ns / (double)MAX(cpu->noise_ns, 1));
	return label;
}

const char *label_gap_noun(const struct noise_cpu *cpu)
{
	return noise_cpu_times_wakeups(cpu) ? "wake-up" : "gap";
}

struct page_label label_more(size_t count, const char *noun)
{
	struct page_label label;

	STR_FORMAT(label.text, "%zu more %s%s (--all lists %s)", count, noun, plural(count),
		   count == 1 ? "it" : "them");
	return label;
}

const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
