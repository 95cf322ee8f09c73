/*
 * Reads a damaged spool page by page, without SQLite, which needs the file's header and the root of
 * the table to find any row. The layout is that of https://www.sqlite.org/fileformat2.html.
 */
#pragma once

#include "agent/delivery/chunk.h"

struct spool_pages;

/* Finds the rows in that file and in its log. NULL if there are none, or memory ran out. */
struct spool_pages *spool_pages_open(const char *path);
/*
 * The next row whose checksum is right, from the oldest. `out` starts zeroed, and is the caller's
 * to free. False at the end.
 */
bool spool_pages_next(struct spool_pages *pages, struct chunk *out, int64_t *precision_ns);
/* Of the oldest row that was found, whether or not it can be read. */
int64_t spool_pages_oldest_crc(const struct spool_pages *pages);
void spool_pages_close(struct spool_pages *pages);
DEFINE_AUTO(struct spool_pages *, spool_pages_close)
