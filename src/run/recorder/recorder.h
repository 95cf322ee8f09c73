/* The flight recorder: it saves what surrounded each long gap, for as long as a run lasts. */
#pragma once

#include "run/run.h"

struct recorder;

/* `*out` must be freed even after a failure. */
int recorder_open(struct recorder **out, uint64_t above_ns, const char *folder,
		  const struct run_request *request, const struct result *run, struct error *err);
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(struct recorder *, recorder_free)

/* Once the run has chosen its CPUs: true, with a sentence, if the folder's disk can interrupt one.
 */
bool recorder_warn_of_disk(const struct recorder *recorder, struct error *warning);

/* For the run's observer, and for its progress. `saves_now` makes a file of every CPU. */
void recorder_take_gap(struct recorder *recorder, int cpu, const struct noise_gap *gap);
void recorder_take_event(struct recorder *recorder, int cpu, const struct noise_event *event);
void recorder_poll(struct recorder *recorder, const struct run *measurement, bool saves_now);
/* After the run: saves what is still due. False if that is not done in time; it goes on. */
bool recorder_flush(struct recorder *recorder, uint64_t timeout_ns);
/* Then waits for the rest, and gives the counts for the run's result. */
int recorder_finish(struct recorder *recorder, struct result_recording *out, struct error *err);
/* After that: the name of the longest gap's file, or NULL. */
const char *recorder_longest(const struct recorder *recorder);
