/* The gzip form of an HTTP body. */
#pragma once

#include "base/buf.h"

/* These append to `out`. */
int gzip_pack(const char *bytes, size_t length, struct buf *out);
/* Fails with -EFBIG beyond `limit` bytes, and with -EILSEQ for damaged or truncated input. */
int gzip_unpack(const char *bytes, size_t length, size_t limit, struct buf *out);
