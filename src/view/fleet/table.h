/* A table with a name and some numbers in each row, written as text or as HTML. */
#pragma once

#include "view/page.h"

#define TABLE_COLUMN_LIMIT 5

struct table_column {
	const char *head; /* NULL after the last */
	int width;
};

/* In text, the names get the room that the other columns leave. */
struct table {
	const char *head;
	struct table_column columns[TABLE_COLUMN_LIMIT];
};

struct table_row {
	const char *name;
	const char *cells[TABLE_COLUMN_LIMIT]; /* our own text */
	enum page_style style;
	const char *anchor; /* its id on the page, or NULL */
};

void table_begin(struct page *page, const struct table *table);
void table_add_row(struct page *page, const struct table *table, const struct table_row *row);
/* A paragraph below the row that was added last. */
PRINTF_LIKE(3, 4)
void table_add_note(struct page *page, enum page_style style, const char *format, ...);
/* Says how many rows were left out, if any. `noun` is singular. */
void table_end(struct page *page, size_t left_out, const char *noun);
