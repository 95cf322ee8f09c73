/* Text for people, built in memory: 80 columns, with colour only where it is welcome. */
#pragma once

#include "base/duration.h"
#include "base/text.h"
#include "result/noise.h"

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
	bool is_unwrapped; /* each paragraph is one line */
};

#define AUTO_PAGE __attribute__((cleanup(page_free)))
/* A page for standard output. */
struct page page_new(void);
void page_free(struct page *page);
/* A reader that has gone away is no error. */
int page_show(const struct page *page, struct error *err);
/* The same judgement, for what a write to standard output returned. */
int page_explain(int rc, struct error *err);

/* A wrapped paragraph whose first line starts with `lead`. What it quotes is made printable. */
PRINTF_LIKE(4, 5)
void page_paragraph(struct page *page, enum page_style style, const char *lead, const char *format,
		    ...);
void page_blank(struct page *page);
/* A table's row: `first` cut or padded to `width`, then the rest, which must be our own text. */
PRINTF_LIKE(5, 6)
void page_row(struct page *page, enum page_style style, const char *first, int width,
	      const char *rest, ...);

struct page_label {
	char text[160];
};
/* "thread backup (pid 4711)", "irq 41 virtio3-rx", "unexplained". */
struct page_label label_cause(const struct cause_id *id);
/* A share from 0 to 1, with enough digits that a small one is not shown as none. */
struct page_label label_percent(double share);
/* The share of a measured CPU that was not lost; never rounded up to 100%. */
struct page_label label_available(const struct noise_cpu *cpu);
const char *plural(uint64_t count);
