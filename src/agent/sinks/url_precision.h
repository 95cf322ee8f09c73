/* Makes the precision that a URL names agree with that of the sink's lines. */
#pragma once

#include "agent/sinks/sink.h"

/* Writes the URL to post to. It may change the sink's precision, and warns of what it must guess.
 */
void url_precision_settle(struct sink *sink, const char *url, struct buf *out);
