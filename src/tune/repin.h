/* Keeps a workload on its CPUs while a partition is being made or removed. */
#pragma once

#include "tune/change.h"

enum tune_pins {
	TUNE_OLD_PINS,
	TUNE_NEW_PINS,
};

/*
 * Before Linux 6.2 each step of a partition resets threads' affinities, as does a CPU that comes or
 * goes, and the next step may wait seconds for systemd. If `step` is such a step, this pins the
 * workload's threads again at once. It ignores failures, as the same values are written and
 * verified elsewhere.
 */
void tune_repin_after(const struct tune_change *step, const struct tune_changes *changes,
		      const struct host *host, enum tune_pins pins);
