/* The sums behind rtla's two layouts, kept in nanoseconds and 64 bits. */
#pragma once

#include "noise/attribution/attribution.h"

struct rtla_bucket {
	uint64_t index, count;
};

struct rtla_cpu {
	/* hist */
	struct rtla_bucket *buckets; /* ascending; only those that were hit */
	size_t bucket_count;
	uint64_t over, count, total_ns, min_ns, max_ns;

	/* top; `sums.max_ns` is the longest sample */
	uint64_t periods, worst_period_ns;
	struct noise_period sums;
	bool lacks_counts;
};

/* Set the first two, and zero the rest. With no entries, no histogram is kept. */
struct rtla_stats {
	uint64_t bucket_us, entries;
	struct rtla_cpu *cpus; /* by CPU number */
	size_t cpu_limit;
	bool failed; /* memory ran out */
};

void rtla_stats_add_sample(struct rtla_stats *stats, int cpu, uint64_t duration_ns);
void rtla_stats_add_period(struct rtla_stats *stats, int cpu, const struct noise_period *period);
/* Forgets the CPUs that turned out not to be measured. */
void rtla_stats_keep_measured(struct rtla_stats *stats, const struct noise_result *result);
void rtla_stats_free(struct rtla_stats *stats);
