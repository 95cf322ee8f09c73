/* The measuring loop. It makes no system call, except to sleep between two periods. */

#include "noise/engines/probe/loop.h"

#include "trace/clock.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define PUT(place, value) atomic_store_explicit(&(place), (value), memory_order_relaxed)
#define PUBLISH(place, value) atomic_store_explicit(&(place), (value), memory_order_release)
#define PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)

struct loop {
	struct probe_shared *shared;
	uint64_t head, gaps, reads, quiet;
	uint64_t period_end; /* 0 before the start */
};

ALWAYS_INLINE uint64_t read_clock(bool uses_counter)
{
	return uses_counter ? counter_read() : clock_ns(NOISE_CLOCK);
}

ALWAYS_INLINE struct probe_record *fill(struct loop *loop, enum probe_record_type type,
					uint64_t start, uint64_t end)
{
	struct probe_record *record = &loop->shared->ring[loop->head++ % PROBE_RING_SLOTS];

	/* The reader relies on seeing the new head before the slot that follows it changes. */
	atomic_thread_fence(memory_order_release);
	PUT(record->start, start);
	PUT(record->end, end);
	PUT(record->gaps_before, loop->gaps);
	PUT(record->type, type);
	return record;
}

ALWAYS_INLINE void publish(const struct loop *loop, uint64_t now)
{
	PUT(loop->shared->status.reads, loop->reads);
	PUT(loop->shared->status.quiet, loop->quiet);
	PUBLISH(loop->shared->status.head, loop->head);
	PUBLISH(loop->shared->status.alive_at, now);
	PUBLISH(loop->shared->last_read, now);
}

/*
 * After an interruption the caches and the TLB are cold, and touching the ring may itself take
 * longer than the threshold. That is a cost of the same interruption, not a new gap, so every line
 * is touched first and the gap ends at a second read of the clock.
 */
ALWAYS_INLINE uint64_t record_gap(struct loop *loop, uint64_t start, uint64_t end,
				  int64_t threshold, bool uses_counter)
{
	struct probe_record *record = fill(loop, PROBE_GAP, start, end);

	loop->gaps++;
	PUT(loop->shared->status.reads, loop->reads);
	(void)PEEK(loop->shared->control.stop);
	__builtin_prefetch(&loop->shared->ring[loop->head % PROBE_RING_SLOTS], 1);
	atomic_thread_fence(memory_order_seq_cst);

	uint64_t again = read_clock(uses_counter);
	if ((int64_t)(again - end) >= threshold) {
		PUT(record->end, again);
		return again;
	}
	loop->reads++;
	loop->quiet += again - end;
	return again;
}

/* Ends a period if it is due, and sleeps until the next. Returns when measuring resumes. */
ALWAYS_INLINE uint64_t keep_periods(struct loop *loop, uint64_t now, bool uses_counter)
{
	const struct probe_settings *settings = &loop->shared->settings;
	uint64_t start = PEEK(loop->shared->control.start);

	if (!loop->period_end && start && now >= start) {
		loop->period_end = settings->runtime ? start + settings->runtime : UINT64_MAX;
		loop->reads = loop->quiet = 0;
	}
	if (!loop->period_end || now < loop->period_end)
		return now;
	fill(loop, settings->sleep_ns ? PROBE_SLEEP : PROBE_PERIOD_END, now, now);
	if (settings->sleep_ns) {
		publish(loop, now);
		sleep_ns(settings->sleep_ns);
		now = read_clock(uses_counter);
		fill(loop, PROBE_WAKE, now, now);
	}
	loop->period_end = now + settings->runtime;
	return now;
}

ALWAYS_INLINE void spin(struct probe_shared *shared, bool uses_counter)
{
	const int64_t threshold = (int64_t)shared->settings.threshold;
	const uint64_t interval = shared->settings.checkpoint;
	struct loop loop = { .shared = shared };
	uint64_t last = record_gap(&loop, 0, read_clock(uses_counter), threshold, uses_counter);

	for (;;) {
		last = keep_periods(&loop, last, uses_counter);
		publish(&loop, last);

		uint64_t stop = PEEK(shared->control.stop);
		if (stop && last >= stop)
			return;

		uint64_t checkpoint = MIN(last + interval, loop.period_end - 1);
		uint64_t from = last, reads = 0, now;
		for (;; reads++) {
			now = read_clock(uses_counter);
			if (__builtin_expect((int64_t)(now - last) >= threshold || now > checkpoint,
					     0))
				break;
			last = now;
			PUBLISH(shared->last_read, now);
		}

		bool is_gap = (int64_t)(now - last) >= threshold;
		loop.reads += reads + 1;
		loop.quiet += (is_gap ? last : now) - from;
		last = is_gap ? record_gap(&loop, last, now, threshold, uses_counter) : now;
	}
}

/* The loop has a section of its own, so that the linker tells us where its code begins and ends. */
extern const char probe_code_start[] __asm__("__start_probe_code");
extern const char probe_code_stop[] __asm__("__stop_probe_code");

void probe_loop_touch_code(void)
{
	for (const volatile char *code = probe_code_start; code < probe_code_stop; code++)
		(void)*code;
}

__attribute__((section("probe_code"), noinline)) void probe_loop(struct probe_shared *shared)
{
	if (shared->settings.uses_counter)
		spin(shared, true);
	else
		spin(shared, false);
}
