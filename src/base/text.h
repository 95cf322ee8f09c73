/* Any user can name a thread. These functions keep such names as plain text in every output. */
#pragma once

#include "base/buf.h"

/* Appends `text` as valid UTF-8: a stray byte becomes the four characters \xNN. */
void text_add_utf8(struct buf *out, const char *text);
/* The same, and control and direction characters become \xNN too. For terminals and logs. */
void text_add_printable(struct buf *out, const char *text);
/* Appends `text` as a JSON string. Control and direction characters become \uNNNN. */
void text_add_json(struct buf *out, const char *text);
/* Appends one word, quoted if need be, that a shell reads back as `word`. */
void text_add_shell_word(struct buf *out, const char *word);

/* Terminal columns of printable text. It errs on the wide side for rare scripts. */
int text_width(const char *text, size_t length);
/* Appends `text` made printable, cut or padded to exactly `width` columns. */
void text_add_cell(struct buf *out, const char *text, int width);
/*
 * Appends `text` made printable, in lines of at most `width` columns. The first line starts with
 * `lead`, and the others with as many blanks.
 */
void text_add_wrapped(struct buf *out, const char *lead, const char *text, int width);

/* Whether `text` has a control character, or one that changes the writing direction. */
bool text_has_control(const char *text);
bool text_is_utf8(const char *text);
/* The Levenshtein distance, ignoring case. It is meant for names, and cuts a long text short. */
size_t text_distance(const char *a, const char *b);

struct text_number {
	char text[32];
};
/* A share from 0 to 1, with enough digits that a small one is not shown as none. */
struct text_number text_percent(double share);
