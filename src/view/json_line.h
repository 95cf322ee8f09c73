/* The JSON line of one value. It is written without json-c, as a reading must cost little. */
#pragma once

#include "host/followed.h"

/* Writes the line up to its first tag. More tags may follow. */
void json_line_start(struct buf *out, const char *name, uint64_t unix_ns, const char *tag,
		     const char *text);
/* Adds the tags cgroup, job and user, as far as they apply. `cgroup` may be NULL. */
void json_line_add_cgroup(struct buf *out, const struct followed_cgroup *cgroup);
/* Ends the tags. An `interval_ns` of 0 is left out. More keys may follow, and then "}\n". */
void json_line_add_value(struct buf *out, const char *absent, double value, uint64_t interval_ns);
void json_line_add_number(struct buf *out, double value);
