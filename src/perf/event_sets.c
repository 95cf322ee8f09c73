/* Forms a CPU's event sets, and finds by trial which of them fit the hardware. */
#include "perf/event_sets.h"

#include <string.h>

#include "base/duration.h"
#include "perf/event.h"
#include "perf/topdown.h"

#define IDLE_LIMIT_NS NS_PER_S
#define INTERVAL_PER_SKIPPED_TICK_NS (100 * NS_PER_MS)
/* Multiplexing keeps a group waiting for a jiffy at a time, which is at least 1 ms. */
#define MIN_WAIT_NS (NS_PER_MS / 2)

bool counter_can_be_had(const struct perf_counting *counting, const struct perf_counter *counter)
{
	return !counting->cgroup ||
	       (!counter_is_uncore(counter) && !counter->event->is_per_package &&
		!counter->event->is_snapshot);
}

bool counter_reads_by_tick(const struct perf_counting *counting, const struct perf_counter *counter)
{
	const struct counting_request *request = counting->request;

	return !counter_is_uncore(counter) &&
	       (request->mode == READ_TICK ||
		(request->mode == READ_AUTO && cpuset_has(&request->host->quiet, counter->cpu)));
}

static bool may_multiplex(const struct perf_counting *counting, int cpu)
{
	const struct counting_request *request = counting->request;

	if (request->multiplexing == MULTIPLEX_UNLESS_QUIET)
		return !cpuset_has(&request->host->quiet, cpu);
	return request->multiplexing == MULTIPLEX_ANYWHERE;
}

/* Counters with the same key can share a group. Software ones take no hardware, and all can. */
static uint64_t pmu_key(const struct perf_counter *counter)
{
	const struct event_part *part = counter->part;
	uint32_t type = part->attr.type;

	if (counter_is_uncore(counter))
		return (uintptr_t)part->pmu;
	if (type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT ||
	    (part->pmu && str_equal(part->pmu->name, "msr")))
		return PERF_TYPE_SOFTWARE;
	return !part->pmu || part->pmu->is_core ? PERF_TYPE_HARDWARE : (uintptr_t)part->pmu;
}

static bool needs_own_group(const struct perf_counter *counter)
{
	return counter->part->attr.pinned || counter->part->attr.exclusive;
}

static bool may_join(const struct event_set *set, const struct perf_counter *counter)
{
	const struct perf_counter *first = set->members[0];
	bool same_pmu = pmu_key(first) == pmu_key(counter);

	if (!set->count || set->has_baseline || set->is_split ||
	    first->event->group != counter->event->group)
		return false;
	if (topdown_is_metric(counter->part))
		return set->is_topdown;
	if (set->is_topdown && !set->is_user_group)
		return false;
	if (counter->event->group)
		return same_pmu || (!counter_is_uncore(first) && !counter_is_uncore(counter));
	return same_pmu && !needs_own_group(first) && !needs_own_group(counter);
}

bool event_set_can_split(const struct event_set *set)
{
	return !set->is_user_group && !set->is_topdown && set->count > 1 &&
	       pmu_key(set->members[0]) != PERF_TYPE_SOFTWARE;
}

/* A pinned group is never multiplexed: the kernel stops it for good if it does not fit. */
static bool can_be_multiplexed(const struct event_set *set)
{
	FOR_EACH(member, set->members, set->count)
		if (pmu_key(*member) != PERF_TYPE_SOFTWARE)
			return !set->members[0]->part->attr.pinned;
	return false;
}

/* Failures */

static void fail(struct perf_counter *counter, const char *words)
{
	counter->failure = counter->failure ?: strdup(words);
	counter->count = (struct perf_count){ .absent = counter->failure ?: "out of memory" };
}

static void fail_to_open(struct perf_counter *counter, int rc, bool in_group)
{
	const struct perf_event_attr *attr = &counter->part->attr;
	bool excludes = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv ||
			attr->exclude_idle || attr->exclude_guest || attr->exclude_host;
	struct error why;

	if (rc == -ENOENT || rc == -EOPNOTSUPP)
		error_format(&why, "this CPU cannot count it, or a hypervisor hides its counters");
	else if (rc == -EINVAL || rc == -E2BIG || rc == -ENOSPC)
		error_format(&why, "the kernel refuses it%s%s",
			     in_group ? "; its group may be too large (:W lets it be split)" : "",
			     excludes ? "; many PMUs take no modifier" : "");
	else if (rc == -ENOBUFS)
		error_format(&why, "reading by the tick needs CAP_IPC_LOCK, or a higher ulimit -l");
	else
		perf_explain(rc, "counting", &why);
	fail(counter, why.text);
	counter->may_open_later =
		!counter->event->group &&
		(rc == -ENODEV || rc == -EMFILE || rc == -ENFILE || rc == -ENOMEM || rc == -EBUSY);
}

static void forget_failure(struct perf_counter *counter)
{
	if (counter->failure && counter->count.absent == counter->failure)
		counter->count = (struct perf_count){ .absent = "it could not be opened" };
	free(MOVE(counter->failure));
	counter->may_open_later = counter->is_crowded_out = false;
}

/* Its members keep the counts of the latest interval. */
static void crowd_out(const struct perf_counting *counting, struct event_set *set)
{
	FOR_EACH(member, set->members, set->count) {
		(*member)->is_crowded_out = true;
		(*member)->failure = strdup(counting->crowded.text);
	}
	group_close(&set->group);
	set->count = 0;
}

/* Forming sets */

static int add_to_group(const struct perf_cpu_counting *cpu, struct group *group,
			const struct perf_counter *counter)
{
	struct event_part part = *counter->part;

	if (cpu->is_narrow)
		event_part_narrow(&part);
	return group_add(group, &part);
}

/* `group` has its extra leader, if it needs one, and `rc` is the result of opening that. */
static struct event_set *add_set(struct perf_cpu_counting *cpu, struct group *group, int rc,
				 struct perf_counter *counter)
{
	if (rc == 0)
		rc = add_to_group(cpu, group, counter);

	struct event_set *set = rc == 0 ? ARRAY_PUSH(cpu->sets, cpu->set_count) : NULL;
	if (!set) {
		group_close(group);
		fail_to_open(counter, rc ?: -ENOMEM, false);
		return NULL;
	}
	*set = (struct event_set){ .group = *group,
				   .members = { counter },
				   .count = 1,
				   .is_user_group =
					   counter->event->group && !counter->event->is_weak };
	return set;
}

static void start_set(struct perf_counting *counting, struct perf_cpu_counting *cpu,
		      struct perf_counter *counter, bool is_split)
{
	struct group group = { .cpu = cpu->cpu, .cgroup = counting->cgroup };
	struct group_tick_source tick = counting->tick;
	int rc = 0;

	bool by_tick = counter_reads_by_tick(counting, counter);
	if (by_tick && counting->no_tick.text[0] && !counting->request->quiet_max_age_ns) {
		fail(counter, counting->no_tick.text);
		return;
	}
	/* Ticks are rare on a nohz_full CPU, and may be so in a cgroup. Other sets may skip some.
	 */
	if (!counting->cgroup && !cpuset_has(&counting->request->host->nohz_full, cpu->cpu))
		tick.every = MIN(
			MAX(counting->request->interval_ns / INTERVAL_PER_SKIPPED_TICK_NS, 1), 100);
	if (by_tick && !counting->no_tick.text[0])
		rc = group_add_tick_leader(&group, &tick, counter->part);

	struct event_set *set = add_set(cpu, &group, rc, counter);
	if (set)
		set->is_split = is_split;
}

/* Returns false if no set has room for the counter, so that it may start a new one. */
static bool join_set(struct perf_cpu_counting *cpu, struct perf_counter *counter)
{
	FOR_EACH(set, cpu->sets, cpu->set_count) {
		if (!may_join(set, counter))
			continue;

		int rc = add_to_group(cpu, &set->group, counter);
		if (rc == 0) {
			set->members[set->count++] = counter;
			return true;
		}
		if (set->is_user_group) {
			cpu->has_full_group |= rc == -EINVAL;
			fail_to_open(counter, rc, true);
			return true;
		}
	}
	return false;
}

static bool is_placed(const struct perf_cpu_counting *cpu, const struct perf_counter *counter)
{
	FOR_EACH(set, cpu->sets, cpu->set_count)
		FOR_EACH(member, set->members, set->count)
			if (*member == counter)
				return true;
	return counter->failure != NULL;
}

/* The `slots` that the user has asked for beside `metric`, if it is still to be opened. */
static struct perf_counter *find_slots(const struct perf_counting *counting,
				       const struct perf_cpu_counting *cpu,
				       const struct perf_counter *metric)
{
	FOR_EACH(counter, counting->counters, counting->count)
		if (counter->cpu == cpu->cpu && counter->event->group == metric->event->group &&
		    topdown_is_slots(counter->part) && !is_placed(cpu, counter))
			return counter;
	return NULL;
}

/* The event `slots` must lead a top-down group, so the tick cannot, and reading it interrupts. */
static void place_topdown(struct perf_counting *counting, struct perf_cpu_counting *cpu,
			  struct perf_counter *metric)
{
	if (counter_reads_by_tick(counting, metric) && !counting->request->quiet_max_age_ns) {
		fail(metric,
		     counting->request->is_lasting
			     ? "only an interrupt can read a top-down event; quiet_max_age allows "
			       "that"
			     : "only an interrupt can read a top-down event; use --read interrupt");
		return;
	}
	if (join_set(cpu, metric))
		return;

	struct group group = { .cpu = cpu->cpu, .cgroup = counting->cgroup };
	struct perf_counter *slots = find_slots(counting, cpu, metric);
	struct event_set *set = slots ? add_set(cpu, &group, 0, slots) : NULL;
	if (set) {
		set->is_topdown = true;
		if (join_set(cpu, metric))
			return;
	}

	struct event_part leader = topdown_slots_for(metric->part);
	group = (struct group){ .cpu = cpu->cpu, .cgroup = counting->cgroup };
	set = add_set(cpu, &group, group_add_extra_leader(&group, &leader), metric);
	if (set)
		set->is_topdown = true;
}

static void form_sets(struct perf_counting *counting, struct perf_cpu_counting *cpu,
		      bool uncore_too)
{
	cpu->has_full_group = false;
	FOR_EACH(counter, counting->counters, counting->count)
		if (counter->cpu == cpu->cpu &&
		    (uncore_too || counter->is_crowded_out || !counter_is_uncore(counter)))
			forget_failure(counter);
	FOR_EACH(counter, counting->counters, counting->count)
		if (counter->cpu == cpu->cpu && topdown_is_metric(counter->part))
			place_topdown(counting, cpu, counter);
	FOR_EACH(counter, counting->counters, counting->count)
		if (counter->cpu == cpu->cpu && counter_can_be_had(counting, counter) &&
		    !is_placed(cpu, counter) && !join_set(cpu, counter))
			start_set(counting, cpu, counter, false);
}

/* Finding what fits */

static bool has_waited(const struct group_totals *before, const struct group_totals *after)
{
	if (after->enabled_ns <= before->enabled_ns || after->running_ns < before->running_ns)
		return false;

	uint64_t enabled_ns = after->enabled_ns - before->enabled_ns;
	uint64_t running_ns = after->running_ns - before->running_ns;
	return running_ns == 0 || enabled_ns >= running_ns + MIN_WAIT_NS;
}

void event_set_take_baseline(struct event_set *set)
{
	set->has_baseline = group_read(&set->group, &set->totals) == 0;
	set->fresh_ns = set->read_ns = clock_ns(CLOCK_MONOTONIC_RAW);
}

/* Reads a set again, and returns whether it was on the hardware since the last reading. */
static bool has_run(struct event_set *set)
{
	struct group_totals before = set->totals;

	event_set_take_baseline(set);
	return !set->has_baseline || !has_waited(&before, &set->totals);
}

/*
 * Enables a set, and returns whether it fits. A set that does not fit waits until the kernel's
 * timer gives it the place of another. That may happen at once, so the others are checked too.
 */
static bool fits(struct perf_cpu_counting *cpu, struct event_set *set)
{
	group_enable(&set->group);
	if (!has_run(set))
		return false;
	FOR_EACH(other, cpu->sets, cpu->set_count) {
		if (other == set || !other->has_baseline || !can_be_multiplexed(other))
			continue;
		event_set_take_baseline(other);
		if (!has_run(other))
			return false;
	}
	return true;
}

/*
 * Only the kernel knows what fits beside the NMI watchdog and other programs, so this tries it. A
 * member that is taken off the end starts a set of its own, as a fixed counter may be free for it.
 * Returns whether the set fitted unchanged.
 */
static bool enable_what_fits(struct perf_counting *counting, struct perf_cpu_counting *cpu,
			     size_t index)
{
	bool is_unchanged = true;

	while (!fits(cpu, &cpu->sets[index])) {
		struct event_set *set = &cpu->sets[index];

		if (!event_set_can_split(set)) {
			crowd_out(counting, set);
			return false;
		}
		is_unchanged = false;
		group_disable(&set->group);
		group_remove_last(&set->group);
		set->count--;
		event_set_take_baseline(set);
		start_set(counting, cpu, set->members[set->count], true);
	}
	return is_unchanged;
}

static void enable_new(struct perf_counting *counting, struct perf_cpu_counting *cpu)
{
	bool must_all_fit = !may_multiplex(counting, cpu->cpu), has_refused = false;

	/* Pinned sets go first, as the kernel would displace the others for them. */
	FOR_EACH(set, cpu->sets, cpu->set_count)
		if (set->count && !set->has_baseline &&
		    !(must_all_fit && can_be_multiplexed(set))) {
			group_enable(&set->group);
			event_set_take_baseline(set);
		}
	/* The list may grow meanwhile. */
	for (size_t i = 0; i < cpu->set_count; i++)
		if (must_all_fit && !cpu->sets[i].has_baseline && can_be_multiplexed(&cpu->sets[i]))
			has_refused |= !enable_what_fits(counting, cpu, i);
	/*
	 * The other sets may have waited for one that was refused, which must not count against
	 * them.
	 */
	FOR_EACH(set, cpu->sets, cpu->set_count)
		if (has_refused && can_be_multiplexed(set))
			event_set_take_baseline(set);
}

static bool has_wide_counter(const struct perf_counting *counting,
			     const struct perf_cpu_counting *cpu)
{
	FOR_EACH(counter, counting->counters, counting->count)
		if (counter->cpu == cpu->cpu && counter->part->added_long)
			return true;
	return false;
}

static bool all_fit(struct perf_cpu_counting *cpu)
{
	FOR_EACH(set, cpu->sets, cpu->set_count) {
		if (!set->count || counter_is_uncore(set->members[0]))
			continue;
		if (!has_run(set) || !set->has_baseline ||
		    has_waited(&(struct group_totals){ 0 }, &set->totals))
			return false;
	}
	return !cpu->has_full_group;
}

void event_sets_open(struct perf_counting *counting, struct perf_cpu_counting *cpu, bool uncore_too)
{
	cpu->is_narrow = false;
	form_sets(counting, cpu, uncore_too);
	enable_new(counting, cpu);
	/*
	 * Before PMUv3p5, Arm chains two counters to make one of 64 bits. If that leaves too few,
	 * an overflow every 2^31 events is far less noise than the multiplexing that is allowed
	 * here.
	 */
	if (may_multiplex(counting, cpu->cpu) && has_wide_counter(counting, cpu) && !all_fit(cpu)) {
		event_sets_close(cpu, false);
		cpu->is_narrow = true;
		form_sets(counting, cpu, false);
		enable_new(counting, cpu);
	}
}

void event_sets_retry(struct perf_counting *counting, struct perf_cpu_counting *cpu,
		      struct perf_counter *counter)
{
	forget_failure(counter);
	if (topdown_is_metric(counter->part))
		place_topdown(counting, cpu, counter);
	else
		start_set(counting, cpu, counter, true);
	enable_new(counting, cpu);
}

void event_sets_close(struct perf_cpu_counting *cpu, bool uncore_too)
{
	size_t kept = 0;

	FOR_EACH(set, cpu->sets, cpu->set_count)
		if (!uncore_too && set->count && counter_is_uncore(set->members[0]))
			cpu->sets[kept++] = *set;
		else
			group_close(&set->group);
	cpu->set_count = kept;
}

void event_sets_split_idle(struct perf_counting *counting, struct perf_cpu_counting *cpu)
{
	/* A cgroup's set has no trial, as it runs only while the cgroup does. */
	bool had_trial = cpu->is_new && !counting->cgroup, has_split = false;

	for (size_t i = 0, count = cpu->set_count; i < count; i++) {
		struct event_set old = cpu->sets[i];

		if (!event_set_can_split(&old) || !old.has_baseline ||
		    (had_trial ? old.totals.running_ns : old.idle_ns < IDLE_LIMIT_NS))
			continue;
		group_close(&cpu->sets[i].group);
		cpu->sets[i].count = 0;
		has_split = cpu->sets[i].is_split = true;
		for (size_t member = 0; member < old.count; member++)
			start_set(counting, cpu, old.members[member], true);
	}
	if (has_split)
		enable_new(counting, cpu);
}

bool event_set_is_doubtful(const struct perf_counting *counting, const struct event_set *set)
{
	if (may_multiplex(counting, set->group.cpu))
		return event_set_can_split(set) && !set->totals.running_ns;
	return can_be_multiplexed(set) && set->totals.running_ns != set->totals.enabled_ns;
}

bool event_set_give_way(const struct perf_counting *counting, struct event_set *set,
			const struct group_totals *before)
{
	struct group_totals shown;

	if (may_multiplex(counting, set->group.cpu) || !can_be_multiplexed(set))
		return false;
	/* A group that is kept off the hardware writes nothing at the tick. */
	if (!has_waited(before, &set->totals) &&
	    (group_peek_times(&set->group, &shown) < 0 || !has_waited(before, &shown)))
		return false;
	crowd_out(counting, set);
	return true;
}
