/* Reads the counters of each CPU, and reopens them after hotplug or a shortage of counters. */
#include "perf/counting.h"

#include <string.h>
#include <sys/resource.h>

#include "base/descriptors.h"
#include "base/duration.h"
#include "perf/cgroup_counts.h"
#include "perf/scope.h"

#define SPARE_DESCRIPTORS 64
/* Long enough for multiplexing to give each of many groups its turn. */
#define TRIAL_NS (100 * NS_PER_MS)
#define RETRY_NS (10 * NS_PER_S)
#define LONGEST_REOPEN_PAUSE_NS (3600 * NS_PER_S)

#define CROWDED                                                                                  \
	"no hardware counter is free for it, and multiplexing would interrupt the CPU at every " \
	"jiffy"

static const char lost_counter[] = "it is pinned, and no hardware counter is free for it";
static const char tick_stopped[] = "the CPU's tick is stopped, so it has written no new count";
static const char no_tick_in_cgroup[] =
	"the CPU is read at its tick, and no tick came while the cgroup ran there";
static const char not_interrupted[] = "only an interrupt can read it, and its CPU is quiet";
static const char is_offline[] = "the CPU is offline";
static const char was_offline[] = "the CPU was offline for a part of the interval";

static void set_absent(struct event_set *set, const char *reason)
{
	for (size_t i = 0; i < set->count; i++)
		set->members[i]->count =
			(struct perf_count){ .absent = reason,
					     .is_spared = reason == tick_stopped ||
							  reason == no_tick_in_cgroup ||
							  reason == not_interrupted };
}

/* The reason for a set that has no new totals and was not interrupted for them. */
static const char *why_unread(const struct event_set *set)
{
	if (!set->has_baseline)
		return lost_counter;
	if (!set->group.has_tick_leader)
		return not_interrupted;
	if (set->group.cgroup)
		return no_tick_in_cgroup;
	return set->totals.running_ns ? tick_stopped : counter_never_ran;
}

static size_t count_crowded_out(const struct perf_counting *counting,
				const struct perf_cpu_counting *cpu)
{
	size_t count = 0;

	FOR_EACH(counter, counting->counters, counting->count)
		count += counter->cpu == cpu->cpu && counter->is_crowded_out;
	return count;
}

/* Each attempt interrupts the CPU, so the pause between attempts doubles. */
static void plan_reopen(struct perf_cpu_counting *cpu)
{
	cpu->reopen_pause_ns =
		MIN(MAX(2 * cpu->reopen_pause_ns, RETRY_NS), LONGEST_REOPEN_PAUSE_NS);
	cpu->reopen_ns = clock_ns(CLOCK_MONOTONIC) + cpu->reopen_pause_ns;
}

static void open_cpu(struct perf_counting *counting, struct perf_cpu_counting *cpu, bool uncore_too)
{
	bool was_quiet = cpu->is_quiet;

	cpu->is_outside = cgroup_counts_exclude(counting->cgroup, cpu->cpu);
	if (cpu->is_outside)
		return;
	cpu->is_new = true;
	cpu->generation = host_cpu_generation(counting->request->host, cpu->cpu, 0);
	cpu->is_quiet = cpuset_has(&counting->request->host->quiet, cpu->cpu);
	event_sets_open(counting, cpu, uncore_too);

	size_t crowded_out = count_crowded_out(counting, cpu);
	if (cpu->reopen_ns && cpu->is_quiet == was_quiet &&
	    crowded_out > cpu->usually_crowded_out) {
		plan_reopen(cpu);
	} else {
		cpu->usually_crowded_out = crowded_out;
		cpu->reopen_ns = 0;
	}
}

/* Closes a set that another program's counters have displaced, and plans to reopen it. */
static void give_way(const struct perf_counting *counting, struct perf_cpu_counting *cpu,
		     struct event_set *set, const struct group_totals *before)
{
	if (event_set_give_way(counting, set, before) && !cpu->reopen_ns)
		plan_reopen(cpu);
}

static bool needs_trial(const struct perf_counting *counting, const struct perf_cpu_counting *cpu)
{
	if (!cpu->is_new || counting->cgroup)
		return false;
	FOR_EACH(set, cpu->sets, cpu->set_count)
		if (event_set_is_doubtful(counting, set))
			return true;
	return count_crowded_out(counting, cpu) > 0;
}

/*
 * Lets the sets that have just been opened run for a moment, to see whether they fit. With
 * `uncore_too`, the first interval starts here for every set.
 */
static void hold_trial(struct perf_counting *counting, bool uncore_too)
{
	bool needs_time = false;

	FOR_EACH(cpu, counting->cpus, counting->cpu_count)
		needs_time |= needs_trial(counting, cpu);
	if (needs_time)
		sleep_ns(TRIAL_NS);
	FOR_EACH(cpu, counting->cpus, counting->cpu_count) {
		if (!cpu->is_new)
			continue;
		FOR_EACH(set, cpu->sets, cpu->set_count) {
			if (!set->count || (!uncore_too && counter_is_uncore(set->members[0])))
				continue;

			struct group_totals before = set->totals;
			event_set_take_baseline(set);
			give_way(counting, cpu, set, &before);
		}
		event_sets_split_idle(counting, cpu);
		cpu->is_new = false;
	}
}

static int list_counters(struct perf_counting *counting, struct error *err)
{
	const struct counting_request *request = counting->request;
	struct cpuset used = { 0 };

	FOR_EACH(event, request->events->events, request->events->count)
		FOR_EACH(part, event->parts, event->part_count) {
			struct cpuset cpus = scope_cpus(
				request->topology, event, part,
				request->event_cpus
					? &request->event_cpus[event - request->events->events]
					: &request->cpus);

			used = cpuset_union(&used, &cpus);
			CPUSET_FOR_EACH(cpu, &cpus) {
				struct perf_counter *counter =
					ARRAY_PUSH(counting->counters, counting->count);

				if (!counter)
					return error_no_memory(err);
				*counter = (struct perf_counter){ .event = event,
								  .part = part,
								  .cpu = cpu };
			}
		}
	CPUSET_FOR_EACH(number, &used) {
		struct perf_cpu_counting *cpu = ARRAY_PUSH(counting->cpus, counting->cpu_count);

		if (!cpu)
			return error_no_memory(err);
		cpu->cpu = number;
	}
	return 0;
}

static int prepare(struct perf_counting *counting, struct error *err)
{
	size_t opening = 0, ticking = 0;
	struct rlimit limit;

	FOR_EACH(counter, counting->counters, counting->count) {
		if (cgroup_counts_exclude(counting->cgroup, counter->cpu))
			continue;
		opening++;
		ticking += counter_reads_by_tick(counting, counter);
	}
	/* The agent's CPUs may become quiet later. */
	if ((ticking || counting->request->is_lasting) &&
	    tick_source_find(counting->request->host->root, &counting->tick, err) < 0)
		error_format(&counting->no_tick, "it cannot be read by the tick%s: %.400s",
			     counting->request->is_lasting ? "" : " (--read interrupt can)",
			     err->text);

	if (counting->request->multiplex_switch)
		error_format(&counting->crowded, CROWDED "; %s allows that",
			     counting->request->multiplex_switch);
	else
		error_format(&counting->crowded, CROWDED);

	/* At worst, each counter that is read by the tick has a leader to itself. */
	size_t needed = opening + MIN(ticking, 2 * counting->cpu_count) + SPARE_DESCRIPTORS;
	descriptors_reserve(needed + ticking);
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < needed)
		return error_set(err, EMFILE,
				 "these events need %zu open files, and the limit is %ju; raise it "
				 "(ulimit -n), or count fewer",
				 needed, (uintmax_t)limit.rlim_cur);
	/* Many cgroups together must not take the last descriptors either. */
	if (counting->cgroup && descriptors_available(needed) < needed)
		return error_set(err, EMFILE,
				 "too few open files are left for its counters; raise ulimit -n, "
				 "or count fewer events");
	return 0;
}

int counting_open(struct perf_counting **out, const struct counting_request *request,
		  struct error *err)
{
	return counting_open_cgroup(out, request, NULL, err);
}

int counting_open_cgroup(struct perf_counting **out, const struct counting_request *request,
			 const struct followed_cgroup *cgroup, struct error *err)
{
	AUTO(counting_close) struct perf_counting *counting = calloc(1, sizeof(*counting));
	if (!counting)
		return error_no_memory(err);
	counting->request = request;
	counting->cgroup = cgroup;

	int rc = cgroup ? cgroup_counts_check(cgroup, err) : 0;
	if (rc < 0)
		return rc;
	rc = list_counters(counting, err);
	if (rc < 0)
		return rc;
	rc = prepare(counting, err);
	if (rc < 0)
		return rc;
	FOR_EACH(cpu, counting->cpus, counting->cpu_count)
		open_cpu(counting, cpu, true);
	hold_trial(counting, true);
	counting->read_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	*out = MOVE(counting);
	return 0;
}

/* As group_peek. A cgroup that has never been on the CPU meets no tick, but its totals are known.
 */
static int peek_set(struct event_set *set, struct group_totals *out)
{
	if (!set->has_baseline || set->totals.enabled_ns || !group_has_seen_no_arrival(&set->group))
		return group_peek(&set->group, out);
	*out = set->totals;
	return 0;
}

/*
 * Returns false if the group has stopped counting for good, as it does when its CPU goes offline.
 */
static bool read_set(const struct counting_request *request, struct event_set *set,
		     bool may_interrupt)
{
	bool is_spared = set->group.has_tick_leader ||
			 (request->is_lasting && cpuset_has(&request->host->quiet, set->group.cpu));
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	/* Readings are never exactly an interval apart. */
	bool is_stale =
		request->quiet_max_age_ns &&
		now_ns - set->fresh_ns + request->interval_ns / 4 >= request->quiet_max_age_ns;
	struct group_totals totals;
	int rc = set->group.has_tick_leader && !may_interrupt ? peek_set(set, &totals) : -EAGAIN;
	bool interrupts = rc == -EAGAIN && (may_interrupt || !is_spared || is_stale);
	/* The time of a cgroup's set stands still whenever the cgroup is off the CPU. */
	uint64_t least_ns = interrupts && set->read_ns && !set->group.cgroup
				    ? (now_ns - set->read_ns) / 10 * 9
				    : 0;

	if (interrupts)
		rc = group_read(&set->group, &totals);

	if (rc == -EBUSY && now_ns >= set->retry_ns) {
		group_enable(&set->group);
		set->retry_ns = now_ns + RETRY_NS;
	}
	if (rc == -EBUSY || rc == -EAGAIN) {
		set_absent(set, rc == -EBUSY ? lost_counter : why_unread(set));
		set->has_baseline &= rc == -EAGAIN;
		return true;
	}
	if (rc < 0 ||
	    (set->has_baseline && totals.enabled_ns < set->totals.enabled_ns + least_ns)) {
		set_absent(set, was_offline);
		return false;
	}
	if (set->has_baseline) {
		for (size_t i = 0; i < set->count; i++)
			set->members[i]->count =
				set->group.cgroup
					? cgroup_counts_between(set, &totals, i,
								MAX(now_ns - set->fresh_ns, 1))
					: count_between(&set->totals, &totals, i, set->members[i]);
	} else {
		set_absent(set, lost_counter);
	}
	set->idle_ns = totals.running_ns == set->totals.running_ns
			       ? set->idle_ns + totals.enabled_ns - set->totals.enabled_ns
			       : 0;
	set->totals = totals;
	set->has_baseline = true;
	set->fresh_ns = now_ns;
	set->read_ns = interrupts ? clock_ns(CLOCK_MONOTONIC_RAW) : 0;
	return true;
}

static bool has_ended(const struct perf_counting *counting)
{
	return counting->cgroup && counting->cgroup->has_ended;
}

/*
 * A group that keeps counting proves that its CPU is online, so sysfs is read only otherwise. A
 * cgroup's group proves nothing, as a dead one looks like an idle one.
 */
static void read_cpu(struct perf_counting *counting, struct perf_cpu_counting *cpu,
		     bool may_interrupt)
{
	const struct host *host = counting->request->host;
	bool is_alive = !cpu->is_offline, is_silent = counting->cgroup != NULL;
	bool changes_read_mode = cpu->is_quiet != cpuset_has(&host->quiet, cpu->cpu) &&
				 cpuset_has(&host->online, cpu->cpu);
	bool reopens = changes_read_mode || cgroup_counts_exclude(counting->cgroup, cpu->cpu) ||
		       (cpu->reopen_ns && clock_ns(CLOCK_MONOTONIC) >= cpu->reopen_ns);

	FOR_EACH(set, cpu->sets, cpu->set_count) {
		if (!set->count)
			continue;

		struct group_totals before = set->totals;
		bool had_baseline = set->has_baseline;
		bool has_lived = read_set(counting->request, set, may_interrupt || reopens);
		if (counter_is_uncore(set->members[0]) && !has_lived)
			event_set_take_baseline(set);
		is_alive &= has_lived || counter_is_uncore(set->members[0]);
		is_silent |= set->members[0]->count.absent != NULL;
		if (has_lived && had_baseline)
			give_way(counting, cpu, set, &before);
	}
	/* Without an interrupt, a dead group looks like a stopped tick. sysfs tells them apart. */
	if (is_alive && (!is_silent || host_cpu_generation(counting->request->host, cpu->cpu,
							   cpu->generation) == cpu->generation)) {
		if (reopens && !has_ended(counting)) {
			event_sets_close(cpu, false);
			open_cpu(counting, cpu, false);
		}
		return;
	}
	event_sets_close(cpu, false);

	bool was_gone = cpu->is_offline;
	cpu->is_offline = !host_is_online_now(host, cpu->cpu);

	bool stays_offline = was_gone && cpu->is_offline;
	FOR_EACH(counter, counting->counters, counting->count)
		if (counter->cpu == cpu->cpu && !counter_is_uncore(counter))
			counter->count = (struct perf_count){ .absent = stays_offline ? is_offline
										      : was_offline,
							      .is_offline = stays_offline };
	if (!cpu->is_offline)
		open_cpu(counting, cpu, false);
}

static void retry_failures(struct perf_counting *counting)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns < counting->retry_ns)
		return;
	counting->retry_ns = now_ns + RETRY_NS;
	FOR_EACH(counter, counting->counters, counting->count) {
		if (!counter->may_open_later)
			continue;
		FOR_EACH(cpu, counting->cpus, counting->cpu_count)
			if (cpu->cpu == counter->cpu && !cpu->is_offline && !cpu->is_outside)
				event_sets_retry(counting, cpu, counter);
	}
}

void counting_read(struct perf_counting *counting, bool may_interrupt)
{
	FOR_EACH(counter, counting->counters, counting->count)
		if (counter->is_crowded_out)
			counter->count = (struct perf_count){ .absent = counting->crowded.text };
	if (counting->cgroup)
		cgroup_counts_fill_unopened(counting);
	FOR_EACH(cpu, counting->cpus, counting->cpu_count) {
		/* A cgroup that has ended is on no CPU, so reading it causes no interrupt. */
		if (cpu->is_outside)
			open_cpu(counting, cpu, false);
		else
			read_cpu(counting, cpu, may_interrupt || has_ended(counting));
		if (!cpu->is_new)
			event_sets_split_idle(counting, cpu);
	}
	hold_trial(counting, false);
	retry_failures(counting);
}

void counting_suspend(struct perf_counting *counting)
{
	FOR_EACH(cpu, counting->cpus, counting->cpu_count)
		FOR_EACH(set, cpu->sets, cpu->set_count)
			if (set->count)
				group_disable(&set->group);
}

/* The baseline comes first, as a group that is off the hardware is read without an interrupt. */
void counting_resume(struct perf_counting *counting)
{
	FOR_EACH(cpu, counting->cpus, counting->cpu_count)
		FOR_EACH(set, cpu->sets, cpu->set_count) {
			if (!set->count)
				continue;
			event_set_take_baseline(set);
			group_enable(&set->group);
			set->read_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		}
}

const struct perf_counter *counting_counters(const struct perf_counting *counting, size_t *count)
{
	*count = counting->count;
	return counting->counters;
}

struct cpuset counting_quiet_uncore(const struct perf_counting *counting)
{
	struct cpuset cpus = { 0 };

	FOR_EACH(counter, counting->counters, counting->count)
		if (counter_is_uncore(counter))
			cpuset_add(&cpus, counter->cpu);
	return cpuset_common(&cpus, &counting->request->host->quiet);
}

void counting_close(struct perf_counting *counting)
{
	if (!counting)
		return;
	/* Closing a tracepoint takes long, and others may be waiting for the hardware. */
	counting_suspend(counting);
	FOR_EACH(cpu, counting->cpus, counting->cpu_count) {
		event_sets_close(cpu, true);
		free(cpu->sets);
	}
	FOR_EACH(counter, counting->counters, counting->count)
		free(counter->failure);
	free(counting->counters);
	free(counting->cpus);
	free(counting);
}
