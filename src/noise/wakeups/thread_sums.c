/* A thread does not tell its period, so that is taken from its deadlines. */

#include "noise/wakeups/thread_sums.h"

#include "base/duration.h"
#include "result/cause_table.h"

/* Deadlines are regular once this many in a row have been equally far apart. */
#define REGULAR_STEPS 8
/* A relative sleep's deadlines vary by more than this, and the two clocks by less. */
#define STEP_TOLERANCE_NS 300

/* The periods within a step that had no deadline. A step off the beat begins a new loop. */
static uint64_t count_skipped(uint64_t period_ns, uint64_t step_ns)
{
	uint64_t periods = period_ns ? (step_ns + period_ns / 2) / period_ns : 0;
	uint64_t off_ns = MAX(step_ns, periods * period_ns) - MIN(step_ns, periods * period_ns);

	/* The period is rounded, and its clock drifts from ours. */
	return periods > 1 && off_ns <= periods * NS_PER_US + step_ns / 2000 ? periods - 1 : 0;
}

static void learn_period(struct thread_sums *sums, uint64_t deadline_ns)
{
	uint64_t step_ns = deadline_ns - sums->deadline_ns;
	bool is_same =
		MAX(step_ns, sums->step_ns) - MIN(step_ns, sums->step_ns) <= STEP_TOLERANCE_NS;

	sums->out->missed += count_skipped(sums->out->period_ns, step_ns);
	sums->regular_steps = is_same ? sums->regular_steps + 1 : 0;
	sums->deadline_ns = deadline_ns;
	sums->step_ns = step_ns;
	if (sums->regular_steps == REGULAR_STEPS)
		sums->out->period_ns = (step_ns + NS_PER_US / 2) / NS_PER_US * NS_PER_US;
}

int thread_sums_add(struct thread_sums *sums, const struct noise_gap *wakeup, uint64_t limit_ns)
{
	struct noise_latency *out = sums->out;

	learn_period(sums, wakeup->at_ns);
	FOR_EACH(link, wakeup->chain, wakeup->chain_count) {
		struct cause *cause = cause_table_get(&out->causes, &link->id);

		if (!cause)
			return -ENOMEM;
		cause->count++;
		cause->total_ns += link->duration_ns;
		cause->max_ns = MAX(cause->max_ns, link->duration_ns);
		if (limit_ns && wakeup->duration_ns > limit_ns &&
		    link == noise_gap_leader(wakeup)) {
			cause->over_limit++;
			cause->over_limit_ns += wakeup->duration_ns - limit_ns;
		}
	}
	if (gap_sums_add(&sums->lengths, &gap_sums_decimal_scale, wakeup->duration_ns) < 0 ||
	    wakeup_stats_add(&sums->parts, wakeup, out) < 0)
		return -ENOMEM;
	return noise_gaps_keep_if_worst(&out->worst, &out->worst_count, wakeup);
}

int thread_sums_finish(struct thread_sums *sums)
{
	struct noise_latency *out = sums->out;
	struct gap_sums *lengths = &sums->lengths;
	int rc = wakeup_stats_finish(&sums->parts, out) ?: cause_table_rank(&out->causes);

	out->causes.owner_table = NULL;
	out->count = lengths->count;
	out->total_ns = lengths->total_ns;
	out->min_ns = lengths->min_ns;
	out->avg_ns = lengths->total_ns / MAX(lengths->count, 1);
	out->p50_ns = gap_sums_percentile(lengths, 500);
	out->p99_ns = gap_sums_percentile(lengths, 990);
	out->p999_ns = gap_sums_percentile(lengths, 999);
	out->max_ns = lengths->max_ns;
	out->histogram = MOVE(lengths->buckets);
	out->histogram_count = lengths->bucket_count;
	if (!out->count)
		noise_latency_free(out);
	thread_sums_free(sums);
	return rc;
}

void thread_sums_free(struct thread_sums *sums)
{
	gap_sums_free(&sums->lengths);
	wakeup_stats_free(&sums->parts);
}
