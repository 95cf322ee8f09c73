/* Makes the counts of a cgroup look like those of whole CPUs. */
#include "perf/cgroup_counts.h"

#include <sched.h>

#include "base/duration.h"
#include "perf/event.h"

static const char not_by_cgroup[] = "it belongs to a part of the machine that CPUs share, so it "
				    "cannot be counted for a cgroup";
static const char cpuset_grew[] = "the cgroup's cpuset gained the CPU during the interval";

int cgroup_counts_check(const struct followed_cgroup *cgroup, struct error *err)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = true };
	AUTO_CLOSE int fd =
		perf_open_wide(&attr, 0, sched_getcpu(), cgroup->fd, -1, PERF_FLAG_PID_CGROUP);

	if (fd == -ENOENT && followed_is_removed(cgroup))
		return error_set(err, ENOENT, "it has ended");
	if (fd == -ENOENT || fd == -EBADF)
		return error_set(err, EOPNOTSUPP,
				 "its cgroup is not in the hierarchy that has the perf_event "
				 "controller; counting needs cgroup v2, or on cgroup v1 a cgroup "
				 "under " CGROUP_TOP "/perf_event, which Slurm does not make");
	if (fd == -EINVAL)
		return error_set(err, EOPNOTSUPP,
				 "counting for a cgroup needs a kernel with CONFIG_CGROUP_PERF");
	return fd < 0 ? perf_explain(fd, "counting", err) : 0;
}

bool cgroup_counts_exclude(const struct followed_cgroup *cgroup, int cpu)
{
	return cgroup && cgroup->has_cpuset && !cpuset_has(&cgroup->cpus, cpu);
}

struct perf_count cgroup_counts_between(const struct event_set *set,
					const struct group_totals *after, size_t index,
					uint64_t wall_ns)
{
	/* If the cgroup was never on the CPU, nothing was missed, and 0 is its true count. */
	if (after->enabled_ns == set->totals.enabled_ns)
		return (struct perf_count){ .enabled_ns = wall_ns, .running_ns = wall_ns };

	struct perf_count count = count_between(&set->totals, after, index, set->members[index]);
	double share = (double)count.running_ns / (double)count.enabled_ns;

	count.enabled_ns = wall_ns;
	count.running_ns = share < 1 ? (uint64_t)(share * (double)wall_ns) : wall_ns;
	return count;
}

void cgroup_counts_fill_unopened(struct perf_counting *counting)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	uint64_t wall_ns = MAX(now_ns - counting->read_ns, 1);
	struct cpuset outside = { 0 };

	counting->read_ns = now_ns;
	FOR_EACH(cpu, counting->cpus, counting->cpu_count)
		if (cpu->is_outside)
			cpuset_add(&outside, cpu->cpu);
	FOR_EACH(counter, counting->counters, counting->count) {
		if (!counter_can_be_had(counting, counter))
			counter->count = (struct perf_count){ .absent = not_by_cgroup };
		else if (!cpuset_has(&outside, counter->cpu))
			continue;
		else if (cgroup_counts_exclude(counting->cgroup, counter->cpu))
			counter->count = (struct perf_count){ .is_outside = true,
							      .enabled_ns = wall_ns,
							      .running_ns = wall_ns };
		else
			counter->count = (struct perf_count){ .absent = cpuset_grew };
	}
}
