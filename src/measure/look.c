#include "measure/look.h"

#include "base/duration.h"
#include "host/cputime.h"

static struct occupant *occupant_of(const struct look *look, int cpu)
{
	FOR_EACH(occupant, look->occupants, look->count)
		if (occupant->cpu == cpu)
			return occupant;
	return NULL;
}

struct search {
	struct look *look;
	const struct task_view *tasks;
	const struct cpuset *tickless;
	bool failed;
};

/*
 * Without a tick, a real-time loop overruns its limit by far, and is then held back for longer than
 * our look. Its CPU seems idle, but the thread stays runnable.
 */
static void spot_held_back(struct search *search, pid_t id, const struct task *task)
{
	struct task again;

	for (int i = 0; i < 3; i++) {
		sleep_ns(7 * NS_PER_MS);
		if (!task_read(search->tasks, id, &again) || again.state != 'R')
			return;
	}

	struct occupant *occupant = ARRAY_PUSH(search->look->occupants, search->look->count);
	search->failed |= !occupant;
	if (occupant)
		occupant->cpu = task->cpu;
	cpuset_add(&search->look->occupied, task->cpu);
}

static void spot_occupant(void *context, pid_t id, const struct task *task)
{
	struct search *search = context;
	struct look *look = search->look;
	if (task->state != 'R' || id == search->tasks->our_id)
		return;
	if (task->is_realtime && !task->is_kernel && cpuset_has(search->tickless, task->cpu) &&
	    !cpuset_has(&look->occupied, task->cpu))
		spot_held_back(search, id, task);

	struct occupant *occupant = occupant_of(look, task->cpu);
	if (!occupant)
		return;
	/* Others queue up behind a thread that never yields, and are not the occupant. */
	if (occupant->id && (task->is_kernel || cpuset_has(&look->hogged, task->cpu)))
		return;
	if (task->is_realtime && !task->is_kernel)
		cpuset_add(&look->hogged, task->cpu);
	occupant->id = id;
	STR_COPY(occupant->name, task->name);
}

/* Idle time is exact where busy time is sampled by the tick, so it decides. */
static int busy_percent(const struct cputime *before, const struct cputime *after, uint64_t ns)
{
	int64_t free_ns = (int64_t)(after->idle_ns - before->idle_ns) +
			  (int64_t)(after->steal_ns - before->steal_ns);

	return (int)(100 - MIN(MAX(free_ns, 0) * 100 / (int64_t)ns, 100));
}

int look_at_cpus(const struct host *host, const struct task_view *tasks, uint64_t for_ns,
		 struct look *out)
{
	AUTO_CPUTIMES struct cputimes before = { 0 };
	AUTO_CPUTIMES struct cputimes after = { 0 };

	*out = (struct look){ 0 };
	cputimes_read(tasks->root, &before);

	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	sleep_ns(for_ns);
	uint64_t elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;

	cputimes_read(tasks->root, &after);
	FOR_EACH(now, after.cpus, after.count) {
		const struct cputime *then = cputimes_find(&before, now->cpu);

		if (!then || (now->busy_ns == then->busy_ns && now->idle_ns == then->idle_ns))
			continue;
		cpuset_add(&out->seen, now->cpu);

		int percent = busy_percent(then, now, elapsed_ns);
		if (percent <= 50)
			continue;

		struct occupant *occupant = ARRAY_PUSH(out->occupants, out->count);
		if (!occupant)
			return -ENOMEM;
		*occupant = (struct occupant){ .cpu = now->cpu, .percent = percent };
		cpuset_add(&out->occupied, now->cpu);
	}
	struct search search = { out, tasks, &host->nohz_full };
	if (out->count || !cpuset_is_empty(&host->nohz_full))
		task_for_each(tasks, spot_occupant, &search);
	return search.failed ? -ENOMEM : 0;
}

void look_free(struct look *look)
{
	free(look->occupants);
	*look = (struct look){ 0 };
}

void look_explain(const struct look *look, int cpu, char *reason, size_t size)
{
	const struct occupant *occupant = occupant_of(look, cpu);
	char who[64] = "", use[64] = "a real-time thread is waiting for it";

	if (occupant && occupant->percent)
		STR_FORMAT(use, "other work used %d%% of it", occupant->percent);

	if (occupant && occupant->id)
		STR_FORMAT(who, " (thread \"%s\", %d, was there)", occupant->name, occupant->id);
	if (occupant)
		str_format(reason, size,
			   "it is occupied: %s%s, and a probe would take time from that; --force "
			   "probes it anyway",
			   use, who);
	else
		str_copy(reason, size,
			 cpuset_has(&look->seen, cpu) ? ""
						      : "/proc/stat does not show whether it is "
							"occupied; --force probes it anyway");
}
