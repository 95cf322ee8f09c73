/* The spread of one figure over repeated runs, and whether a change stands out from it. */
#pragma once

#include "base/util.h"

struct tune_spread {
	double least, median, most;
};

enum tune_effect {
	TUNE_HELPED,
	TUNE_UNCLEAR, /* the change is within the spread */
	TUNE_HURT,
};

/* Sorts `values`, of which there must be at least one. */
struct tune_spread tune_spread_of(double *values, size_t count);

/*
 * What a knob did to all lost time, and to the part of it that the knob is meant to remove. A
 * machine's noise drifts by itself, so the whole counts only if it has moved by more than either
 * spread is wide. The part counts if every run after was below every run before, unless the whole
 * was higher in every run.
 */
enum tune_effect tune_effect_of(const struct tune_spread *whole_before,
				const struct tune_spread *whole_after,
				const struct tune_spread *part_before,
				const struct tune_spread *part_after);
