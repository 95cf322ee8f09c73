/*
 * The measuring loop, and the memory that it shares with its reader.
 *
 * Between gaps the loop reads the clock and stores to one cache line of its own. After a gap, and
 * once a millisecond, it also loads `control` and stores to `status`. It never waits for the
 * reader: the ring overwrites, and the reader detects when it was lapped. Times are in ticks.
 */
#pragma once

#include <stdatomic.h>

#include "base/util.h"

#define PROBE_RING_SLOTS 8192
/* Two 64-byte lines, as some CPUs fetch them in pairs. */
#define PROBE_OWN_LINE _Alignas(128)

enum probe_record_type {
	PROBE_GAP,	  /* the first one starts at 0: it is the wait for the CPU */
	PROBE_PERIOD_END, /* and the next begins */
	PROBE_SLEEP,	  /* a period ends, and nothing is seen until PROBE_WAKE */
	PROBE_WAKE,
};

struct probe_record {
	_Atomic uint64_t start, end;
	_Atomic uint64_t gaps_before;
	_Atomic uint64_t type;
};

struct probe_shared {
	/* Fixed before the loop starts. */
	PROBE_OWN_LINE struct probe_settings {
		bool uses_counter;
		uint64_t threshold, checkpoint;
		uint64_t runtime; /* of a period; 0 for no periods */
		uint64_t sleep_ns;
	} settings;

	/* Written once by the reader; 0 until then. */
	PROBE_OWN_LINE struct {
		_Atomic uint64_t start; /* periods and `status.reads` count from here */
		_Atomic uint64_t stop;	/* the loop ends by itself here, in case the reader hangs */
	} control;

	PROBE_OWN_LINE struct {
		_Atomic uint64_t head;	   /* records written */
		_Atomic uint64_t alive_at; /* every gap before this is in the ring */
		_Atomic uint64_t reads;
		_Atomic uint64_t quiet; /* ticks outside gaps, in which those reads were made */
	} status;

	/* Like `alive_at`, but exact. The reader loads it only when the loop has lost its CPU. */
	PROBE_OWN_LINE _Atomic uint64_t last_read;

	PROBE_OWN_LINE struct probe_record ring[PROBE_RING_SLOTS];
};

/* Maps every page of the loop's code, including those that only a rare branch reaches. */
void probe_loop_touch_code(void);
/* Returns at `control.stop`. */
void probe_loop(struct probe_shared *shared);
