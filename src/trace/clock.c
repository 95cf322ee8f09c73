/* Measures the cycle counter's rate against NOISE_CLOCK, and converts times with it. */

#include "trace/clock.h"

#include <math.h>

#include "base/kfile.h"

bool trace_clock_counter_is_trusted(const struct host *host)
{
	AUTO_BUF struct buf current = { 0 };
	AUTO_BUF struct buf available = { 0 };

	kfile_read(host->root, &current, CLOCK_SOURCE_FOLDER "/current_clocksource");
	kfile_read(host->root, &available, CLOCK_SOURCE_FOLDER "/available_clocksource");
	if (str_equal(COUNTER_NAME, "cntvct"))
		return str_equal(buf_str(&current), "arch_sys_counter");
	/* The kernel takes an unstable TSC off the list. Guests often prefer another good clock. */
	return str_equal(COUNTER_NAME, "tsc") &&
	       (str_equal(buf_str(&current), "tsc") ||
		(host->has_steady_tsc && str_has_word(buf_str(&available), "tsc")));
}

struct trace_clock_anchor trace_clock_sample(const struct trace_clock *clock)
{
	struct trace_clock_anchor best = { .ns = clock_ns(NOISE_CLOCK) };
	uint64_t best_width = UINT64_MAX;

	best.ticks = best.ns;
	if (!clock->uses_counter)
		return best;
	/* The narrowest of a few tries is the one without an interrupt in it. */
	for (int i = 0; i < 8; i++) {
		uint64_t before = counter_read(), ns = clock_ns(NOISE_CLOCK),
			 after = counter_read();

		if (after - before < best_width) {
			best_width = after - before;
			best = (struct trace_clock_anchor){ before + best_width / 2, ns };
		}
	}
	return best;
}

static double rate_between(struct trace_clock_anchor from, struct trace_clock_anchor to)
{
	return (double)(to.ns - from.ns) / (double)(to.ticks - from.ticks);
}

void trace_clock_init(struct trace_clock *clock, bool use_counter)
{
	*clock = (struct trace_clock){ .uses_counter = use_counter, .ns_per_tick = 1 };
	clock->latest = clock->rate_from = trace_clock_sample(clock);
	if (!use_counter)
		return;
	sleep_ns(10 * NS_PER_MS);
	clock->latest = trace_clock_sample(clock);
	clock->ns_per_tick = rate_between(clock->rate_from, clock->latest);
}

void trace_clock_update(struct trace_clock *clock, struct trace_clock_anchor anchor)
{
	uint64_t baseline_ns = anchor.ns - clock->rate_from.ns;
	double rate = rate_between(clock->rate_from, anchor);
	/* After a suspend one of the clocks has jumped, and that is no change of the rate. */
	bool jumped = !(fabs(rate / clock->ns_per_tick - 1) < 0.001);

	clock->latest = anchor;
	if (baseline_ns < 200 * NS_PER_MS)
		return;
	if (!jumped)
		clock->ns_per_tick = rate;
	if (jumped || baseline_ns > 10 * NS_PER_S)
		clock->rate_from = anchor;
}

uint64_t trace_clock_ns(const struct trace_clock *clock, uint64_t ticks)
{
	int64_t ns = (int64_t)clock->latest.ns +
		     llround((double)(int64_t)(ticks - clock->latest.ticks) * clock->ns_per_tick);

	return MAX(ns, 0);
}

uint64_t trace_clock_ticks(const struct trace_clock *clock, uint64_t ns)
{
	double ticks = (double)(int64_t)(ns - clock->latest.ns) / clock->ns_per_tick;

	return clock->latest.ticks + llround(fmin(ticks, 0x1p62));
}

uint64_t trace_clock_span(const struct trace_clock *clock, uint64_t ns)
{
	return (uint64_t)fmin(ceil((double)ns / clock->ns_per_tick), 0x1p62);
}

int64_t trace_clock_namespace_offset_ns(void)
{
	AUTO_BUF struct buf text = { 0 };
	char *rest;

	kfile_read("", &text, "/proc/self/timens_offsets");

	const char *value = kfile_find_key(buf_str(&text), "monotonic");
	if (!value)
		return 0;

	int64_t seconds = strtoll(value, &rest, 10);
	return seconds * (int64_t)NS_PER_S + strtoll(rest, NULL, 10);
}

int64_t trace_clock_offset_from_ns(clockid_t clock)
{
	uint64_t before_ns, noise_ns, width_ns;
	int tries = 0;

	/* An interrupt between the reads makes them wide. With a slow clock, all of them are. */
	do {
		before_ns = clock_ns(clock);
		noise_ns = clock_ns(NOISE_CLOCK);
		width_ns = clock_ns(clock) - before_ns;
	} while (width_ns > NS_PER_US && ++tries < 3);
	return (int64_t)(noise_ns - (before_ns + width_ns / 2));
}
