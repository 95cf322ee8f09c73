/*
 * The flight recorder. For as long as a run lasts, it saves each spike (a gap above a limit) as a
 * small result file, with the gaps and kernel events around it.
 *
 * If the request reports stalls, those are the spikes, and a file has the waker's CPU too.
 *
 * The caller passes on the run's gaps, events and progress, and then calls recorder_flush and
 * recorder_finish. The hooks cannot fail: recorder_finish returns their first error.
 */
#pragma once

#include "run/run.h"

struct recorder;

/* Makes `folder`, and checks that it can be written. `run` is the result that the run will fill. */
int recorder_open(struct recorder **out, uint64_t above_ns, const char *folder,
		  const struct run_request *request, const struct result *run, struct error *err);
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(struct recorder *, recorder_free)

/* Returns true, and sets `warning`, if the folder's disk can interrupt one of the run's CPUs. */
bool recorder_warn_of_disk(const struct recorder *recorder, struct error *warning);

/* The hooks. With `saves_now`, one more file is saved, with the last second of every CPU. */
void recorder_take_gap(struct recorder *recorder, int cpu, const struct noise_gap *gap);
void recorder_take_stall(struct recorder *recorder, const struct noise_thread *thread,
			 const struct stall *stall);
void recorder_take_event(struct recorder *recorder, int cpu, const struct trace_event *event);
void recorder_poll(struct recorder *recorder, const struct run *run, bool saves_now);

/*
 * Saves the remaining spikes. Call it between run_finish and run_close. Returns false if writing is
 * still going on after the timeout.
 */
bool recorder_flush(struct recorder *recorder, uint64_t timeout_ns);
/* Waits for the last files. The counts in `out` are set even if some file has failed. */
int recorder_finish(struct recorder *recorder, struct result_recording *out, struct error *err);
/* After recorder_finish, returns the name of the longest gap's file, or NULL. */
const char *recorder_longest(const struct recorder *recorder);
