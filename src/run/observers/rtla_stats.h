/* The numbers behind rtla's two layouts, in nanoseconds and 64 bits. rtla calls a gap a sample. */
#pragma once

#include "noise/attribution/attribution.h"
#include "noise/attribution/gap_sums.h"

struct rtla_cpu {
	/* For hist. The samples that are too long for the table share one last bucket. */
	struct gap_sums samples;

	/* For top. `sums.max_ns` is the longest sample. */
	uint64_t periods, worst_period_ns;
	struct noise_period sums;
	bool lacks_counts; /* some period has no counts of interrupts and threads */
};

/* Set the first two members, and zero the rest. With no entries, samples are not counted. */
struct rtla_stats {
	uint64_t bucket_us, entries;
	struct rtla_cpu *cpus; /* by CPU number */
	size_t cpu_limit;
};

/* These two return 0 or -ENOMEM. */
int rtla_stats_add_sample(struct rtla_stats *stats, int cpu, uint64_t duration_ns);
int rtla_stats_add_period(struct rtla_stats *stats, int cpu, const struct noise_period *period);
/* Returns how many samples are too long for the table. */
uint64_t rtla_stats_overflow(const struct rtla_stats *stats, const struct rtla_cpu *cpu);
/* Forgets the CPUs that turned out not to be measured. */
void rtla_stats_keep_measured(struct rtla_stats *stats, const struct noise_result *result);
void rtla_stats_free(struct rtla_stats *stats);
