/*
 * Turns what an engine sees on one CPU into a well-formed stream: cut to the window, in time
 * order, and with a gap that is still going on announced, so that its events need not pile up.
 */
#pragma once

#include "noise/stream/engine.h"

struct gap_writer {
	struct cpu_queues *queues;
	struct cpu_queue *queue;
	uint64_t threshold_ns;
	struct noise_window window; /* the engine keeps it up to date */

	bool is_exact; /* its gaps come from the events, and so prove nothing about them */
	bool is_on;    /* the engine is measuring, perhaps before the window */
	bool wrote_on; /* and the lane has been told */
	bool gap_is_open;
	uint64_t on_since_ns;
	uint64_t written_ns; /* nothing older may be said any more */
};

void gap_writer_on(struct gap_writer *writer, uint64_t at_ns);
void gap_writer_off(struct gap_writer *writer, uint64_t at_ns);
/* `runtime_ns` corrects a start that was only a guess; 0 if it was known. */
void gap_writer_period_end(struct gap_writer *writer, uint64_t at_ns, uint64_t runtime_ns);
void gap_writer_gap(struct gap_writer *writer, uint64_t start_ns, uint64_t end_ns);

/* Notes in the result that measuring broke off at `at_ns`, because of `what`. */
void gap_writer_note_break(struct gap_writer *writer, const char *what, uint64_t at_ns);

/* Everything up to `at_ns` has been told. */
void gap_writer_progress(struct gap_writer *writer, uint64_t at_ns);
/* The last clock read was at `since_ns`, and there surely was no other up to `until_ns`. */
void gap_writer_silence(struct gap_writer *writer, uint64_t since_ns, uint64_t until_ns);
