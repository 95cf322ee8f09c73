/* Names each file with its reason, as text or as HTML. */
#include "view/unread.h"

#define SHOWN_UNREAD 20

void unread_write(struct page *page, const struct many_unread_list *unread)
{
	size_t shown = MIN(unread->count, page_limit(page, SHOWN_UNREAD));

	if (!shown)
		return;
	page_heading(page, "Files that were left out");
	FOR_EACH(file, unread->files, shown)
		page_paragraph(page, STYLE_WARNING, "  ", "%s: %s.", file->file, file->reason);
	if (unread->count > shown)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(unread->count - shown, "file").text);
}
