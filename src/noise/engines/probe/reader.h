/* Reads one probe's ring, and passes its gaps and periods to a gap writer. */
#pragma once

#include "noise/engines/probe/loop.h"
#include "noise/stream/gap_writer.h"
#include "trace/clock.h"

/* A loop that has shown no sign of life for this long has lost its CPU. */
#define PROBE_SILENCE_NS (20 * NS_PER_MS)

/* How far the loop had come at one moment. */
struct probe_view {
	uint64_t head, alive_at;
	bool is_silent;
};

struct probe_reader {
	struct gap_writer writer;
	const struct trace_clock *trace_clock;
	struct probe_shared *shared;
	uint64_t tail, gaps;
	/* The process was stopped in this stretch. A long gap in it is that, and is not noise. */
	uint64_t paused_from_ns, paused_to_ns;
};

/* Both take the present time from the clock's latest anchor. */
struct probe_view probe_reader_peek(const struct probe_reader *reader);
void probe_reader_read(struct probe_reader *reader, const struct probe_view *view);
