/* cyclictest's layouts, as its release 2.4 has them. Programs parse these, so every blank counts.
 */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "noise/measurers/sleeper_loop.h"

struct cyclictest_thread {
	struct sleeper_shared *tally;
	pid_t tid;
	int priority;
	int cpu, node; /* -1 if it is not pinned */
};

struct cyclictest_threads {
	struct cyclictest_thread *list;
	size_t count;
	bool shows_smis;
};

/* A line for each thread. */
void cyclictest_write_status(struct buf *out, const struct cyclictest_threads *threads);
/* One row of -v. */
void cyclictest_write_sample(struct buf *out, const struct cyclictest_threads *threads,
			     size_t thread, uint64_t cycle, uint64_t value, uint64_t smis);
void cyclictest_write_spikes(struct buf *out, const struct cyclictest_threads *threads);
/* A table may be huge, so its rows are asked for one by one. The end follows the last of them. */
void cyclictest_write_bucket(struct buf *out, const struct cyclictest_threads *threads,
			     uint64_t bucket, bool has_sum);
void cyclictest_write_histogram_end(struct buf *out, const struct cyclictest_threads *threads,
				    bool has_sum);
void cyclictest_write_break(struct buf *out, const struct cyclictest_threads *threads,
			    const struct sleeper_common *common);

/* What the JSON says about the run itself. */
struct cyclictest_facts {
	const char *command_line;
	time_t start, end;
	int status;
	bool is_realtime_kernel;
};

void cyclictest_write_json(struct buf *out, const struct cyclictest_threads *threads,
			   const struct cyclictest_facts *facts);
