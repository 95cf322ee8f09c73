/* Makes the precision that a URL names agree with that of the sink's lines. */
#pragma once

#include "agent/sinks/sink.h"

/* Appends the URL to post to. It may change the sink's precision, and warns of a conflict. */
void url_precision_settle(struct sink *sink, const char *url, struct buf *out);
