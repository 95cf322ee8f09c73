/* Runs each collector that may wait on a thread of its own, at ticks that are counted from the
 * start. */
#pragma once

#include "agent/setup.h"

struct schedule;

/* With `is_once`, each collector ends after its first sample. */
int schedule_start(struct setup *setup, bool is_once, bool is_paused, struct schedule **out,
		   struct error *err);
void schedule_pause(struct schedule *schedule, bool is_paused);
/* For the main thread: reports a collector that has not returned, and counts its missed ticks. */
void schedule_check_for_hangs(struct schedule *schedule);
/* Whether every collector has ended. */
bool schedule_is_done(const struct schedule *schedule);
/* Frees it. False if a collector still hangs at the deadline: then the setup must not be freed. */
bool schedule_stop(struct schedule *schedule, uint64_t deadline_ns);

/* The tick to run after `last`. One that is over half an interval late is left out. */
uint64_t schedule_next_tick(uint64_t last, uint64_t elapsed_ns, uint64_t interval_ns);
