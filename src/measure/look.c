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
	pid_t our_id;
};

static void spot_occupant(void *context, pid_t id, const struct task *task)
{
	struct search *search = context;
	struct look *look = search->look;
	struct occupant *occupant = task->state == 'R' ? occupant_of(look, task->cpu) : NULL;

	if (!occupant || id == search->our_id)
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

int look_at_cpus(const struct task_view *tasks, uint64_t for_ns, struct look *out)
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

		int percent =
			now->busy_ns > then->busy_ns ? busy_percent(then, now, elapsed_ns) : 0;
		if (percent <= 50)
			continue;

		struct occupant *occupant = ARRAY_PUSH(out->occupants, out->count);
		if (!occupant)
			return -ENOMEM;
		*occupant = (struct occupant){ .cpu = now->cpu, .percent = percent };
		cpuset_add(&out->occupied, now->cpu);
	}
	if (out->count)
		task_for_each(tasks, spot_occupant, &(struct search){ out, tasks->our_id });
	return 0;
}

void look_free(struct look *look)
{
	free(look->occupants);
	*look = (struct look){ 0 };
}

void look_explain(const struct look *look, int cpu, char *reason, size_t size)
{
	const struct occupant *occupant = occupant_of(look, cpu);
	char who[64] = "";

	if (occupant && occupant->id)
		STR_FORMAT(who, " (thread \"%s\", %d, was there)", occupant->name, occupant->id);
	if (occupant)
		str_format(reason, size,
			   "it is occupied: other work used %d%% of it%s, and a probe would take "
			   "time from that; --force probes it anyway",
			   occupant->percent, who);
	else
		str_copy(reason, size,
			 cpuset_has(&look->seen, cpu) ? ""
						      : "/proc/stat does not show whether it is "
							"occupied; --force probes it anyway");
}
