/*
 * Finds a real workload's gaps in the kernel's events, and passes both on to the lanes. It is a
 * pure function of the events of all CPUs in time order, as threads move between them.
 */
#pragma once

#include "noise/engines/passive/thread_table.h"

struct watch;

/* Without a call of watch_add_process, each CPU's main user is watched. NULL if memory ran out. */
struct watch *watch_new(struct lanes *lanes, struct noise_result *result, uint64_t threshold_ns);
/* A wake-up that takes longer than this is a gap, even on an idle CPU. 0 changes nothing. */
void watch_set_limit(struct watch *watch, uint64_t limit_ns);
void watch_free(struct watch *watch);

/* `pid` is of our PID namespace. Its threads are taken up as they are seen, and its children. */
void watch_add_process(struct watch *watch, pid_t pid);
/* Makes a thread known before it has run. */
void watch_add_thread(struct watch *watch, const struct noise_task *task, int cpu);
/* The process's threads show their numbers on the host only as they run: it is in a PID namespace.
 */
void watch_expect_strangers(struct watch *watch);
/* A quota has throttled the workload, so a long idle time after a wake-up is put down to that. */
void watch_note_quota(struct watch *watch);
void watch_set_window(struct watch *watch, const struct noise_window *window);

/* `lane` is NULL for an event of a CPU that is not watched. */
void watch_feed(struct watch *watch, struct lane *lane, const struct noise_event *event);
/* Every event up to then has been fed. */
void watch_advance(struct watch *watch, uint64_t now_ns);

/* Calls `visit` for each watched thread. One for which it returns false has ended unseen. */
void watch_visit(struct watch *watch, bool (*visit)(void *context, const struct noise_thread *),
		 void *context);
size_t watch_thread_count(const struct watch *watch);
/* `tid` is of our PID namespace. */
bool watch_knows_thread(const struct watch *watch, pid_t tid);
/* Completes the result's threads. */
void watch_finish(struct watch *watch);
