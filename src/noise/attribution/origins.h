/* Who has asked for the work that is on its way to a CPU: a wake-up, an IPI, a softirq or a tick.
 */
#pragma once

#include "noise/attribution/accounting.h"
#include "trace/event.h"

/* The origin of something that has not arrived yet. */
struct origins_pending {
	struct accounting_origin origin;
	uint64_t time_ns; /* 0 if there is none */
};

void origins_pending_note(struct origins_pending *pending, const struct accounting_origin *origin,
			  uint64_t now_ns);
/* Returns the origin and forgets it. It is empty if there is none, or if it is too old to fit. */
const struct accounting_origin *origins_pending_take(struct origins_pending *pending,
						     uint64_t now_ns);

struct origins_softirq {
	char name[16];
	struct origins_pending raiser;
};

/* Start from `{ 0 }`. */
struct origins {
	struct origins_pending senders[IPI_CHANNELS];
	struct origins_softirq softirqs[12]; /* Linux has ten */
	const char *tick_kept_by; /* NULL unless the kernel has failed to stop the tick */
};

/* A softirq runs once however often it is raised, so only its first raiser counts. */
void origins_note_raiser(struct origins *origins, const char *softirq,
			 const struct accounting_origin *raiser, uint64_t now_ns);
/* `dependencies` is that of a TRACE_TICK_STOP. */
void origins_note_tick_stop(struct origins *origins, uint64_t dependencies);
/* Gives the handler that has just been entered its sender or raiser, and what keeps the tick. */
void origins_explain(struct origins *origins, struct accounting_span *span,
		     enum trace_ipi_channel channel, uint64_t now_ns);
