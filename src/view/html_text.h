/* Any user can name a thread, so every name enters the HTML page through these functions. */
#pragma once

#include "base/buf.h"

/* Appends text so that it stays text, in an element or in a quoted attribute. */
void html_add_text(struct buf *out, const char *text);
/* Appends `text` in that way between `open` and `close`, which are our own markup. */
void html_add_element(struct buf *out, const char *open, const char *text, const char *close);
