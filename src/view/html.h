/* A result as one page, which has no script and loads nothing. */
#pragma once

#include "result/run.h"

/* `before` may be NULL. */
void html_write(struct buf *out, const struct result *result, const struct result *before);
