/* The properties of each event type. */

#include "trace/event.h"

#define MARK .origin = TRACE_ORIGIN_MARK
#define LOCAL .origin = TRACE_ORIGIN_LOCAL, .may_be_dropped = true
#define REMOTE .origin = TRACE_ORIGIN_REMOTE, .may_be_dropped = true

const struct trace_event_traits trace_event_traits[TRACE_EVENT_TYPES] = {
	[TRACE_RUN_START] = { MARK },
	[TRACE_MEASURE_ON] = { MARK },
	[TRACE_MEASURE_OFF] = { MARK },
	[TRACE_PERIOD_END] = { MARK },
	[TRACE_GAP_BEGIN] = { MARK },
	[TRACE_GAP_END] = { MARK },
	[TRACE_ROLE] = { MARK },
	[TRACE_WAIT] = { MARK },
	[TRACE_RUNNABLE] = { MARK },
	[TRACE_ASLEEP] = { MARK },
	[TRACE_TRACER_SAMPLE] = { MARK },
	[TRACE_LOST_BEGIN] = { MARK },
	[TRACE_LOST_END] = { MARK },
	[TRACE_ENTER] = { LOCAL, .shows_task = true },
	[TRACE_EXIT] = { LOCAL, .shows_task = true },
	[TRACE_SWITCH] = { LOCAL, .shows_task = true },
	[TRACE_FUNCTION] = { LOCAL, .shows_task = true },
	[TRACE_SAMPLE] = { LOCAL, .shows_task = true },
	[TRACE_SOFTIRQ_RAISE] = { LOCAL, .shows_task = true },
	[TRACE_TICK_STOP] = { LOCAL },
	[TRACE_STEAL] = { LOCAL },
	[TRACE_TIMER_SET] = { LOCAL },
	[TRACE_TIMER_EXPIRY] = { LOCAL },
	[TRACE_FAULT] = { LOCAL },
	[TRACE_MINOR_FAULT_END] = { LOCAL },
	[TRACE_MAJOR_FAULT_END] = { LOCAL },
	[TRACE_TICK_PLACE] = { LOCAL },
	[TRACE_CALL_BEGIN] = { LOCAL },
	[TRACE_CALL_END] = { LOCAL },
	[TRACE_RECLAIM_BEGIN] = { LOCAL },
	[TRACE_RECLAIM_END] = { LOCAL },
	[TRACE_STALL_STACK] = { REMOTE },
	[TRACE_STALL_DISK] = { LOCAL },
	[TRACE_PROGRESS] = { REMOTE },
	[TRACE_SIGNALLED] = { REMOTE },
	[TRACE_WAKING] = { REMOTE },
	[TRACE_WAKEUP] = { REMOTE },
	[TRACE_IPI_SENT] = { REMOTE },
	[TRACE_MIGRATE] = { REMOTE },
	[TRACE_DEPART] = { REMOTE },
	[TRACE_FORK] = { REMOTE },
};
