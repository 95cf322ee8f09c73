/* Lengths of time, in nanoseconds: reading them, writing them, and the clocks. */
#pragma once

#include <time.h>

#include "base/error.h"

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
/* A hundred years: far from overflow when added to any clock. */
#define DURATION_MAX (NS_PER_S * 86400 * 36500)

/* Reads "500ms", "1.5m", "1m30s" or "2d", in either case. A bare number counts `bare_unit_ns`. */
int duration_parse(const char *text, uint64_t bare_unit_ns, uint64_t *out_ns, struct error *err);

/* Three significant digits and a unit: "850 ns", "14.2 us", "1.50 s". */
struct duration_label {
	char text[24];
};
struct duration_label duration_label(uint64_t ns);
/* The same with every digit, for showing a setting: "1 us", "1.234 ms". */
struct duration_label duration_label_exact(uint64_t ns);

uint64_t clock_ns(clockid_t clock);
void sleep_ns(uint64_t ns);

static inline struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ .tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S };
}
