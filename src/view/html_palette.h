/*
 * The page's colours for causes. Each distinct cause has one colour, which is the same in every
 * chart and table. The causes of the longest gaps get the colours that are easiest to tell apart.
 */
#pragma once

#include "base/buf.h"
#include "result/rank.h"

/* The CSS class of a cause that is not known, which is grey. */
#define HTML_PALETTE_GREY "grey"

struct html_palette {
	struct html_palette_entry *entries; /* sorted by id */
	size_t count;
};

struct html_palette_class {
	char text[24];
};

#define AUTO_HTML_PALETTE __attribute__((cleanup(html_palette_free)))
/* The palette points into the ranked result. */
int html_palette_make(const struct rank *rank, struct html_palette *out, struct error *err);
void html_palette_free(struct html_palette *palette);

/* Appends the CSS rules. Each class sets the variable --cause. */
void html_palette_add_style(struct buf *out, const struct html_palette *palette);
struct html_palette_class html_palette_class_of(const struct html_palette *palette,
						const struct cause_id *id);
/* Appends the small square that stands before a cause's name. */
void html_palette_add_key(struct buf *out, const struct html_palette *palette,
			  const struct cause_id *id);
