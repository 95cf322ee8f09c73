/* Decides by ranges, which assume nothing about how the noise is distributed. */
#include "tune/spread.h"

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

struct tune_spread tune_spread_of(double *values, size_t count)
{
	ARRAY_SORT(values, count, compare_values);
	return (struct tune_spread){ values[0], (values[(count - 1) / 2] + values[count / 2]) / 2,
				     values[count - 1] };
}

static bool is_far_below(const struct tune_spread *low, const struct tune_spread *high)
{
	return high->least - low->most > MAX(low->most - low->least, high->most - high->least);
}

enum tune_effect tune_effect_of(const struct tune_spread *whole_before,
				const struct tune_spread *whole_after,
				const struct tune_spread *part_before,
				const struct tune_spread *part_after)
{
	if (is_far_below(whole_before, whole_after))
		return TUNE_HURT;
	if (whole_after->least > whole_before->most)
		return TUNE_UNCLEAR;
	if (part_after->most < part_before->least || is_far_below(whole_after, whole_before))
		return TUNE_HELPED;
	return TUNE_UNCLEAR;
}
