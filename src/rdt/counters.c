/* IPC, cache references and misses: from counters on a group's CPUs, threads or cgroup. */
#include <math.h>
#include <sched.h>
#include <string.h>

#include "base/descriptors.h"
#include "base/duration.h"
#include "base/kfile.h"
#include "host/tasks.h"
#include "perf/event.h"
#include "rdt/internal.h"

#define CORE_KIND_LIMIT 4

static const char first_reading[] = "a count needs two readings";

/* A thread has one group for each kind of core. */
struct thread_counters {
	const char *absent[COUNTS]; /* for each event */
	struct group groups[CORE_KIND_LIMIT];
	struct thread_totals {
		uint64_t enabled_ns, running_ns, values[COUNTS];
	} last[CORE_KIND_LIMIT];
};

struct sums {
	double values[COUNTS];
	const char *absent[COUNTS];
	bool is_covered[COUNTS];
	uint64_t interval_ns;
};

void thread_counters_free(struct thread_counters *counters)
{
	if (!counters)
		return;
	FOR_EACH(group, counters->groups, CORE_KIND_LIMIT)
		group_close(group);
	free(counters);
}

void rdt_release_counters(struct rdt *rdt)
{
	counting_close(MOVE(rdt->counting));
	FOR_EACH(group, rdt->groups, rdt->count) {
		counting_close(MOVE(group->counting));
		FOR_EACH(thread, group->threads, group->thread_count)
			thread_counters_free(MOVE(thread->counters));
	}
}

static int add_events(struct rdt *rdt, struct error *err)
{
	static const uint64_t configs[COUNTS] = { PERF_COUNT_HW_CPU_CYCLES,
						  PERF_COUNT_HW_INSTRUCTIONS,
						  PERF_COUNT_HW_CACHE_REFERENCES,
						  PERF_COUNT_HW_CACHE_MISSES };
	static const enum rdt_measure users[COUNTS] = { RDT_IPC, RDT_IPC, RDT_REFERENCES,
							RDT_MISSES };

	for (enum rdt_count count = 0; count < COUNTS; count++) {
		if (!rdt->request.wants[users[count]])
			continue;

		struct event *event = ARRAY_PUSH(rdt->events.events, rdt->events.count);
		if (!event || !(event->name = strdup(rdt_measure_names[users[count]])))
			return error_no_memory(err);
		rdt->count_of[rdt->events.count - 1] = count;

		int rc = event_add_generic(event, &rdt->machine.pmus,
					   (struct perf_event_attr){ .type = PERF_TYPE_HARDWARE,
								     .config = configs[count] },
					   NULL, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int prepare(struct rdt *rdt, struct error *err)
{
	const struct rdt_request *request = &rdt->request;
	struct perf_event_attr attr = { .type = PERF_TYPE_HARDWARE, .disabled = true };
	AUTO_CLOSE int fd = perf_open_on_cpu(&attr, sched_getcpu(), -1);
	struct cpuset cpus = { 0 };

	/* On a hybrid CPU, that event is only for one kind of core. */
	if (fd == -ENOENT && !kfile_exists(request->root, PMU_DIR "/cpu_atom"))
		return error_set(err, ENOENT, "the kernel has found no PMU");
	if (fd < 0 && fd != -ENOENT)
		return perf_explain(fd, "counting", err);
	FOR_EACH(group, rdt->groups, rdt->count)
		if (group->spec->kind == RDT_CORES)
			cpus = cpuset_union(&cpus, &group->spec->cpus);
	rdt->counting_request = (struct counting_request){
		.topology = &rdt->machine.topology,
		.host = &rdt->host,
		.events = &rdt->events,
		.cpus = cpus,
		.interval_ns = request->interval_ns,
		.is_lasting = true,
		.quiet_max_age_ns = request->quiet_max_age_ns,
		.multiplexing =
			request->may_multiplex ? MULTIPLEX_ANYWHERE : MULTIPLEX_UNLESS_QUIET,
		.multiplex_switch = request->multiplex_switch,
	};
	rdt->cgroup_request = rdt->counting_request;
	rdt->cgroup_request.cpus = rdt->host.online;

	int rc = machine_read(&rdt->machine, request->root, request->quiet, err);
	if (rc < 0)
		return rc;
	return add_events(rdt, err);
}

static void add_count(struct sums *sums, enum rdt_count count, const char *absent, double value)
{
	sums->is_covered[count] = true;
	sums->absent[count] = sums->absent[count] ?: absent;
	sums->values[count] += value;
}

static void add_counter(const struct rdt *rdt, struct sums *sums,
			const struct perf_counter *counter)
{
	const struct perf_count *one = &counter->count;

	if (one->is_offline)
		return;
	add_count(sums, rdt->count_of[counter->event - rdt->events.events], one->absent,
		  one->value);
	sums->interval_ns = MAX(sums->interval_ns, one->enabled_ns);
}

static const char *read_cpus(struct rdt *rdt, struct sums *sums)
{
	size_t count;

	if (cpuset_is_empty(&rdt->counting_request.cpus))
		return NULL;
	if (!rdt->counting)
		return counting_open(&rdt->counting, &rdt->counting_request,
				     &rdt->no_cpu_counters) < 0
			       ? rdt->no_cpu_counters.text
			       : first_reading;
	counting_read(rdt->counting, false);

	const struct perf_counter *counters = counting_counters(rdt->counting, &count);
	FOR_EACH(counter, counters, count)
		add_counter(rdt, &sums[rdt->group_of[counter->cpu] - rdt->groups], counter);
	return NULL;
}

/* Returns why the cgroup has no counts, or NULL. */
static const char *read_cgroup(const struct rdt *rdt, struct rdt_group *group, struct sums *sums)
{
	size_t count;

	if (!group->counting)
		return counting_open_cgroup(&group->counting, &rdt->cgroup_request,
					    group->spec->cgroup, &group->no_counting) < 0
			       ? group->no_counting.text
			       : first_reading;
	counting_read(group->counting, false);

	const struct perf_counter *counters = counting_counters(group->counting, &count);
	FOR_EACH(counter, counters, count)
		add_counter(rdt, sums, counter);
	return NULL;
}

/* Opens a thread's group for one kind of core. Only the first kind may lack some events. */
static int open_core_kind(const struct rdt *rdt, struct thread_counters *counters, size_t kind,
			  pid_t tid)
{
	struct group *group = &counters->groups[kind];

	*group = (struct group){ .cpu = -1, .tid = tid };
	for (size_t i = 0; i < rdt->events.count; i++) {
		if (counters->absent[i])
			continue;

		int rc = group_add(group, &rdt->events.events[i].parts[kind]);
		if (rc == 0 && !descriptors_can_spare(group->fds[group->fd_count - 1]))
			return -EMFILE;
		if (rc == -ESRCH || rc == -EMFILE || (rc < 0 && kind))
			return rc;
		if (rc < 0)
			counters->absent[i] = "its threads cannot be counted for it";
	}
	if (group->fd_count)
		group_enable(group);
	return 0;
}

static int open_thread(const struct rdt *rdt, pid_t tid, struct thread_counters **out)
{
	struct thread_counters *counters = calloc(1, sizeof(*counters));
	size_t kinds = MIN(rdt->events.events->part_count, CORE_KIND_LIMIT);

	if (!counters)
		return -ENOMEM;
	for (size_t kind = 0; kind < kinds; kind++) {
		int rc = open_core_kind(rdt, counters, kind, tid);

		if (rc < 0) {
			thread_counters_free(counters);
			return rc;
		}
	}
	*out = counters;
	return 0;
}

/* On a hybrid CPU, time not running is time on the other kind of core, so it is not scaled. */
static void read_thread(const struct rdt *rdt, struct thread_counters *counters, struct sums *sums)
{
	bool is_hybrid = rdt->events.events->part_count > 1;

	for (size_t kind = 0; kind < CORE_KIND_LIMIT; kind++) {
		if (kind && !counters->groups[kind].fd_count)
			break;

		struct thread_totals *last = &counters->last[kind];
		struct group_totals now = { 0 };
		bool has_read = counters->groups[kind].fd_count &&
				group_read(&counters->groups[kind], &now) == 0;
		double enabled = (double)(now.enabled_ns - last->enabled_ns),
		       running = (double)(now.running_ns - last->running_ns);
		const char *fault = !has_read || (!is_hybrid && enabled > 0 && running == 0)
					    ? "a thread's counters did not run"
					    : NULL;

		for (size_t i = 0, member = 0; i < rdt->events.count; i++) {
			const char *absent = counters->absent[i] ?: fault;
			double increase =
				absent ? 0 : (double)(now.values[member] - last->values[member]);

			add_count(sums, rdt->count_of[i], absent,
				  is_hybrid || running == 0 ? increase
							    : round(increase * enabled / running));
			member += !counters->absent[i];
		}
		if (has_read) {
			*last = (struct thread_totals){ now.enabled_ns, now.running_ns };
			memcpy(last->values, now.values, sizeof(last->values));
		}
	}
}

/*
 * Closes the counters of the threads that are on a quiet CPU, and returns whether there are any.
 * Counters follow their thread, and could be multiplexed there without our seeing it.
 */
static bool release_quiet_threads(const struct rdt *rdt, struct rdt_group *group)
{
	bool has_any = false;

	if (cpuset_is_empty(&rdt->host.quiet))
		return false;
	FOR_EACH(thread, group->threads, group->thread_count) {
		struct task task;

		if (task_read(&(struct task_view){ "" }, thread->tid, &task) &&
		    cpuset_has(&rdt->host.quiet, task.cpu)) {
			thread_counters_free(MOVE(thread->counters));
			has_any = true;
		}
	}
	return has_any;
}

/* Reads the threads that have counters, and opens the others. Returns why not all could be. */
static const char *read_or_open_threads(const struct rdt *rdt, struct rdt_group *group,
					struct sums *sums, bool *has_counted)
{
	const char *absent = NULL;

	FOR_EACH(thread, group->threads, group->thread_count) {
		if (thread->counters) {
			read_thread(rdt, thread->counters, sums);
			*has_counted = true;
		} else if (thread->is_there) {
			int rc = open_thread(rdt, thread->tid, &thread->counters);

			if (rc == -EMFILE)
				absent = "its threads need more open files: raise ulimit -n";
			else if (rc < 0 && rc != -ESRCH)
				absent = "its threads cannot be counted";
		}
	}
	return absent;
}

/* Returns why the group has no counts, or NULL. */
static const char *read_threads(const struct rdt *rdt, struct rdt_group *group, struct sums *sums)
{
	bool follows_skip = group->has_skipped, has_counted = false;
	const char *absent;

	group->has_skipped = release_quiet_threads(rdt, group);
	if (group->has_skipped)
		absent = "a thread is on a quiet CPU, which reading its counters would interrupt";
	else
		absent = read_or_open_threads(rdt, group, sums, &has_counted);

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	sums->interval_ns = now_ns - group->counted_ns;
	if (sums->is_covered[rdt->count_of[0]] || !absent)
		group->counted_ns = now_ns;
	if (absent)
		return absent;
	return has_counted && !follows_skip ? NULL : first_reading;
}

static struct rdt_value value_of(const struct sums *sums, enum rdt_count count, const char *absent)
{
	if (!absent)
		absent = sums->is_covered[count] ? sums->absent[count] : "its CPUs are offline";
	return (struct rdt_value){ absent, absent == first_reading, sums->values[count],
				   sums->interval_ns };
}

static void set_values(const struct rdt *rdt, struct rdt_group *group, const struct sums *sums,
		       const char *absent)
{
	struct rdt_value cycles = value_of(sums, COUNT_CYCLES, absent), *values = group->values;

	values[RDT_IPC] = cycles.absent ? cycles : value_of(sums, COUNT_INSTRUCTIONS, absent);
	if (!values[RDT_IPC].absent && cycles.value == 0)
		values[RDT_IPC] = (struct rdt_value){ "it ran no cycle", .is_no_fault = true };
	else if (!values[RDT_IPC].absent)
		values[RDT_IPC].value /= cycles.value;
	values[RDT_REFERENCES] = value_of(sums, COUNT_REFERENCES, absent);
	values[RDT_MISSES] = value_of(sums, COUNT_MISSES, absent);
	for (enum rdt_measure measure = RDT_IPC; measure < RDT_MEASURES; measure++)
		if (!rdt->request.wants[measure])
			values[measure] =
				(struct rdt_value){ "it was not asked for", .is_no_fault = true };
}

/* Prepares the events at the first call. Returns why no group can be counted, or NULL. */
static const char *check_counting(struct rdt *rdt, bool may_count, const struct sums *sums)
{
	const bool *wants = rdt->request.wants;

	if (!wants[RDT_IPC] && !wants[RDT_REFERENCES] && !wants[RDT_MISSES])
		return "it was not asked for";
	if (!sums)
		return "out of memory";
	if (!may_count)
		return "pause_file has released the hardware counters";
	if (!rdt->has_tried_counters) {
		rdt->has_tried_counters = true;
		if (prepare(rdt, &rdt->no_counters) == 0)
			rdt->no_counters.text[0] = '\0';
	}
	return rdt->no_counters.text[0] ? rdt->no_counters.text : NULL;
}

void rdt_read_counters(struct rdt *rdt, bool may_count)
{
	AUTO_FREE struct sums *sums = calloc(rdt->count + 1, sizeof(*sums));
	const char *unavailable = check_counting(rdt, may_count, sums);
	const char *cpus_absent = unavailable ? unavailable : read_cpus(rdt, sums);

	for (size_t i = 0; i < rdt->count; i++) {
		struct rdt_group *group = &rdt->groups[i];
		const char *absent = unavailable;

		if (group->spec->kind == RDT_CORES)
			absent = cpus_absent;
		else if (group->spec->kind == RDT_EXISTING)
			absent = "it is not counted for another program's group";
		else if (group->spec->kind == RDT_CGROUP)
			absent = unavailable ?: read_cgroup(rdt, group, &sums[i]);
		else if (group->is_idle)
			absent = group->problem.text;
		else if (!unavailable)
			absent = read_threads(rdt, group, &sums[i]);
		set_values(rdt, group, sums ? &sums[i] : &(struct sums){ 0 }, absent);
	}
}
