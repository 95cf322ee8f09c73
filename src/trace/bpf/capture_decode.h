/* Turns the records of capture_records.h into stacks and events. It needs no kernel. */
#pragma once

#include "trace/bpf/capture_records.h"
#include "trace/event.h"
#include "trace/stacks/table.h"

#define CAPTURE_DECODER_SETS 1024
#define CAPTURE_DECODER_WAYS 4

/* Start from `{ 0 }`, with `stacks` set. */
struct capture_decoder {
	struct stack_table *stacks; /* NULL if no stacks are taken */
	/*
	 * The ids of the serials that were used last. A periodic timer names the stack of its first
	 * armer each time it fires, which keeps that one here.
	 */
	struct capture_decoder_entry {
		uint32_t serial, id;
		uint64_t used; /* the value of `uses` at that time */
	} entries[CAPTURE_DECODER_SETS][CAPTURE_DECODER_WAYS];
	uint64_t uses;
};

/* Hands a stack to the table. `time_ns` is the record's time on NOISE_CLOCK. */
void capture_decoder_add_stack(struct capture_decoder *decoder, const struct capture_stack *stack,
			       uint64_t time_ns);
/* The table's id for a serial, or 0. */
uint32_t capture_decoder_stack(struct capture_decoder *decoder, uint32_t serial);
/*
 * Completes a local event, whose time and running thread are filled in, from a record whose type
 * is in enum capture_type. False if the record is unknown or too short.
 */
bool capture_decode(struct capture_decoder *decoder, const struct record_head *record, size_t size,
		    struct trace_event *event);
