/*
 * Turns what an engine sees on one CPU into well-formed events in that CPU's queue: cut to the
 * window, and in time order. A gap is announced while it still lasts, so that the kernel's events
 * need not pile up behind it.
 */
#pragma once

#include "noise/stream/engine.h"

struct gap_writer {
	struct cpu_queues *queues;
	struct cpu_queue *queue;
	uint64_t threshold_ns;
	struct noise_window window; /* the engine keeps it up to date */

	uint64_t slack_ns; /* of a sleeper's timers */
	bool is_exact;	   /* its gaps come from the kernel's events, and not from clock reads */
	bool is_on;	   /* the engine is measuring, perhaps before the window */
	bool wrote_on;	   /* and the queue has the TRACE_MEASURE_ON for that */
	bool gap_is_open;
	uint64_t on_since_ns;
	uint64_t written_ns; /* nothing older may be written any more */
};

void gap_writer_on(struct gap_writer *writer, uint64_t at_ns);
void gap_writer_off(struct gap_writer *writer, uint64_t at_ns);
/* `runtime_ns` corrects a start that was only a guess; 0 if it was known. */
void gap_writer_period_end(struct gap_writer *writer, uint64_t at_ns, uint64_t runtime_ns);
void gap_writer_gap(struct gap_writer *writer, uint64_t start_ns, uint64_t end_ns);

/* Notes in the result that measuring broke off at `at_ns`, because of `what`. */
void gap_writer_note_break(struct gap_writer *writer, const char *what, uint64_t at_ns);

/* Moves the watermark: every gap up to `at_ns` has been written. */
void gap_writer_progress(struct gap_writer *writer, uint64_t at_ns);
/*
 * Moves the watermark for a thread that has lost its CPU. Its last clock read was at `since_ns`,
 * and there has been no other up to `until_ns`.
 */
void gap_writer_silence(struct gap_writer *writer, uint64_t since_ns, uint64_t until_ns);
