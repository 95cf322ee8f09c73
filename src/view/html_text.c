/* Escaping text for HTML. */
#include "view/html_text.h"

#include <string.h>

#include "base/text.h"

void html_add_text(struct buf *out, const char *text)
{
	AUTO_BUF struct buf printable = { 0 };

	text_add_printable(&printable, text);
	for (const char *at = buf_str(&printable); *at; at++)
		if (strchr("<>&\"'", *at))
			buf_printf(out, "&#%d;", *at);
		else
			buf_add(out, at, 1);
	out->failed |= printable.failed;
}

void html_add_element(struct buf *out, const char *open, const char *text, const char *close)
{
	buf_puts(out, open);
	html_add_text(out, text);
	buf_puts(out, close);
}
