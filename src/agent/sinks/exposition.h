/* The latest value of each series, in Prometheus's text format. It serves one thread at a time. */
#pragma once

#include "agent/sinks/series_name.h"

/* Set the first group of members, and leave the rest zero. */
struct exposition {
	const char *hostname_tag, *hostname; /* the agent's own host gets no label */
	uint64_t own_life_ns, other_life_ns; /* until a series that gets no update expires */
	uint64_t max_series;

	struct family *families;
	uint64_t count;
	struct series_name name;
};

struct exposition_time {
	uint64_t monotonic_ns;
	int64_t unix_ns;
};

/* Returns false if it has no room for another series. The message must have a numeric value. */
bool exposition_take(struct exposition *exposition, const struct message *message,
		     struct exposition_time now);
/* Removes the series that are stale by then. */
void exposition_expire(struct exposition *exposition, uint64_t now_ns);
void exposition_write(const struct exposition *exposition, struct buf *out);
void exposition_free(struct exposition *exposition);
