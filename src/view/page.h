/*
 * Output for people, built in memory: text of 80 columns, with colour only on a terminal that
 * accepts it. Paragraphs and headings can also be written as HTML, so that the text report and the
 * HTML page share their sentences. A failed allocation is kept in `text`, and page_show returns it.
 */
#pragma once

#include "base/duration.h"
#include "base/text.h"
#include "result/rank.h"

#define PAGE_WIDTH 80

enum page_style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_GOOD,
	STYLE_BAD,
	STYLE_WARNING
};

struct page {
	struct buf text;
	bool has_colour;
	bool is_html;	/* such a page takes no rows */
	bool shows_all; /* --all was given, so no list is cut */
};

#define AUTO_PAGE __attribute__((cleanup(page_free)))
/* A page for standard output. */
struct page page_new(void);
void page_free(struct page *page);
/* Writes the page to standard output. It is no error if the reader has gone away. */
int page_show(const struct page *page, struct error *err);
/* Turns the result of another write to standard output into an error, as page_show does. */
int page_explain(int rc, struct error *err);

/* How many rows a list may have that is usually cut after `limit`. */
size_t page_limit(const struct page *page, size_t limit);

/* A wrapped paragraph whose first line starts with `lead`. Its text is made printable. */
PRINTF_LIKE(4, 5)
void page_paragraph(struct page *page, enum page_style style, const char *lead, const char *format,
		    ...);
/* The same for text that was built in a buffer. An empty buffer gives no paragraph. */
void page_paragraph_of(struct page *page, enum page_style style, const char *lead,
		       const struct buf *text);
/* Starts a section. */
PRINTF_LIKE(2, 3) void page_heading(struct page *page, const char *format, ...);
void page_blank(struct page *page);
/* A table's row: `first` cut or padded to `width`, then the rest, which must be our own text. */
PRINTF_LIKE(5, 6)
void page_row(struct page *page, enum page_style style, const char *first, int width,
	      const char *rest, ...);
/* The same, indented. With `shows_all`, a name that is too long gets a line of its own. */
PRINTF_LIKE(5, 6)
void page_indented_row(struct page *page, enum page_style style, const char *name, int width,
		       const char *rest, ...);
/* Appends `text` made printable, and cut to at most `width` columns. */
void page_add_cut(struct buf *out, const char *text, int width);

/* A short text that is returned by value. One that holds a name is not yet printable. */
struct page_label {
	char text[192];
};
/* "thread backup (pid 4711)", "irq 41 virtio3-rx", "unexplained". */
struct page_label label_cause(const struct cause_id *id);
/* The same for a thread, without its kind: "backup (pid 4711)". */
struct page_label label_thread(const struct cause_id *id);
/*
 * "sent by backup", or with a function, "hrtimer_wakeup armed by backup". It is empty for the
 * cause's own code. `word` is a file's word for an unrecognised relation.
 */
struct page_label label_origin(enum cause_relation relation, const char *word, const char *origin,
			       const char *function);
/* As label_cause, or "bash (4711) and its children". It is empty if the CPU lost no time. */
struct page_label label_leader(const struct rank_leader *leader);
/* A share from 0 to 1, with enough digits that a small one is not shown as none. */
struct page_label label_percent(double share);
/* The share of a measured CPU's time that was not lost. It is never rounded up to 100%. */
struct page_label label_available(const struct noise_cpu *cpu);
/* The share of a CPU's noise that `total_ns` is, with one decimal. */
struct page_label label_noise_share(const struct noise_cpu *cpu, uint64_t total_ns);
/* "gap", or "wake-up" for a CPU with a sleeping probe. */
const char *label_gap_noun(const struct noise_cpu *cpu);
/* What a cut list ends with: "7 more causes (--all lists them)". `noun` is singular. */
struct page_label label_more(size_t count, const char *noun);
const char *plural(uint64_t count);
