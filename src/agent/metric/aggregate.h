/* Folds numbers into one. */
#pragma once

#include "base/util.h"

enum metric_aggregation {
	AGGREGATE_SUM,
	AGGREGATE_MIN,
	AGGREGATE_MAX,
	AGGREGATE_MEAN,
	AGGREGATE_MEDIAN
};

/* sum, min, max, avg or mean, and median, in any letter case. */
bool aggregation_parse(const char *name, enum metric_aggregation *out);
/* `count` must be at least 1. The numbers may be reordered. */
double aggregate(enum metric_aggregation how, double *numbers, size_t count);
