/* The series of the noise collector. */
#pragma once

#include "agent/collectors/collector.h"
#include "agent/collectors/noise/owner_series.h"
#include "host/throttle.h"
#include "run/observers/continuous.h"

struct noise_metrics {
	/* The options. */
	bool sends_cpu_values;
	uint64_t owner_series_limit;

	struct owner_series victims, culprits;
	struct throttle_counts *throttles; /* by CPU number */
	size_t throttle_count;
};

#define NOISE_METRICS_DEFAULTS                           \
	{                                                \
		true, 64, .culprits.is_by_culprit = true \
	}

void noise_metrics_free(struct noise_metrics *state);
/* Warns of a name in exclude_metrics that is none of ours. */
void noise_metrics_check_excluded(const struct collector *collector);
/* Returns 0 or -ENOMEM. */
int noise_metrics_send(struct noise_metrics *state, const struct collector *collector,
		       const struct collector_tick *tick, const struct continuous_reading *reading);
/* Call it at every tick. It needs no measurement. */
void noise_metrics_send_throttling(struct noise_metrics *state, const struct collector *collector,
				   const struct collector_tick *tick, const struct cpuset *cpus);
