/* The repeated runs with which a trial measures one state of the machine. */
#pragma once

#include "noise/stream/engine.h"
#include "result/run.h"
#include "tune/request.h"
#include "tune/spread.h"

#define TUNE_RUN_LIMIT 100

/* The checks whose noise only a boot option removes. */
#define TUNE_BOOT_CHECKS 3
extern const char *const tune_boot_checks[TUNE_BOOT_CHECKS];

struct tune_method {
	uint64_t duration_ns, runs;
	/* Called before each run. `step` is a knob's name, or NULL for the baseline. */
	void (*on_run)(const char *step, uint64_t run, uint64_t runs);
	/* The threads of a workload that are watched. With none, all are. */
	char thread_ids[NOISE_PICKED_LIMIT][12];
	size_t thread_count;
};

/* Picks the workload's threads that are pinned to the quiet CPUs, as only they are to gain. */
void tune_method_pick_threads(struct tune_method *method, const struct host *host,
			      const struct tune_request *request);

/* Lost time is a share of the measured time, from 0 to 1. */
struct tune_measurement {
	struct tune_spread lost, longest_ns;
	struct tune_spread by_knob[KNOBS]; /* lost to the causes that each knob removes */
	struct tune_spread by_boot_check[TUNE_BOOT_CHECKS];
	bool lacks_boot_option[TUNE_BOOT_CHECKS];
	bool is_advised[KNOBS]; /* a measured cause has a remedy with this knob */
	struct result last;	/* the last run */
};

/* `out` starts zeroed, and its result belongs to the caller. Returns -EINTR after a signal. */
int tune_measure(struct tune_measurement *out, const struct host *host,
		 const struct tune_request *request, const struct tune_method *method,
		 const char *step, struct error *err);
