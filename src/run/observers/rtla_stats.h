/* The numbers behind rtla's two layouts, in nanoseconds and 64 bits. rtla calls a gap a sample. */
#pragma once

#include "base/duration.h"
#include "noise/attribution/attribution.h"
#include "noise/attribution/gap_sums.h"

/* timerlat's three latencies. Each counts from the deadline. */
enum rtla_latency {
	RTLA_IRQ,
	RTLA_THREAD,
	RTLA_USER,
	RTLA_LATENCIES,
};

struct rtla_cpu {
	/* For hist. The samples that are too long for the table share one last bucket. */
	struct gap_sums samples;

	/* For top. `sums.max_ns` is the longest sample. */
	uint64_t periods, worst_period_ns;
	struct noise_period sums;
	bool lacks_counts; /* some period has no counts of interrupts and threads */

	/* For timerlat, in both layouts. */
	bool is_chosen; /* it has its columns even without a sample */
	struct gap_sums latencies[RTLA_LATENCIES];
	uint64_t latest_ns[RTLA_LATENCIES];
};

/* Set what comes before `cpus`, and zero the rest. With no entries, no histogram is kept. */
struct rtla_stats {
	uint64_t bucket_size, entries;
	bool is_in_ns; /* rather than in microseconds: the buckets, and all that is printed */
	bool shows[RTLA_LATENCIES]; /* all are false for osnoise */
	struct rtla_cpu *cpus;	    /* by CPU number */
	size_t cpu_limit;
};

static inline uint64_t rtla_stats_unit_ns(const struct rtla_stats *stats)
{
	return stats->is_in_ns ? 1 : NS_PER_US;
}

/* These return 0 or -ENOMEM. */
int rtla_stats_choose_cpu(struct rtla_stats *stats, int cpu);
/* A latency of 0 was not seen. */
int rtla_stats_add_wakeup(struct rtla_stats *stats, int cpu, const uint64_t *latencies_ns);
int rtla_stats_add_sample(struct rtla_stats *stats, int cpu, uint64_t duration_ns);
int rtla_stats_add_period(struct rtla_stats *stats, int cpu, const struct noise_period *period);
/* Returns how many samples are too long for the table. */
uint64_t rtla_stats_overflow(const struct rtla_stats *stats, const struct gap_sums *samples);
/* One latency over all CPUs, without a histogram. */
struct gap_sums rtla_stats_of_all(const struct rtla_stats *stats, enum rtla_latency which);
/* Forgets the CPUs that turned out not to be measured. */
void rtla_stats_keep_measured(struct rtla_stats *stats, const struct noise_result *result);
void rtla_stats_free(struct rtla_stats *stats);
