/* Forwards to trace/event.h, for the files that still use its former names. */
#pragma once

#include "result/cause_table.h"
#include "trace/event.h"

#define noise_event trace_event
#define noise_task trace_task
#define NOISE_RUN_START TRACE_RUN_START
#define NOISE_MEASURE_ON TRACE_MEASURE_ON
#define NOISE_ENTER TRACE_ENTER
#define NOISE_EXIT TRACE_EXIT
#define NOISE_SWITCH TRACE_SWITCH
#define NOISE_WAKEUP TRACE_WAKEUP
#define NOISE_LOST_BEGIN TRACE_LOST_BEGIN
#define NOISE_WAIT TRACE_WAIT
#define NOISE_MEASURE_OFF TRACE_MEASURE_OFF
#define NOISE_GAP_BEGIN TRACE_GAP_BEGIN
#define NOISE_GAP_END TRACE_GAP_END
#define NOISE_LOST_END TRACE_LOST_END
#define NOISE_PERIOD_END TRACE_PERIOD_END
