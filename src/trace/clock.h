/*
 * Converts between the cycle counter, which the probe reads, and NOISE_CLOCK, which trace events
 * carry. The reader takes a new anchor between the two at every poll, so they cannot drift apart.
 */
#pragma once

#include "base/duration.h"
#include "host/host.h"

#define NOISE_CLOCK CLOCK_MONOTONIC_RAW
#define CLOCK_SOURCE_FOLDER "/sys/devices/system/clocksource/clocksource0"

#if defined(__x86_64__)
#define COUNTER_NAME "tsc"
static inline uint64_t counter_read(void)
{
	return __builtin_ia32_rdtsc();
}
#elif defined(__aarch64__)
#define COUNTER_NAME "cntvct"
static inline uint64_t counter_read(void)
{
	uint64_t ticks;

	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}
#else
#define COUNTER_NAME "vdso"
static inline uint64_t counter_read(void)
{
	return clock_ns(NOISE_CLOCK);
}
#endif

/* One moment on both clocks. */
struct trace_clock_anchor {
	uint64_t ticks, ns;
};

struct trace_clock {
	bool uses_counter; /* else a tick is a nanosecond of NOISE_CLOCK, read through the vDSO */
	double ns_per_tick;
	struct trace_clock_anchor latest;
	struct trace_clock_anchor rate_from; /* where the current measurement of the rate began */
};

/* Whether the kernel, too, trusts the cycle counter to be steady and the same on all CPUs. */
bool trace_clock_counter_is_trusted(const struct host *host);
/* Takes 10 ms to measure the counter's rate. */
void trace_clock_init(struct trace_clock *clock, bool use_counter);
/* Reads both clocks. Pass the anchor to trace_clock_update. */
struct trace_clock_anchor trace_clock_sample(const struct trace_clock *clock);
void trace_clock_update(struct trace_clock *clock, struct trace_clock_anchor anchor);

/* These two convert a point in time. */
uint64_t trace_clock_ns(const struct trace_clock *clock, uint64_t ticks);
uint64_t trace_clock_ticks(const struct trace_clock *clock, uint64_t ns);
/* A length of time in ticks, rounded up. */
uint64_t trace_clock_span(const struct trace_clock *clock, uint64_t ns);

/* What to add to a trace event's time to get our NOISE_CLOCK; not 0 in a time namespace. */
int64_t trace_clock_namespace_offset_ns(void);
/* What to add to a time on `clock` to get NOISE_CLOCK, at present. It takes under a microsecond. */
int64_t trace_clock_offset_from_ns(clockid_t clock);
