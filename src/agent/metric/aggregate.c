/* The sum, minimum, maximum, mean and median of an array. */

#include "agent/metric/aggregate.h"

#include <assert.h>
#include <string.h>

bool aggregation_parse(const char *name, enum metric_aggregation *out)
{
	static const char *const names[] = { "sum", "min", "max", "mean", "median" };

	if (strcasecmp(name, "avg") == 0)
		name = "mean";
	for (enum metric_aggregation how = 0; how < ARRAY_SIZE(names); how++)
		if (strcasecmp(name, names[how]) == 0) {
			*out = how;
			return true;
		}
	return false;
}

static int ascending(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

double aggregate(enum metric_aggregation how, double *numbers, size_t count)
{
	assert(count > 0);

	double result = numbers[0];

	if (how == AGGREGATE_MEDIAN) {
		ARRAY_SORT(numbers, count, ascending);
		return numbers[(count - 1) / 2] / 2 + numbers[count / 2] / 2;
	}
	for (size_t i = 1; i < count; i++)
		if (how == AGGREGATE_MIN)
			result = MIN(result, numbers[i]);
		else if (how == AGGREGATE_MAX)
			result = MAX(result, numbers[i]);
		else
			result += numbers[i];
	return how == AGGREGATE_MEAN ? result / (double)count : result;
}
