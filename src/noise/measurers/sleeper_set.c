/* Starts and ends sleepers. */

#include "noise/measurers/sleeper_set.h"

#include <sys/mman.h>

#include "trace/clock.h"

struct job {
	struct sleeper_shared *shared;
	struct sleeper_common *common;
};

int sleeper_set_init(struct sleeper_set *set, size_t count)
{
	set->sleepers = calloc(count + 1, sizeof(*set->sleepers));
	set->common = measurer_map(sizeof(*set->common));
	if (!set->sleepers || !set->common)
		return -ENOMEM;
	set->count = count;
	return 0;
}

static void warm_up(void *context)
{
	const struct job *job = context;

	(void)job->common->must_stop;
	sleeper_warm_up(job->shared);
}

static void run(void *context)
{
	const struct job *job = context;

	sleeper_loop(job->shared, job->common);
}

static void unmap(struct sleeper *sleeper)
{
	if (sleeper->shared)
		munmap(sleeper->shared, sleeper_shared_size(&sleeper->shared->settings));
	sleeper->shared = NULL;
}

static int compare_fds(const void *a, const void *b)
{
	return COMPARE(*(const int *)a, *(const int *)b);
}

int sleeper_set_start(struct sleeper_set *set, struct sleeper *sleeper,
		      const struct measurer_place *place, const struct sleeper_settings *settings,
		      bool must_lock_memory, struct error *err)
{
	const int fds[] = { settings->marker_fd, settings->tracing_on_fd, settings->msr_fd };
	size_t size = sleeper_shared_size(settings), kept_count = 0;
	int kept[ARRAY_SIZE(fds)];

	FOR_EACH(fd, fds, ARRAY_SIZE(fds))
		if (*fd >= 0)
			kept[kept_count++] = *fd;
	ARRAY_SORT(kept, kept_count, compare_fds);
	unmap(sleeper);
	sleeper->cpu = place->cpu;
	sleeper->shared = measurer_map(size);
	if (!sleeper->shared)
		return error_no_memory(err);
	sleeper->shared->settings = *settings;

	struct job job = { sleeper->shared, set->common };
	struct measurer_work work = { warm_up, run,  &job,	 sleeper->shared,
				      size,    kept, kept_count, must_lock_memory };
	int rc = measurer_process_start(&sleeper->process, place, &work, err);
	sleeper->pid = sleeper->process.pid;
	/* A process that died in its warm-up may have left other settings there. */
	sleeper->shared->settings = *settings;
	return rc;
}

void sleeper_release(const struct sleeper_set *set, struct sleeper *sleeper)
{
	sleeper_plan_start(sleeper->shared, set->common);
	measurer_process_release(&sleeper->process);
}

void sleeper_set_release(struct sleeper_set *set)
{
	FOR_EACH(sleeper, set->sleepers, set->count)
		if (sleeper->process.pid)
			sleeper_release(set, sleeper);
}

void sleeper_set_stop(struct sleeper_set *set)
{
	const struct sleeper_shared *first = set->count ? set->sleepers->shared : NULL;

	if (!first || set->stopped_ns)
		return;
	set->stopped_ns = clock_ns(first->settings.is_traced ? NOISE_CLOCK : first->settings.clock);
	set->common->must_stop = true;
}

void sleeper_end(struct sleeper *sleeper, const struct cpuset *refuge)
{
	measurer_process_kill(&sleeper->process, refuge);
	measurer_process_reap(&sleeper->process, clock_ns(NOISE_CLOCK) + 100 * NS_PER_MS);
}

void sleeper_set_end(struct sleeper_set *set, const struct cpuset *refuge)
{
	FOR_EACH(sleeper, set->sleepers, set->count)
		measurer_process_kill(&sleeper->process, refuge);

	uint64_t deadline_ns = clock_ns(NOISE_CLOCK) + NS_PER_S;
	FOR_EACH(sleeper, set->sleepers, set->count)
		measurer_process_reap(&sleeper->process, deadline_ns);
}

void sleeper_set_free(struct sleeper_set *set)
{
	FOR_EACH(sleeper, set->sleepers, set->count)
		unmap(sleeper);
	if (set->common)
		munmap(set->common, sizeof(*set->common));
	free(set->sleepers);
	*set = (struct sleeper_set){ 0 };
}
