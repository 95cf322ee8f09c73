/* Each CPU's load: the time that threads ran or waited there. */

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>

#include "agent/collectors/reading.h"
#include "base/duration.h"
#include "base/kfile.h"
#include "host/cputime.h"

/* /proc/stat moves in steps of 10 ms, and a sum of its columns is off by several. */
#define ROUNDING_NS (30.0 * NS_PER_MS)

/* The columns of a CPU's line in /proc/schedstat. */
enum {
	RUN_COLUMN = 6,
	WAIT_COLUMN,
	COLUMNS
};

/* The cached values of a CPU, in nanoseconds. The last two are from /proc/stat. */
enum {
	RUN,
	WAIT,
	THREADS,
	IDLE,
	CACHED_VALUES
};

/*
 * The scheduler accounts a thread's run time only when the thread leaves the CPU, and its wait only
 * when that ends. So a loop that keeps its CPU shows nothing for days, and then everything at once.
 * /proc/stat is coarser but up to date, and sets the bounds. Returns NAN if the load is not known.
 */
static double load_of(const struct counter_delta *delta)
{
	double span_ns = delta->seconds * NS_PER_S, slack_ns = ROUNDING_NS + span_ns / 50;
	double run_ns = (double)delta->changes[RUN], wait_ns = (double)delta->changes[WAIT];

	if (delta->changes[RUN] == MISSING)
		return NAN;
	if (delta->changes[IDLE] == MISSING)
		return run_ns > 2 * span_ns ? NAN : (run_ns + wait_ns) / span_ns;

	double most_ns = MAX(span_ns - (double)delta->changes[IDLE], 0);
	double least_ns = MIN((double)delta->changes[THREADS], most_ns);
	if (run_ns < least_ns - slack_ns) {
		run_ns = least_ns;
	} else if (run_ns > most_ns + slack_ns) {
		/* Threads that waited behind that run have brought their earlier waits along. */
		if (wait_ns > slack_ns)
			return NAN;
		run_ns = most_ns;
	}
	return (run_ns + wait_ns) / span_ns;
}

/* lxcfs covers /proc/stat with a container's own, and leaves /proc/schedstat the host's. */
static bool is_stat_covered(const char *root)
{
	AUTO_CLOSE int stat_fd = kfile_open(root, O_PATH, "/proc/stat");
	AUTO_CLOSE int schedstat_fd = kfile_open(root, O_PATH, "/proc/schedstat");
	struct stat one, other;

	return fstat(stat_fd, &one) == 0 && fstat(schedstat_fd, &other) == 0 &&
	       one.st_dev != other.st_dev;
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	char *rest;
	AUTO_CPUTIMES struct cputimes times = { 0 };
	uint64_t columns[COLUMNS];
	struct collector_metric metric;
	struct counter_delta delta;
	int64_t cpu;

	int rc = reading_table(collector, "/proc/schedstat", &rest, err);
	if (rc < 0)
		return rc;
	if (!is_stat_covered(collector->settings->root))
		cputimes_read(collector->settings->root, &times);
	for (char *line; (line = reading_line(&rest));) {
		const char *word = reading_word(&line),
			   *number = word ? str_after(word, "cpu") : NULL;

		if (!number || !parse_i64(number, 0, CPUSET_LIMIT, &cpu) ||
		    reading_numbers(&line, columns, COLUMNS) < COLUMNS)
			continue;

		const struct cputime *time = cputimes_find(&times, (int)cpu);
		const uint64_t values[CACHED_VALUES] = { [RUN] = columns[RUN_COLUMN],
							 [WAIT] = columns[WAIT_COLUMN],
							 [THREADS] =
								 time ? time->threads_ns : MISSING,
							 [IDLE] = time ? time->idle_ns : MISSING };
		counter_cache_delta(&collector->previous, word, values, CACHED_VALUES,
				    collector->read_ns, &delta);

		double load = load_of(&delta);
		if (delta.went_back || isnan(load))
			continue;
		metric_start(&metric, collector, tick, "cpu_load_core", LEVEL_HWTHREAD, (int)cpu);
		metric_send(&metric, tick, VALUE_FLOAT(load));
	}
	return 0;
}

const struct collector_type schedstat_collector = {
	.name = "schedstat",
	.source = "SchedstatCollector",
	.group = "SCHEDSTAT",
	.size = sizeof(struct collector),
	.is_quick = true,
	.collect = collect,
};
