/* Turns two readings of a counter into the count of an interval. */
#include "perf/counter.h"

#include <math.h>

const char counter_never_ran[] = "it never got a hardware counter; the NMI watchdog or another "
				 "program may hold them";

struct perf_count count_between(const struct group_totals *before, const struct group_totals *after,
				size_t index, const struct perf_counter *counter)
{
	struct perf_count count = { .enabled_ns = after->enabled_ns - before->enabled_ns,
				    .running_ns = after->running_ns - before->running_ns };
	uint64_t increase = after->values[index] - before->values[index];
	double delta = (double)increase;

	if (!count.running_ns)
		count.absent = counter_never_ran;
	else if (counter->event->is_snapshot && (int64_t)after->values[index] == -1)
		count.absent = "the hardware marks its reading as invalid";
	else if (counter->event->is_snapshot)
		count.value = (double)(int64_t)after->values[index] * counter->part->scale;
	else if ((int64_t)increase < 0)
		count.absent = "the counter went back; an emulator may not chain Arm's counters";
	else
		count.value =
			counter->part->scale * (count.running_ns == count.enabled_ns
							? delta
							: round(delta * (double)count.enabled_ns /
								(double)count.running_ns));
	return count;
}
