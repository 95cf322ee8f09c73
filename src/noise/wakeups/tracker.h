/*
 * Times the wake-ups of watched threads from the deadlines of their timers, and splits each one. It
 * needs the events of all CPUs in one time order. It reads no clock and no file, so tests can
 * replay a stream through it.
 *
 * A wake-up counts if a timer's callback has woken the thread. Only then is it known which deadline
 * applies, so the time since that deadline comes from a short history of the timer's CPU.
 */
#pragma once

#include "result/noise.h"
#include "trace/event.h"
#include "trace/targets.h"

/* The most threads whose wake-ups are timed. Real-time threads may take twice as many places. */
#define WAKEUP_THREAD_LIMIT 512

struct wakeup_tracker;

struct wakeup_tracker_setup {
	const struct trace_targets *targets;
	struct noise_result *result;
	bool sees_call_ends; /* else a wake-up ends at the switch to its thread */
	/* Returns the sums of a watched thread, or NULL. They stay in place until their release. */
	struct noise_thread *(*find)(void *context, pid_t host_tid);
	void *context;
};

/* It copies the setup. NULL if memory ran out. */
struct wakeup_tracker *wakeup_tracker_new(const struct wakeup_tracker_setup *setup);
/* Accepts NULL. */
void wakeup_tracker_free(struct wakeup_tracker *tracker);

/* Only deadlines between these count. Each is UINT64_MAX until it is known. */
void wakeup_tracker_set_window(struct wakeup_tracker *tracker, uint64_t start_ns, uint64_t end_ns);
/* Wake-ups get their `unix_ns` by adding this to the events' times, from now on. */
void wakeup_tracker_set_wall_clock(struct wakeup_tracker *tracker, uint64_t offset_ns);
void wakeup_tracker_feed(struct wakeup_tracker *tracker, const struct trace_event *event);
/* Every event up to `now_ns` has been fed. Returns -ENOMEM if memory has ever run out, else 0. */
int wakeup_tracker_advance(struct wakeup_tracker *tracker, uint64_t now_ns);
/* Completes `sums->latency`. It does nothing if no timer has woken the thread. */
void wakeup_tracker_release(struct wakeup_tracker *tracker, struct noise_thread *sums);
