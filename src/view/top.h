/* Lays out the live screen as lines of text, and handles its keys. It does not use the terminal. */
#pragma once

#include "run/observers/top_model.h"
#include "view/page.h"

enum top_key {
	TOP_UP = -20,
	TOP_DOWN,
	TOP_LEFT,
	TOP_RIGHT,
	TOP_PAGE_UP,
	TOP_PAGE_DOWN,
	TOP_HOME,
	TOP_END,
};

/* Set the first two members, and zero the rest. */
struct top {
	const struct top_model *model;
	const struct result *result;
	uint64_t period_ns; /* of the sleeping probes; 0 without them */
	enum {
		TOP_LIST,
		TOP_DETAIL,
		TOP_HELP
	} mode;
	int sort; /* a column */
	bool is_reversed;
	const struct top_model_cpu *chosen; /* NULL selects the first row */
	int first, rows;		    /* the list's first visible row, and how many fit */
};

struct top_frame {
	int width, height;
	struct page page;      /* a line for each row of the screen */
	int heading, selected; /* the rows to highlight, or -1 */
};

/* `key` is a character or a top_key. Returns false if the user quits. */
bool top_take_key(struct top *top, int key);
/* Set the size of `frame` and zero the rest. The caller frees its page. */
void top_draw(struct top *top, struct top_frame *frame);
