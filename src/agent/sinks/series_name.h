/* A message's series as Prometheus writes it: a name, and labels in braces. */
#pragma once

#include "agent/metric/message.h"
#include "base/buf.h"

#define SERIES_TEXT_LIMIT 1024
/* The tag that carries a message's group, where that is to lead the name. */
#define GROUP_TAG "__group"

/* It starts zeroed. */
struct series_name {
	struct buf text;
	struct buf key; /* the same with its labels sorted, as their order means nothing */
	size_t name_length, family_length;
	const char *type; /* of its family: "gauge", "counter" or "histogram" */
};

/* `own_hostname_tag` is NULL for another host's message, whose host and cluster are labels. */
void series_name_make(struct series_name *out, const struct message *message,
		      const char *own_hostname_tag);
/* Whether Prometheus gets that metric's name with no letter changed. */
bool series_name_is_verbatim(const char *metric);
/*
 * Changes the series of a metric whose name is not verbatim, so that it differs from those of other
 * metrics. It gets its colons back or, if that is not enough, the label original_name.
 */
void series_name_disambiguate(struct series_name *name, const char *metric);
/* Rebuilds a name from the `text` of an earlier one. */
void series_name_restore(struct series_name *name, const char *text);
bool series_name_is_usable(const struct series_name *name);
void series_name_free(struct series_name *name);
