/* What `stat` and `rdt` share: readings at an interval, as tables or JSON lines. */
#pragma once

#include "base/output.h"
#include "cli/command.h"

/* This must be the first member of a command's options, as interval_flags assumes offset 0. */
struct intervals {
	uint64_t interval_ns, duration_ns;
	const char *json;
	struct output *json_output;
	struct buf lines; /* JSON that is yet to be written */
};

extern const struct cli_flag interval_flags[];

/* The time between two readings. */
uint64_t intervals_step(const struct intervals *intervals);
/* With `needs_json`, the lines go to standard output unless --json names a file. */
int intervals_open(struct intervals *intervals, bool needs_json, struct error *err);
bool intervals_show_tables(const struct intervals *intervals);
int intervals_write(struct intervals *intervals, struct error *err);
void intervals_close(struct intervals *intervals);

/*
 * Calls `read` at each interval, and once more at the end or on a signal. It never waits for the
 * output's reader: while that is far behind, it skips readings and logs that it does.
 */
int intervals_run(struct intervals *intervals,
		  int (*read)(void *context, uint64_t elapsed_ns, bool is_last, struct error *err),
		  void *context, struct error *err);
