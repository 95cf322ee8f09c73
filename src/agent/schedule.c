/* The collectors' threads: each sleeps until a tick is due, and then takes a sample. */

#include "agent/schedule.h"

#include <stdatomic.h>

#include "agent/pipeline.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/thread.h"

#define ALONE_WAIT_NS NS_PER_S
/* A collector hangs after an interval, which a command may use up, and this much more. */
#define HANG_NS (3 * NS_PER_S)

/* A thread for one collector, or for all the quick ones, which cost less than a wake-up. */
struct worker {
	struct schedule *schedule;
	struct collector *collector; /* the first, if it runs several */
	struct pipeline *pipeline;
	struct thread thread;
	struct waiter waiter;
	bool has_released;
	_Atomic uint64_t finished_tick; /* UINT64_MAX when it has ended */
	struct collector *_Atomic running;
	_Atomic uint64_t running_since_ns;
	uint64_t missed_ticks; /* by the call that hangs; for the main thread */
};

struct schedule {
	struct setup *setup;
	bool is_once;
	atomic_bool is_paused, is_stopping;
	size_t count;
	struct worker workers[];
};

uint64_t schedule_next_tick(uint64_t last, uint64_t elapsed_ns, uint64_t interval_ns)
{
	return MAX(last + 1, (elapsed_ns + interval_ns / 2) / interval_ns);
}

static uint64_t time_of_tick(const struct schedule *schedule, uint64_t number)
{
	const struct setup *setup = schedule->setup;

	return setup->router.start_ns + number * setup->layout.settings.interval_ns;
}

static uint64_t tick_after(const struct schedule *schedule, uint64_t last)
{
	return schedule_next_tick(last, clock_ns(CLOCK_MONOTONIC) - time_of_tick(schedule, 0),
				  schedule->setup->layout.settings.interval_ns);
}

static void release(struct worker *worker)
{
	if (!worker->has_released && worker->collector->type->release)
		worker->collector->type->release(worker->collector);
	worker->has_released = true;
}

/* Returns false if the schedule stops first. */
static bool sleep_until(struct worker *worker, uint64_t due_ns)
{
	const struct schedule *schedule = worker->schedule;

	for (;;) {
		if (schedule->is_stopping)
			return false;
		if (schedule->is_paused)
			release(worker);
		if (waiter_wait(&worker->waiter, due_ns, NULL, 0) != -EINTR)
			return true;
		waiter_clear(&worker->waiter);
	}
}

/*
 * Waits only while the window still fits in the interval, so that a slow collector cannot cost this
 * one its sample. Returns false if the schedule stops first.
 */
static bool wait_for_other_collectors(struct worker *worker, uint64_t number)
{
	const struct schedule *schedule = worker->schedule;
	const struct collector_settings *settings = worker->collector->settings;
	uint64_t end_ns = time_of_tick(schedule, number) +
			  MIN((settings->interval_ns - settings->duration_ns) / 2, ALONE_WAIT_NS);

	FOR_EACH(other, schedule->workers, schedule->count) {
		if (other->collector->type->measures_alone)
			continue;
		while (other->finished_tick < number) {
			uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

			if (now_ns >= end_ns)
				return true;
			if (!sleep_until(worker, MIN(now_ns + 2 * NS_PER_MS, end_ns)))
				return false;
		}
	}
	return true;
}

static void run_collector(struct collector *collector, struct pipeline *pipeline,
			  const struct collector_tick *tick)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	struct error why;

	pipeline_set_source(pipeline, &collector->stats);
	if (collector->type->collect(collector, tick, &why) < 0) {
		notices_report(&collector->notices, "%s", why.text);
		pipeline->own.failed += tick->kind == TICK_SAMPLE;
	}
	counter_cache_end_round(&collector->previous);
	if (tick->kind != TICK_SAMPLE)
		return;

	uint64_t ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	stats_set_busy(&collector->stats, ns);
	notices_end_round(&collector->notices);
	if (log_shows(LOG_LEVEL_DEBUG))
		log_at(LOG_LEVEL_DEBUG, "%s took %s", collector->type->name,
		       duration_label(ns).text);
}

static void run_tick(struct worker *worker, enum collector_tick_kind kind, int64_t unix_ns,
		     uint64_t next_ns)
{
	const struct setup *setup = worker->schedule->setup;
	struct message_emitter *out = &worker->pipeline->emitter;
	struct collector_tick tick = {
		kind, unix_ns, next_ns, worker->schedule->is_paused, &worker->waiter, out
	};

	worker->has_released &= tick.is_paused;
	FOR_EACH(each, setup->collectors, setup->collector_count)
		if (*each == worker->collector ||
		    ((*each)->type->is_quick && worker->collector->type->is_quick)) {
			worker->running_since_ns = clock_ns(CLOCK_MONOTONIC);
			worker->running = *each;
			run_collector(*each, worker->pipeline, &tick);
			worker->running = NULL;
		}
	/* A sample that a sink may have seen counts as finished, so a stop sends its aggregates. */
	if (kind == TICK_SAMPLE)
		worker->finished_tick = worker->pipeline->tick;
	out->flush(out);
}

static bool run_upkeep_until(struct worker *worker, uint64_t due_ns)
{
	uint64_t every_ns = worker->collector->type->upkeep_ns;

	if (!every_ns)
		return sleep_until(worker, due_ns);
	for (;;) {
		uint64_t upkeep_ns = clock_ns(CLOCK_MONOTONIC) + every_ns;

		if (upkeep_ns >= due_ns)
			break;
		if (!sleep_until(worker, upkeep_ns))
			return false;
		run_tick(worker, TICK_UPKEEP, 0, due_ns);
	}
	return sleep_until(worker, due_ns);
}

/* The first sample covers a whole interval, so aligned ticks take their baseline at the first. */
static void run_ticks(struct worker *worker)
{
	const struct schedule *schedule = worker->schedule;
	struct router *router = &schedule->setup->router;
	uint64_t first = router->context.aligns_ticks ? 1 : 0;

	if (first && !sleep_until(worker, time_of_tick(schedule, first)))
		return;
	run_tick(worker, TICK_BASELINE, 0, time_of_tick(schedule, first + 1));
	for (uint64_t last = first;;) {
		router_align(router);

		uint64_t number = tick_after(schedule, last);
		if (number > last + 1 && last > first)
			notices_report(
				&worker->collector->notices,
				"a sample takes longer than the interval, so some are skipped; "
				"raise the interval");
		if (!run_upkeep_until(worker, time_of_tick(schedule, number)))
			return;

		/* Ticks that passed while the whole process was stopped are skipped. */
		int64_t unix_ns = (int64_t)clock_ns(CLOCK_REALTIME);
		last = tick_after(schedule, number - 1);
		if (worker->collector->type->measures_alone &&
		    !wait_for_other_collectors(worker, last))
			return;
		pipeline_begin_tick(worker->pipeline, last);
		run_tick(worker, TICK_SAMPLE, unix_ns, time_of_tick(schedule, last + 1));
		if (schedule->is_once)
			return;
	}
}

static void *work(void *context)
{
	struct worker *worker = context;

	run_ticks(worker);
	release(worker);
	if (worker->collector->type->finish)
		worker->collector->type->finish(worker->collector);
	worker->finished_tick = UINT64_MAX;
	return NULL;
}

static void schedule_free(struct schedule *schedule)
{
	FOR_EACH(worker, schedule->workers, schedule->count) {
		waiter_close(&worker->waiter);
		pipeline_free(worker->pipeline);
	}
	free(schedule);
}
DEFINE_AUTO(struct schedule *, schedule_free)

static int add_worker(struct schedule *schedule, struct collector *collector, struct error *err)
{
	struct worker *worker = &schedule->workers[schedule->count++];

	*worker = (struct worker){ schedule, collector, .waiter = WAITER_CLOSED };
	worker->pipeline = pipeline_new(&schedule->setup->router, PIPELINE_COLLECTED, NULL, NULL);
	if (!worker->pipeline)
		return error_no_memory(err);
	return waiter_open(&worker->waiter, err);
}

int schedule_new(struct setup *setup, bool is_once, bool is_paused, struct schedule **out,
		 struct error *err)
{
	size_t size = sizeof(struct schedule) + setup->collector_count * sizeof(struct worker);
	AUTO(schedule_free) struct schedule *schedule = calloc(1, size);
	bool has_quick = false;

	if (!schedule)
		return error_no_memory(err);
	*schedule = (struct schedule){ setup, is_once, is_paused };
	FOR_EACH(collector, setup->collectors, setup->collector_count) {
		if (has_quick && (*collector)->type->is_quick)
			continue;
		has_quick |= (*collector)->type->is_quick;

		int rc = add_worker(schedule, *collector, err);
		if (rc < 0)
			return rc;
	}
	*out = MOVE(schedule);
	return 0;
}

int schedule_start(struct schedule *schedule, struct error *err)
{
	FOR_EACH(collector, schedule->setup->collectors, schedule->setup->collector_count)
		stats_register(&(*collector)->stats);
	FOR_EACH(worker, schedule->workers, schedule->count) {
		const struct collector_type *type = worker->collector->type;
		int rc = thread_start(&worker->thread, type->is_quick ? "host" : type->name, work,
				      worker, err);

		if (rc < 0)
			return rc;
	}
	return 0;
}

void schedule_pause(struct schedule *schedule, bool is_paused)
{
	schedule->is_paused = is_paused;
	if (!is_paused)
		return;
	FOR_EACH(worker, schedule->workers, schedule->count)
		if (worker->collector->type->release)
			waiter_wake(&worker->waiter);
}

void schedule_check_for_hangs(struct schedule *schedule)
{
	uint64_t interval_ns = schedule->setup->layout.settings.interval_ns;

	FOR_EACH(worker, schedule->workers, schedule->count) {
		struct collector *collector = worker->running;
		uint64_t since_ns = worker->running_since_ns,
			 ns = clock_ns(CLOCK_MONOTONIC) - since_ns;
		uint64_t missed = collector && ns > interval_ns + HANG_NS ? ns / interval_ns : 0;

		if (missed && !worker->missed_ticks)
			log_at(LOG_LEVEL_WARNING, "%s: it hangs, and has sent nothing for %s",
			       collector->type->name, duration_label(ns).text);
		if (missed > worker->missed_ticks) {
			stats_add(&collector->stats,
				  &(struct stats_flow){ .failed = missed - worker->missed_ticks });
			stats_set_busy(&collector->stats, ns);
		}
		worker->missed_ticks = missed;
	}
}

bool schedule_is_done(const struct schedule *schedule)
{
	FOR_EACH(worker, schedule->workers, schedule->count)
		if (worker->finished_tick != UINT64_MAX)
			return false;
	return true;
}

bool schedule_stop(struct schedule *schedule, uint64_t deadline_ns)
{
	uint64_t least_tick = UINT64_MAX;
	bool has_ended = true;

	FOR_EACH(worker, schedule->workers, schedule->count)
		least_tick = MIN(least_tick, worker->finished_tick);
	schedule->is_stopping = true;
	FOR_EACH(worker, schedule->workers, schedule->count)
		waiter_wake(&worker->waiter);
	FOR_EACH(worker, schedule->workers, schedule->count)
		if (!thread_join(&worker->thread, deadline_ns)) {
			log_at(LOG_LEVEL_WARNING, "%s hangs, and is left behind",
			       worker->collector->type->name);
			has_ended = false;
		}
	if (!has_ended)
		return false;
	router_end_interval(&schedule->setup->router, least_tick);
	schedule_free(schedule);
	return true;
}
