/* Turns cyclictest's flags into sleepers. */

#include "cli/cyclictest/threads.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "base/log.h"
#include "host/topology.h"
#include "host/tracefs.h"

/* A sleeper that is counting a wake-up as the run stops gets this long to finish that. */
#define LAST_TALLY_NS (2 * NS_PER_MS)
/* The last deadline may lie just before the end of the duration. */
#define LAST_WAKEUP_NS (20 * NS_PER_MS)

static enum sleeper_method method_of(const struct cyclictest_options *options)
{
	if (options->uses_timers)
		return options->uses_system ? SLEEPER_INTERVAL_TIMER : SLEEPER_POSIX_TIMER;
	if (options->uses_system)
		return SLEEPER_NANOSLEEP;
	return options->is_relative ? SLEEPER_RELATIVE : SLEEPER_ABSOLUTE;
}

static struct sleeper_settings common_settings(const struct cyclictest_options *options)
{
	struct sleeper_settings settings = SLEEPER_SETTINGS;

	settings.clock = options->clock ? CLOCK_REALTIME : CLOCK_MONOTONIC;
	settings.method = method_of(options);
	settings.unit_ns = options->is_in_ns ? 1 : NS_PER_US;
	settings.loops = options->loops;
	settings.is_traced = options->explains;
	settings.buckets = options->buckets;
	settings.spikes = options->spike_above ? options->spikes : 0;
	settings.spike_above = options->spike_above;
	settings.break_above = options->break_above;
	return settings;
}

static int open_ftrace(const char *root, int *marker_fd, int *tracing_on_fd, struct error *err)
{
	AUTO_TRACEFS struct tracefs tracefs = TRACEFS_CLOSED;
	int rc = tracefs_open(root, &tracefs, err);

	if (rc < 0)
		return error_wrap(err, rc, "--tracemark");
	*marker_fd = kfile_open(tracefs.dir, O_WRONLY, "/trace_marker");
	*tracing_on_fd = kfile_open(tracefs.dir, O_WRONLY, "/tracing_on");
	rc = MIN(*marker_fd, *tracing_on_fd);
	return rc < 0 ? error_system(err, -rc, "--tracemark: cannot open ftrace's files") : 0;
}

/* Returns a descriptor, or a negated errno. */
static int open_msrs(const char *root, int cpu, struct error *err)
{
	AUTO_CLOSE int fd = kfile_open(root, O_RDONLY, "/dev/cpu/%d/msr", cpu);
	uint64_t count;

	if (fd < 0)
		return error_system(err, -fd,
				    "--smi needs root and the msr module: /dev/cpu/%d/msr", cpu);
	if (pread(fd, &count, sizeof(count), SLEEPER_SMI_COUNT_MSR) != sizeof(count))
		return error_set(err, ENOTSUP, "--smi: CPU %d does not count SMIs", cpu);
	return MOVE_FD(fd);
}

/* An ordinary thread keeps our nice value. */
static struct priority priority_of(const struct cyclictest_options *options, size_t index)
{
	uint64_t lowered = options->spreads_priority ? index : 0;
	struct priority ours = { 0 };

	if (options->priority > lowered)
		return (struct priority){ options->policy, (int)(options->priority - lowered) };
	priority_read(0, &ours);
	return (struct priority){ SCHED_OTHER, priority_outranks_ordinary(&ours) ? 0 : ours.level };
}

static int start_thread(struct cyclictest_team *team, const struct cyclictest_options *options,
			struct measurer_place place, struct sleeper_settings settings,
			struct error *err)
{
	size_t index = team->threads.count;
	struct sleeper *sleeper = &team->set.sleepers[index];
	struct priority priority = priority_of(options, index);
	AUTO_CLOSE int msr_fd = options->counts_smis ? open_msrs(place.root, place.cpu, err) : -1;

	if (options->counts_smis && msr_fd < 0)
		return msr_fd;
	place.priority = &priority;
	settings.msr_fd = msr_fd;
	settings.interval_ns = options->interval_ns + index * options->distance_ns;
	settings.offset_ns = options->second_aligned_ns.value + index * options->aligned_ns.value;

	int rc = sleeper_set_start(&team->set, sleeper, &place, &settings, options->locks_memory,
				   err);
	if (rc < 0)
		return rc == -EXDEV ? error_wrap(err, rc, "CPU %d cannot be measured", place.cpu)
				    : rc;
	team->threads.list[team->threads.count++] =
		(struct cyclictest_thread){ sleeper->shared, sleeper->pid,
					    priority_is_realtime(&priority) ? priority.level : 0,
					    place.cpu, -1 };
	if (options->debug)
		log_line("debug: thread %zu is %d, on CPU %d, policy %s, interval %s", index,
			 sleeper->pid, place.cpu, priority_policy_name(&priority),
			 duration_label_exact(settings.interval_ns).text);
	return 0;
}

static int find_nodes(struct cyclictest_threads *threads, const struct host *host,
		      struct error *err)
{
	AUTO_TOPOLOGY struct topology topology = { 0 };
	int rc = topology_read(host, &topology, err);

	FOR_EACH(thread, threads->list, rc < 0 ? 0 : threads->count) {
		int object = topology_object_of(&topology, LEVEL_MEMORY_DOMAIN, thread->cpu);

		if (object >= 0)
			thread->node = topology.levels[LEVEL_MEMORY_DOMAIN].ids[object];
	}
	return rc;
}

int cyclictest_team_start(struct cyclictest_team *team, const struct cyclictest_options *options,
			  const struct host *host, struct error *err)
{
	struct sleeper_settings settings = common_settings(options);
	struct measurer_place place = { host->root, MEASURER_ANY_CPU };
	AUTO_CLOSE int marker_fd = -1, tracing_on_fd = -1;
	bool is_pinned = !cpuset_is_empty(&options->cpus);
	int rc = 0;

	team->clock = settings.clock;
	team->first_priority = priority_of(options, 0);
	team->threads.shows_smis = options->counts_smis;
	team->threads.list = calloc(options->threads.value, sizeof(*team->threads.list));
	if (!team->threads.list || sleeper_set_init(&team->set, options->threads.value) < 0)
		return error_no_memory(err);
	if (options->marks_trace && options->break_above)
		rc = open_ftrace(host->root, &marker_fd, &tracing_on_fd, err);
	settings.marker_fd = marker_fd;
	settings.tracing_on_fd = tracing_on_fd;
	while (rc == 0 && team->threads.count < team->set.count) {
		if (is_pinned)
			place.cpu = cpuset_next(&options->cpus, place.cpu + 1);
		if (is_pinned && place.cpu < 0)
			place.cpu = cpuset_next(&options->cpus, 0);
		rc = start_thread(team, options, place, settings, err);
	}
	return rc == 0 && is_pinned && options->json ? find_nodes(&team->threads, host, err) : rc;
}

void cyclictest_team_release(struct cyclictest_team *team, const struct cyclictest_options *options)
{
	struct sleeper_common *common = team->set.common;
	uint64_t start_ns = clock_ns(team->clock);

	/* There must be time to release every thread before the common start. */
	if (options->second_aligned_ns.is_given)
		start_ns = ((start_ns + 100 * NS_PER_MS) / NS_PER_S + 1) * NS_PER_S;
	if (options->second_aligned_ns.is_given || options->aligned_ns.is_given)
		common->start_ns = start_ns;
	if (options->duration_ns)
		common->end_ns = start_ns + options->duration_ns;
	sleeper_set_release(&team->set);
}

uint64_t cyclictest_team_time_left_ns(const struct cyclictest_team *team)
{
	const struct sleeper_common *common = team->set.common;
	uint64_t left_ns = UINT64_MAX, now_ns = clock_ns(team->clock);
	bool have_all_ended = true;

	if (common->end_ns)
		left_ns = common->end_ns + LAST_WAKEUP_NS -
			  MIN(common->end_ns + LAST_WAKEUP_NS, now_ns);
	FOR_EACH(sleeper, team->set.sleepers, team->set.count) {
		const struct sleeper_shared *tally = sleeper->shared;
		uint64_t cycles_left = tally->settings.loops - tally->count;

		if (tally->error || measurer_process_has_died(&sleeper->process))
			return 0;
		if (tally->settings.loops && cycles_left < left_ns / tally->settings.interval_ns)
			left_ns = cycles_left * tally->settings.interval_ns;
		if (tally->settings.loops && !cycles_left)
			return 0;
		have_all_ended &= tally->has_ended;
	}
	return common->must_stop || have_all_ended ? 0 : left_ns;
}

static int check_thread(const struct sleeper *sleeper, struct error *err)
{
	enum measurer_health health = measurer_process_check(&sleeper->process);

	if (sleeper->shared->error)
		return error_system(err, sleeper->shared->error, "thread %d could not sleep",
				    sleeper->pid);
	if (health == MEASURER_DIED)
		return error_set(err, ECHILD, "thread %d was killed, which ended the run",
				 sleeper->pid);
	if (health == MEASURER_MOVED)
		return error_set(
			err, EXDEV,
			"thread %d was moved off CPU %d, so its figures are not that CPU's alone",
			sleeper->pid, sleeper->cpu);
	return 0;
}

/* A thread that has been kept from its CPU up to the end must not look like a quiet one. */
static void count_overdue_wakeup(const struct sleeper *sleeper, uint64_t stopped_ns)
{
	struct sleeper_shared *tally = sleeper->shared;
	uint64_t late_ns = stopped_ns - MIN(stopped_ns, tally->due_ns);

	if (late_ns / tally->settings.unit_ns > tally->max &&
	    (tally->count || late_ns > LAST_TALLY_NS))
		sleeper_tally(tally, &(struct sleeper_sample){ tally->due_ns, late_ns },
			      clock_ns(tally->settings.clock));
}

int cyclictest_team_end(struct cyclictest_team *team, struct error *err)
{
	struct cpuset refuge = { 0 };
	int rc = 0;

	sleeper_set_stop(&team->set);
	sleep_ns(LAST_TALLY_NS);
	FOR_EACH(sleeper, team->set.sleepers, team->set.count) {
		if (measurer_process_has_died(&sleeper->process))
			sleeper->shared->due_ns = SLEEPER_NEVER;
		rc = rc ?: check_thread(sleeper, err);
	}
	cpuset_get_affinity(0, &refuge);
	sleeper_set_end(&team->set, &refuge);
	FOR_EACH(sleeper, team->set.sleepers, team->set.count)
		count_overdue_wakeup(sleeper, team->set.common->break_ns ?: team->set.stopped_ns);
	return rc;
}

void cyclictest_team_free(struct cyclictest_team *team)
{
	struct cpuset refuge = { 0 };

	cpuset_get_affinity(0, &refuge);
	sleeper_set_end(&team->set, &refuge);
	sleeper_set_free(&team->set);
	free(team->threads.list);
}
