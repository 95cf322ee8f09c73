/*
 * Puts events in time order. Events wait in the queue until the caller knows that no older one can
 * still arrive. That time is the watermark.
 */
#pragma once

#include "trace/event.h"

/* The order of events that have the same time. */
enum reorder_queue_ties {
	REORDER_TIES_AS_PUSHED,
	/* For one CPU's events: what other CPUs did to it comes first, and then as pushed. */
	REORDER_TIES_OTHER_CPUS_FIRST,
};

/* Start from `{ 0 }`, or from `{ ties }`. */
struct reorder_queue {
	enum reorder_queue_ties ties;
	size_t count, capacity;
	struct trace_event *events;
	struct reorder_queue_key *keys; /* room for sorting, so that a flush cannot fail */
};

/* Copies the event. Returns 0 or -ENOMEM. */
int reorder_queue_push(struct reorder_queue *queue, const struct trace_event *event);
/*
 * Removes the events at or before `watermark_ns`, and hands them to `deliver`, oldest first.
 * `deliver` must not push to this queue.
 */
void reorder_queue_flush(struct reorder_queue *queue, uint64_t watermark_ns,
			 void (*deliver)(void *context, const struct trace_event *event),
			 void *context);
void reorder_queue_free(struct reorder_queue *queue);
