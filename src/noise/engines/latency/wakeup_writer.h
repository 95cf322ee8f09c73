/* Writes a sleeper's wake-ups to its CPU's queue as gaps, for both engines of this folder. */
#pragma once

#include "noise/stream/gap_writer.h"

/* Prepares the CPU's result too. Returns 0 or -ENOMEM. */
int wakeup_writer_init(struct gap_writer *writer, struct cpu_queues *queues,
		       struct cpu_queue *queue, uint64_t period_ns);
/* Whether a wake-up counts. One that the window cuts would make a false minimum. */
bool wakeup_writer_wants(const struct gap_writer *writer, uint64_t deadline_ns, uint64_t end_ns);
/* Writes the wake-up, if it counts. */
void wakeup_writer_add(struct gap_writer *writer, uint64_t deadline_ns, uint64_t end_ns);
/*
 * Moves the watermark. All wake-ups that had ended by `now_ns` have been added, and the next one
 * has the deadline `due_ns`, or NOISE_NEVER. If that is long past, its gap is opened.
 */
void wakeup_writer_wait(struct gap_writer *writer, uint64_t due_ns, uint64_t now_ns);
