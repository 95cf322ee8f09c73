/* A result as one HTML page, which has no script and loads nothing. */
#pragma once

#include "result/compare.h"

/*
 * Sets the empty buffer `out` to the page. `compare` is NULL, or has `result` as its run after.
 * With `shows_all` no list is cut or folded.
 */
int html_write(struct buf *out, const struct result *result, const struct compare *compare,
	       bool shows_all, struct error *err);
