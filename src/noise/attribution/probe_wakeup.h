/*
 * The wake-up that is a sleeping probe's current gap. Attribution tells it who has the CPU, and it
 * decides whether that holder or a step of the wake-up is charged with the time.
 */
#pragma once

#include "noise/attribution/accounting.h"
#include "noise/attribution/wakeup_split.h"
#include "trace/event.h"

/* Start from `{ 0 }`. */
struct probe_wakeup {
	struct wakeup_split split;
	struct accounting_span steps[LATENCY_STEPS];
	pid_t host_tid;	      /* of the sleeper; 0 until an event has shown it */
	uint64_t callback_ns; /* when the latest timer's callback began */
	uint32_t late_stack;  /* where the late interrupt of this wake-up came in */
	uint64_t tracer_irq_ns, tracer_thread_ns; /* the kernel's own figures; 0 without them */
};

void probe_wakeup_begin(struct probe_wakeup *wakeup, uint64_t deadline_ns, uint64_t slack_ns);
/* Call it for each event before the time up to that is charged. */
void probe_wakeup_preview(struct probe_wakeup *wakeup, const struct trace_event *event);
/* `holder` is NULL if the stretch is the sleeper's. */
void probe_wakeup_charge(struct probe_wakeup *wakeup, struct accounting *accounting,
			 const struct wakeup_stretch *stretch, struct accounting_span *holder);
/* Call it for each event within the gap. `handler_since_ns` is 0 if no handler runs. */
void probe_wakeup_feed(struct probe_wakeup *wakeup, const struct trace_event *event,
		       uint64_t handler_since_ns);
struct latency_split probe_wakeup_result(const struct probe_wakeup *wakeup);
