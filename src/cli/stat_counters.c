/* Opens the counters of the events and of the groups together, and says why values are absent. */
#include "cli/stat_counters.h"

#include <string.h>

#include "base/log.h"

int stat_counters_open(struct stat_counters **out, const struct counting_request *events,
		       const struct counting_request *groups, const struct followed_cgroup *cgroup,
		       struct error *err)
{
	AUTO(stat_counters_close) struct stat_counters *counters = calloc(1, sizeof(*counters));

	if (!counters)
		return error_no_memory(err);
	counters->cgroup = cgroup;

	int rc = counting_open_cgroup(&counters->of_events, events, cgroup, err);
	if (rc == 0 && groups->events)
		rc = counting_open_cgroup(&counters->of_groups, groups, cgroup, err);
	if (rc < 0)
		return rc;
	*out = MOVE(counters);
	return 0;
}

void stat_counters_close(struct stat_counters *counters)
{
	if (!counters)
		return;
	counting_close(counters->of_events);
	counting_close(counters->of_groups);
	free(counters);
}

static bool any_is_open(const struct perf_counting *counting)
{
	size_t count = 0;
	const struct perf_counter *counters = counting ? counting_counters(counting, &count) : NULL;

	FOR_EACH(counter, counters, count)
		if (!counter->failure)
			return true;
	return false;
}

bool stat_counters_has_open(const struct stat_counters *counters)
{
	return any_is_open(counters->of_events) || any_is_open(counters->of_groups);
}

void stat_counters_warn_of_uncore(const struct stat_counters *counters)
{
	struct cpuset disturbed = counting_quiet_uncore(counters->of_events);

	if (counters->of_groups) {
		struct cpuset more = counting_quiet_uncore(counters->of_groups);

		disturbed = cpuset_union(&disturbed, &more);
	}
	if (!cpuset_is_empty(&disturbed))
		log_line("the kernel reads uncore events on the isolated %s, so each reading may "
			 "cause an interrupt there",
			 cpuset_label(&disturbed).text);
}

/* A table has only a dash for an absent value, so each reason is given once beside it. */
bool stat_counters_report(const struct stat_counters *counters, struct buf *reported)
{
	size_t count;
	const struct perf_counter *all = counting_counters(counters->of_events, &count);
	bool has_value = false;

	FOR_EACH(counter, all, count) {
		has_value |= !counter->count.absent;
		if (!counter->count.absent)
			continue;

		AUTO_BUF struct buf key = { 0 };
		struct cpuset cpus = { 0 };
		buf_printf(&key, "\n%s %s\n", counter->event->name, counter->count.absent);
		if (strstr(buf_str(reported), buf_str(&key)))
			continue;
		buf_puts(reported, buf_str(&key));
		FOR_EACH(other, all, count)
			if (other->event == counter->event && other->count.absent &&
			    str_equal(other->count.absent, counter->count.absent))
				cpuset_add(&cpus, other->cpu);
		log_line("%s has no value on %s: %s", counter->event->name,
			 cpuset_label(&cpus).text, counter->count.absent);
	}
	return has_value;
}
