/*
 * Who has asked for the work that comes to a CPU: a wake-up, an IPI, a softirq, a function or a
 * tick. `handler` is always the one that is running on that CPU, or NULL. It names the origin of
 * what the CPU does to itself better than the event can.
 */
#pragma once

#include "noise/attribution/accounting.h"
#include "trace/event.h"

/* The origin of something that has not arrived yet. */
struct origins_pending {
	struct accounting_origin origin;
	uint64_t time_ns; /* 0 if there is none */
};

struct origins_softirq {
	char name[16];
	struct origins_pending raiser;
};

/* Start from `{ 0 }`. */
struct origins {
	struct origins_pending senders[IPI_CHANNELS];
	struct origins_softirq softirqs[12]; /* Linux has ten */
	const char *tick_kept_by; /* NULL unless the kernel has failed to stop the tick */
	uint64_t tick_kept_ns;	  /* when it last did */
};

/* Remembers the origin of a TRACE_WAKING or a TRACE_IPI_SENT. */
void origins_pending_note(struct origins_pending *pending, const struct trace_event *event,
			  const struct accounting_span *handler, uint64_t now_ns);
/* Takes a TRACE_SOFTIRQ_RAISE. `thread` is the running thread's name. */
void origins_note_raise(struct origins *origins, const struct trace_event *event,
			const struct accounting_span *handler, const char *thread, uint64_t now_ns);
/* `dependencies` is that of a TRACE_TICK_STOP. */
void origins_note_tick_stop(struct origins *origins, uint64_t dependencies, uint64_t now_ns);

/* The waker in a TRACE_WAKEUP. `call` is the function-call IPI that does the wake-up, or NULL. */
struct accounting_origin origins_find_waker(struct origins_pending *waking,
					    const struct trace_event *event,
					    const struct accounting_span *handler,
					    const struct accounting_span *call, uint64_t now_ns);
/* Gives the handler that has just been entered its sender or raiser, and what keeps the tick. */
void origins_explain_handler(struct origins *origins, struct accounting_span *span,
			     enum trace_ipi_channel channel, uint64_t now_ns);
/* Gives a span the armer or queuer in a TRACE_FUNCTION, if there is one. */
void origins_explain_function(struct accounting_span *span, const struct trace_event *event);
