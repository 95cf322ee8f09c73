/* What the live screen says, as lines of text, and how keys change that. */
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

/* Start with the board and its run alone. */
struct top {
	const struct top_model *model;
	const struct result *result;
	enum {
		TOP_LIST,
		TOP_DETAIL,
		TOP_HELP
	} mode;
	int sort; /* a column */
	bool is_reversed;
	const struct top_model_cpu *chosen; /* NULL for whichever is first */
	int first, rows;		    /* what is shown of the list */
};

struct top_frame {
	int width, height;
	struct page page;      /* a line for each row of the screen */
	int heading, selected; /* rows, or -1 */
};

/* `key` is a character or a top_key. False if it asks to leave. */
bool top_take_key(struct top *top, int key);
/* The frame starts zeroed but for its size. */
void top_draw(struct top *top, struct top_frame *frame);
