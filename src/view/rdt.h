/* What `rdt` shows: a table for people, and JSON lines for programs. */
#pragma once

#include "rdt/rdt.h"
#include "view/page.h"

void rdt_write_table(struct page *page, const struct rdt *rdt, uint64_t elapsed_ns);
void rdt_write_json(struct buf *out, const struct rdt *rdt, uint64_t unix_ns);
