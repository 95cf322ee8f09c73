/* In HTML, a row and its notes are one section of the table, so that a link can mark them all. */
#include "view/fleet/table.h"

#include "view/html_text.h"

static size_t count_columns(const struct table *table)
{
	size_t count = 0;

	while (count < TABLE_COLUMN_LIMIT && table->columns[count].head)
		count++;
	return count;
}

static void add_text_row(struct page *page, const struct table *table, const struct table_row *row,
			 bool is_head)
{
	AUTO_BUF struct buf cells = { 0 };
	int width = PAGE_WIDTH;

	for (size_t i = 0; i < count_columns(table); i++) {
		const struct table_column *column = &table->columns[i];

		buf_printf(&cells, " %*s", column->width, is_head ? column->head : row->cells[i]);
		width -= column->width + 1;
	}
	if (is_head)
		page_row(page, STYLE_BOLD, table->head, width, "%s", buf_str(&cells));
	else
		page_indented_row(page, row->style, row->name, width, "%s", buf_str(&cells));
	page->text.failed |= cells.failed;
}

void table_begin(struct page *page, const struct table *table)
{
	if (!page->is_html) {
		page_blank(page);
		add_text_row(page, table, NULL, true);
		return;
	}
	page_heading(page, "%s", table->head);
	buf_puts(&page->text, "<div class='scroll'><table class='fleet'><tr><th class='name'>");
	FOR_EACH(column, table->columns, count_columns(table))
		buf_printf(&page->text, "<th>%s", column->head);
	buf_puts(&page->text, "\n");
}

void table_add_row(struct page *page, const struct table *table, const struct table_row *row)
{
	struct buf *out = &page->text;

	if (!page->is_html) {
		add_text_row(page, table, row, false);
		return;
	}
	if (row->anchor)
		buf_printf(out, "<tbody id='%s'>", row->anchor);
	else
		buf_puts(out, "<tbody>");
	html_add_element(out,
			 row->style == STYLE_BAD ? "<tr class='bad bold'><td class='name'>"
						 : "<tr><td class='name'>",
			 row->name, "");
	FOR_EACH(cell, row->cells, count_columns(table))
		buf_printf(out, "<td>%s", *cell);
	buf_puts(out, "\n");
}

void table_add_note(struct page *page, enum page_style style, const char *format, ...)
{
	AUTO_BUF struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	if (page->is_html)
		buf_printf(&page->text, "<tr class='note'><td class='name' colspan='%d'>",
			   TABLE_COLUMN_LIMIT + 1);
	page_paragraph_of(page, style, "      ", &text);
}

void table_end(struct page *page, size_t left_out, const char *noun)
{
	if (page->is_html)
		buf_puts(&page->text, "</table></div>\n");
	if (left_out)
		page_paragraph(page, STYLE_DIM, "  ", "%s", label_more(left_out, noun).text);
}
