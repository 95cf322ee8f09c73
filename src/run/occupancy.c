/* Samples /proc/stat for busy CPUs, and each pinned thread's counts for quieter workloads. */

#include "run/occupancy.h"

#include "base/duration.h"
#include "host/cputime.h"
#include "host/pinning.h"

/* Any work above BUSY_PERCENT occupies a CPU. A pinned thread does so from either other limit. */
#define BUSY_PERCENT 50
#define PINNED_PERCENT 10
#define PINNED_WAKEUPS 20

/* A CPU that is busy. */
struct cpu_load {
	int cpu, percent; /* 0% for a real-time thread that was throttled throughout */
	pid_t id;	  /* 0 if no thread was caught there */
	char name[TASK_NAME_SIZE];
};

/* A thread's counts, at the start or the end of the check. */
struct sample {
	pid_t id;
	uint64_t at_ns, run_ns, sleeps, preemptions;
};

struct search {
	struct occupancy *occupancy;
	const struct task_view *tasks;
	uint64_t start_ns; /* on CLOCK_BOOTTIME */
	struct sample *samples;
	size_t sample_count;
	int error; /* from the visitors, for occupancy_sample to return */
};

static struct cpu_load *load_of(const struct occupancy *occupancy, int cpu)
{
	FOR_EACH(load, occupancy->loads, occupancy->load_count)
		if (load->cpu == cpu)
			return load;
	return NULL;
}

static int compare_samples(const void *a, const void *b)
{
	return COMPARE(((const struct sample *)a)->id, ((const struct sample *)b)->id);
}

/* False for our own threads, the kernel's, those that have exited, and those that can migrate. */
static bool read_sample(const struct search *search, pid_t id, const struct task *seen,
			struct task *task, struct sample *out)
{
	const struct host *host = search->occupancy->host;

	if (seen->is_kernel || !task_read(search->tasks, id, task) ||
	    task->process == search->tasks->our_id)
		return false;
	/* A thread that was pinned in its sleep still shows the CPU that it had before. */
	if (!cpuset_has(&task->affinity, task->cpu))
		task->cpu = cpuset_next(&task->affinity, 0);
	if (!pinning_holds(host, &task->affinity, task->cpu, task->cpu, &host->online))
		return false;
	*out = (struct sample){ id, clock_ns(CLOCK_BOOTTIME),
				task_read_run_ns(search->tasks, id, task), task->sleeps,
				task->preemptions };
	return true;
}

static void visit_at_start(void *context, pid_t id, const struct task *seen)
{
	struct search *search = context;
	struct sample sample;
	struct task task;

	if (!read_sample(search, id, seen, &task, &sample))
		return;

	struct sample *slot = ARRAY_PUSH(search->samples, search->sample_count);
	if (slot)
		*slot = sample;
	else
		search->error = -ENOMEM;
}

static void find_pinned_thread(struct search *search, pid_t id, const struct task *seen)
{
	struct sample now, then = { id, search->start_ns };
	const struct sample *first = NULL;
	struct task task;

	if (!read_sample(search, id, seen, &task, &now))
		return;
	if (search->sample_count)
		first = bsearch(&now, search->samples, search->sample_count, sizeof(now),
				compare_samples);
	/*
	 * A thread without a first sample was created or pinned during the check. If it is older
	 * than the check, its counts say nothing about this CPU.
	 */
	if (first)
		then = *first;
	else if (task.start_ns + 10 * NS_PER_MS < search->start_ns)
		then = now;

	uint64_t run_ns = now.run_ns - MIN(now.run_ns, then.run_ns);
	struct occupancy_thread pinned = {
		.id = id,
		.process = task.process,
		.affinity = task.affinity,
		.cpu = task.cpu,
		.is_realtime = task.is_realtime || task.is_deadline,
		.has_run = !first || task.state == 'R' || run_ns || now.sleeps != then.sleeps ||
			   now.preemptions != then.preemptions,
		.wakeups = now.sleeps - MIN(now.sleeps, then.sleeps),
		.percent = MIN(100 * (double)run_ns / (double)MAX(now.at_ns - then.at_ns, 1), 100),
	};
	if (!pinned.is_realtime && !pinned.has_run)
		return;
	STR_COPY(pinned.name, task.name);

	struct occupancy_thread *slot =
		ARRAY_PUSH(search->occupancy->pinned_threads, search->occupancy->pinned_count);
	if (slot)
		*slot = pinned;
	else
		search->error = -ENOMEM;
}

/*
 * Without a tick, a real-time loop overruns its limit by far, and is then throttled for longer than
 * the check takes. Its CPU seems idle, but the thread stays runnable.
 */
static void detect_throttled_thread(struct search *search, pid_t id, const struct task *task)
{
	struct task again;

	for (int i = 0; i < 3; i++) {
		sleep_ns(7 * NS_PER_MS);
		if (!task_read(search->tasks, id, &again) || again.state != 'R')
			return;
	}

	struct cpu_load *load = ARRAY_PUSH(search->occupancy->loads, search->occupancy->load_count);
	if (load)
		load->cpu = task->cpu;
	else
		search->error = -ENOMEM;
}

static void name_load(struct search *search, pid_t id, const struct task *task)
{
	struct occupancy *occupancy = search->occupancy;

	if (task->state != 'R' || id == search->tasks->our_id)
		return;
	if (task->is_realtime && !task->is_kernel &&
	    cpuset_has(&occupancy->host->nohz_full, task->cpu) && !load_of(occupancy, task->cpu))
		detect_throttled_thread(search, id, task);

	struct cpu_load *load = load_of(occupancy, task->cpu);
	if (!load)
		return;
	/* Others queue up behind a thread that never yields, and are not the occupant. */
	if (load->id && (task->is_kernel || cpuset_has(&occupancy->rt_busy, task->cpu)))
		return;
	if (task->is_realtime && !task->is_kernel)
		cpuset_add(&occupancy->rt_busy, task->cpu);
	load->id = id;
	STR_COPY(load->name, task->name);
}

static void visit_at_end(void *context, pid_t id, const struct task *task)
{
	find_pinned_thread(context, id, task);
	name_load(context, id, task);
}

/* Idle time is exact where busy time is sampled by the tick, so it decides. */
static int busy_percent(const struct cputime *before, const struct cputime *after, uint64_t ns)
{
	uint64_t steal_ns;

	cputime_steal_between(before, after, ns, &steal_ns);

	int64_t free_ns = (int64_t)(after->idle_ns - before->idle_ns) + (int64_t)steal_ns;
	return (int)(100 - MIN(MAX(free_ns, 0) * 100 / (int64_t)ns, 100));
}

static int measure_loads(struct occupancy *occupancy, const char *root, uint64_t for_ns)
{
	AUTO_CPUTIMES struct cputimes before = { 0 };
	AUTO_CPUTIMES struct cputimes after = { 0 };

	cputimes_read(root, &before);

	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	sleep_ns(for_ns);
	uint64_t elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;

	cputimes_read(root, &after);
	FOR_EACH(now, after.cpus, after.count) {
		const struct cputime *then = cputimes_find(&before, now->cpu);

		if (!then || (now->busy_ns == then->busy_ns && now->idle_ns == then->idle_ns))
			continue;
		cpuset_add(&occupancy->seen, now->cpu);

		int percent = busy_percent(then, now, elapsed_ns);
		if (percent <= BUSY_PERCENT)
			continue;

		struct cpu_load *load = ARRAY_PUSH(occupancy->loads, occupancy->load_count);
		if (!load)
			return -ENOMEM;
		*load = (struct cpu_load){ .cpu = now->cpu, .percent = percent };
	}
	return 0;
}

static int compare_pinned_threads(const void *left, const void *right)
{
	const struct occupancy_thread *a = left, *b = right;

	return a->process != b->process ? COMPARE(a->process, b->process) : COMPARE(a->cpu, b->cpu);
}

/* A pool is at work even if each of its threads does little. */
static void sum_processes(struct occupancy *occupancy)
{
	struct occupancy_thread *end = occupancy->pinned_threads + occupancy->pinned_count;

	ARRAY_SORT(occupancy->pinned_threads, occupancy->pinned_count, compare_pinned_threads);
	for (struct occupancy_thread *first = occupancy->pinned_threads, *next; first != end;
	     first = next) {
		uint64_t wakeups = 0;
		double percent = 0;

		for (next = first; next != end && compare_pinned_threads(first, next) == 0;
		     next++) {
			wakeups += next->wakeups;
			percent += next->percent;
		}
		FOR_EACH(thread, first, next - first) {
			thread->process_wakeups = wakeups;
			thread->process_percent = MIN(percent, 100);
		}
	}
}

int occupancy_sample(const struct host *host, const struct task_view *tasks, uint64_t for_ns,
		     struct occupancy *out)
{
	struct occupancy occupancy = { .host = host };
	struct search search = { &occupancy, tasks, clock_ns(CLOCK_BOOTTIME) };

	task_for_each(tasks, visit_at_start, &search);
	ARRAY_SORT(search.samples, search.sample_count, compare_samples);

	int rc = measure_loads(&occupancy, tasks->root, for_ns);
	if (rc == 0) {
		task_for_each(tasks, visit_at_end, &search);
		rc = search.error;
	}
	free(search.samples);
	if (rc < 0) {
		occupancy_free(&occupancy);
		return rc;
	}
	if (occupancy.pinned_count)
		sum_processes(&occupancy);
	*out = occupancy;
	return 0;
}

/* How strongly a pinned thread shows that its CPU is occupied. The values are the ranking. */
enum evidence {
	EVIDENCE_NONE = 0,
	EVIDENCE_RAN = 1,
	EVIDENCE_REALTIME_ASLEEP = 2,
	EVIDENCE_PROCESS_AT_WORK = 3,
	EVIDENCE_AT_WORK = 4,
	EVIDENCE_REALTIME = 5,
	EVIDENCE_BUSY = 6,
};

static enum evidence evidence_of(const struct occupancy_thread *thread, int cpu,
				 enum occupancy_probe probe)
{
	bool ran_here = thread->has_run && thread->cpu == cpu;

	if (probe == OCCUPANCY_SLEEPING_PROBE && !thread->is_realtime)
		return EVIDENCE_NONE;
	if (ran_here && thread->percent > BUSY_PERCENT)
		return EVIDENCE_BUSY;
	if (ran_here && thread->is_realtime)
		return EVIDENCE_REALTIME;
	if (ran_here && (thread->wakeups >= PINNED_WAKEUPS || thread->percent >= PINNED_PERCENT))
		return EVIDENCE_AT_WORK;
	if (ran_here && (thread->process_wakeups >= PINNED_WAKEUPS ||
			 thread->process_percent >= PINNED_PERCENT))
		return EVIDENCE_PROCESS_AT_WORK;
	if (thread->is_realtime)
		return EVIDENCE_REALTIME_ASLEEP;
	return ran_here && probe == OCCUPANCY_REALTIME_PROBE ? EVIDENCE_RAN : EVIDENCE_NONE;
}

static void describe_evidence(struct occupancy_reason *occupant,
			      const struct occupancy_thread *thread, enum evidence evidence)
{
	char what[80];

	if (evidence == EVIDENCE_RAN)
		STR_COPY(what, "ran, which a real-time probe would prevent");
	else if (thread->is_realtime)
		STR_COPY(what, "is real-time");
	else if (evidence == EVIDENCE_PROCESS_AT_WORK)
		STR_FORMAT(what, "its process woke %ju times and used %.0f%% of it",
			   (uintmax_t)thread->process_wakeups, thread->process_percent);
	else if (thread->percent >= PINNED_PERCENT)
		STR_FORMAT(what, "used %.0f%% of it", thread->percent);
	else
		STR_FORMAT(what, "woke %ju times during a short check", (uintmax_t)thread->wakeups);
	STR_FORMAT(occupant->reason, "thread \"%s\", %d, is pinned there and %s", thread->name,
		   thread->id, what);
	if (evidence != EVIDENCE_REALTIME_ASLEEP)
		occupant->pinned_id = thread->id;
}

static void describe_load(struct occupancy_reason *occupant, const struct cpu_load *load)
{
	char who[64] = "", use[64] = "a real-time thread is waiting for it";

	if (load->percent)
		STR_FORMAT(use, "other work used %d%% of it", load->percent);
	if (load->id)
		STR_FORMAT(who, " (thread \"%s\", %d, was there)", load->name, load->id);
	STR_FORMAT(occupant->reason, "%s%s", use, who);
}

/* The reason stays empty if the CPU is free. */
static struct occupancy_reason judge_cpu(const struct occupancy *occupancy, int cpu,
					 const struct cpuset *probed, enum occupancy_probe probe)
{
	const struct cpu_load *load = load_of(occupancy, cpu);
	const struct occupancy_thread *best = NULL;
	enum evidence best_evidence = EVIDENCE_NONE;
	struct occupancy_reason occupant = { cpu };

	FOR_EACH(thread, occupancy->pinned_threads, occupancy->pinned_count) {
		enum evidence evidence = evidence_of(thread, cpu, probe);
		bool is_better = evidence > best_evidence || (best && evidence == best_evidence &&
							      thread->percent > best->percent);

		if (is_better &&
		    pinning_holds(occupancy->host, &thread->affinity, thread->cpu, cpu, probed)) {
			best = thread;
			best_evidence = evidence;
		}
	}
	if (probe == OCCUPANCY_SLEEPING_PROBE && !cpuset_has(&occupancy->rt_busy, cpu))
		load = NULL;
	if (load && best_evidence < EVIDENCE_PROCESS_AT_WORK)
		describe_load(&occupant, load);
	else if (best)
		describe_evidence(&occupant, best, best_evidence);
	return occupant;
}

int occupancy_judge(struct occupancy *occupancy, const struct cpuset *probed,
		    enum occupancy_probe probe)
{
	free(MOVE(occupancy->occupants));
	occupancy->occupant_count = 0;
	occupancy->occupied = (struct cpuset){ 0 };
	CPUSET_FOR_EACH(cpu, &occupancy->host->online) {
		struct occupancy_reason occupant = judge_cpu(occupancy, cpu, probed, probe);

		if (!occupant.reason[0])
			continue;

		struct occupancy_reason *slot =
			ARRAY_PUSH(occupancy->occupants, occupancy->occupant_count);
		if (!slot)
			return -ENOMEM;
		*slot = occupant;
		cpuset_add(&occupancy->occupied, cpu);
	}
	occupancy->in_use = occupancy->occupied;
	FOR_EACH(load, occupancy->loads, occupancy->load_count)
		cpuset_add(&occupancy->in_use, load->cpu);
	return 0;
}

void occupancy_free(struct occupancy *occupancy)
{
	free(occupancy->loads);
	free(occupancy->pinned_threads);
	free(occupancy->occupants);
	*occupancy = (struct occupancy){ 0 };
}

const struct occupancy_reason *occupancy_occupant(const struct occupancy *occupancy, int cpu)
{
	FOR_EACH(occupant, occupancy->occupants, occupancy->occupant_count)
		if (occupant->cpu == cpu)
			return occupant;
	return NULL;
}

void occupancy_explain(const struct occupancy *occupancy, int cpu, char *reason, size_t size)
{
	const struct occupancy_reason *occupant = occupancy_occupant(occupancy, cpu);

	if (occupant)
		str_format(reason, size, "it is occupied: %s; --force probes it anyway",
			   occupant->reason);
	else if (!cpuset_has(&occupancy->seen, cpu))
		str_copy(reason, size,
			 "/proc/stat does not show whether it is occupied; --force probes it "
			 "anyway");
	else
		str_copy(reason, size, "");
}
