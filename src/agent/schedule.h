/*
 * Runs the collectors at each tick. Ticks are multiples of the interval, counted from the start or
 * on the wall clock. Each collector that may block has its own thread, and the quick ones share
 * one. These functions are for the main thread.
 */
#pragma once

#include "agent/setup.h"

struct schedule;

/* The setup has been started. With `is_once`, each collector ends after its first sample. */
int schedule_new(struct setup *setup, bool is_once, bool is_paused, struct schedule **out,
		 struct error *err);
/* Starts the threads. If one cannot start, the earlier ones run until schedule_stop. */
int schedule_start(struct schedule *schedule, struct error *err);
/* While paused, the collectors hold no hardware counter. */
void schedule_pause(struct schedule *schedule, bool is_paused);
/* Logs each collector that has not returned, and counts its missed ticks as failures. */
void schedule_check_for_hangs(struct schedule *schedule);
/* Whether every collector's thread has ended. */
bool schedule_is_done(const struct schedule *schedule);
/*
 * Ends the threads and frees the schedule. Returns false if a collector still hangs at the
 * deadline; the schedule and its setup must then be kept, and a later call may succeed.
 */
bool schedule_stop(struct schedule *schedule, uint64_t deadline_ns);

/* The tick to run after `last`. A tick that is over half an interval late is skipped. */
uint64_t schedule_next_tick(uint64_t last, uint64_t elapsed_ns, uint64_t interval_ns);
